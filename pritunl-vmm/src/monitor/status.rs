//! The monitor program's exit statuses.

use crate::{Crash, Exit};

/// 0 is left out, so that a monitor which never ran a guest is not taken for one that did.
const STATUSES: [(u8, Exit); 8] = [
    (10, Exit::PowerOff),
    (11, Exit::Reboot),
    (12, Exit::Shutdown),
    (13, Exit::Saved),
    (20, Exit::Crash(Crash::Panic)),
    (21, Exit::Crash(Crash::TripleFault)),
    (22, Exit::Crash(Crash::Kvm)),
    (23, Exit::Crash(Crash::Backend)),
];

/// How the guest ended, given the monitor's exit code.
///
/// `None` means that the monitor itself failed, and said why on standard error.
pub fn exit_of(status: i32) -> Option<Exit> {
    let known = STATUSES.iter().find(|(code, _)| i32::from(*code) == status);
    known.map(|(_, exit)| *exit)
}

/// The monitor could not start the guest.
pub const FAILURE_STATUS: u8 = 1;
pub(super) const VIOLATION_STATUS: u8 = 3;

/// The exit code that [`exit_of`] reads back as `exit`.
pub fn status_of(exit: Exit) -> u8 {
    let known = STATUSES.iter().find(|(_, known)| *known == exit);
    known.map_or(FAILURE_STATUS, |(code, _)| *code)
}
