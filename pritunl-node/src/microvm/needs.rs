//! What a host must have to run microVMs.

use std::fs::File;
use std::path::{Path, PathBuf};

use pritunl_net::Finding;

use super::file_server;
use super::kernel::{Kernel, MMIO};
use crate::NodeError;
use crate::error::chain;
use crate::host::ext4;

/// What an operator may choose for a [`MicroVm`](crate::MicroVm).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MicroVmOptions {
    /// The kernel of its guests, in place of the distribution's newest.
    pub kernel: Option<PathBuf>,
    /// Boots every machine, and clones none.
    pub cold_starts: bool,
}

/// Proof that this host can run a [`MicroVm`](crate::MicroVm), and what it will use.
#[derive(Debug, Clone)]
pub struct MicroVmHost {
    pub(super) kernel: Kernel,
    pub(super) cold_starts: bool,
}

impl MicroVmHost {
    /// Looks for KVM with hardware support, taps, `mkfs.ext4` and a kernel.
    /// The error names the first that is missing.
    pub fn find(options: &MicroVmOptions) -> Result<Self, NodeError> {
        let find = || {
            kvm().and_then(|()| taps()).and_then(|()| formatter())?;
            Ok(Self {
                kernel: choose_kernel(options.kernel.as_deref())?,
                cold_starts: options.cold_starts,
            })
        };
        find().map_err(NodeError::Unavailable)
    }

    /// Each thing that [`find`](Self::find) looks for, and the cure if it is missing.
    pub fn probe(kernel: Option<&Path>) -> Vec<Finding> {
        let available = |()| "available".to_owned();
        let no_server =
            "only `host_path` mounts need virtiofsd; on Debian 12 it is in qemu-system-common";
        findings([
            ("KVM", kvm().map(available)),
            ("tap devices", taps().map(available)),
            ("guest disks", formatter().map(available)),
            ("host paths", file_server::program().map(str::to_owned).ok_or(no_server.to_owned())),
            ("guest kernel", choose_kernel(kernel).map(|it| it.image.display().to_string())),
        ])
    }

    /// The kernel that guests boot.
    pub fn kernel(&self) -> &Path {
        &self.kernel.image
    }
}

/// Each subject has what was found of it, or the cure.
pub(crate) fn findings<const N: usize>(
    results: [(&'static str, Result<String, String>); N],
) -> Vec<Finding> {
    let finding = |(subject, result): (_, Result<String, String>)| {
        Finding::new(subject, result.is_ok(), result.unwrap_or_else(|cure| cure))
    };
    results.map(finding).into()
}

pub(crate) fn kvm() -> Result<(), String> {
    pritunl_vmm::probe().map_err(|error| chain(&error))
}

pub(crate) fn taps() -> Result<(), String> {
    let opened = File::options().read(true).write(true).open("/dev/net/tun");
    opened.map(drop).map_err(|error| format!("cannot open /dev/net/tun: {error}; give it mode 666"))
}

fn formatter() -> Result<(), String> {
    ext4::formatter().map(drop).map_err(|error| error.to_string())
}

fn choose_kernel(named: Option<&Path>) -> Result<Kernel, String> {
    Kernel::choose(named, &MMIO)
}
