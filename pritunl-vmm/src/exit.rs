//! How a guest ends.

use std::fmt;

/// Why a guest stopped running.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Exit {
    /// The guest powered itself off.
    PowerOff,
    /// The guest asked for a reset. Start a new VM to carry it out.
    Reboot,
    /// The guest died.
    Crash(Crash),
    /// The guest powered off after the host had pressed its power button.
    Shutdown,
    /// A confined monitor saved the guest and ended it, as its parent asked.
    Saved,
}

/// What killed a guest.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Crash {
    /// Its kernel panicked. The console says why.
    Panic,
    /// A processor faulted while handling a double fault.
    TripleFault,
    /// KVM could not go on running a processor.
    Kvm,
    /// What stood behind one of its devices went away or panicked.
    Backend,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PowerOff => f.write_str("the guest powered off"),
            Self::Reboot => f.write_str("the guest rebooted"),
            Self::Crash(crash) => write!(f, "the guest crashed: {crash}"),
            Self::Shutdown => f.write_str("the guest shut down as asked"),
            Self::Saved => f.write_str("the guest was saved"),
        }
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Panic => "kernel panic",
            Self::TripleFault => "triple fault",
            Self::Kvm => "KVM could not run it further",
            Self::Backend => "a device lost its backend",
        })
    }
}
