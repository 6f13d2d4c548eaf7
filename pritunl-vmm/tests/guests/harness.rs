//! Boots real guests whose init is a shell script.

use std::io::{self, Write};

use pritunl_vmm::{Exit, Kernel, RestoreBuilder, Vm, VmBuilder};

pub(crate) use crate::initramfs::{Archive, provided};
use crate::transcript::{PATIENCE, Transcript};

/// The kernel that an environment variable names.
pub(crate) fn kernel(variable: &str) -> Kernel {
    Kernel::open(provided(variable)).unwrap()
}

/// A guest on the small kernel that runs `script` in busybox, then powers off.
pub(crate) fn linux(script: &str) -> VmBuilder {
    Vm::builder(kernel("PODS_KERNEL")).initramfs(Archive::new(script).into_file())
}

/// A guest with no Linux in it: see `images`.
pub(crate) fn bare(image: &[u8]) -> VmBuilder {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(image).unwrap();
    Vm::builder(file.try_into().unwrap()).memory_mib(4)
}

/// A running guest and its console.
pub(crate) struct Guest {
    pub(crate) vm: Vm,
    console: Transcript,
}

impl Guest {
    pub(crate) fn start(builder: VmBuilder) -> Self {
        let (reader, writer) = io::pipe().unwrap();
        Self { vm: builder.console(writer).start().unwrap(), console: Transcript::follow(reader) }
    }

    pub(crate) fn restore(builder: RestoreBuilder) -> Self {
        let (reader, writer) = io::pipe().unwrap();
        Self { vm: builder.console(writer).start().unwrap(), console: Transcript::follow(reader) }
    }

    /// Waits for the next line that holds `marker`, and returns what follows it, trimmed.
    #[track_caller]
    pub(crate) fn expect(&mut self, marker: &str) -> String {
        self.console.expect(marker)
    }

    #[track_caller]
    pub(crate) fn wait(&self) -> Exit {
        self.vm.wait_timeout(PATIENCE).expect("the guest never ended")
    }
}

/// If not, it says so in a way that no test runner hides.
pub(crate) fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        assert!(std::env::var_os("CI").is_none(), "this test needs root");
        let name = std::thread::current().name().unwrap().to_owned();
        let _ = writeln!(io::stderr(), "\nNOT RUN: {name} needs root");
    }
    is_root
}
