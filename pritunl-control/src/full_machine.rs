//! What only the `qemu` runtime gives a guest.

use pritunl_spec::{CloudType, DiskSource, Machine};
use serde::{Deserialize, Serialize};

/// A machine with firmware, as a unit and its image describe it together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FullMachine {
    /// It boots through UEFI, and not a BIOS.
    pub uefi: bool,
    /// Its firmware boots only what is signed.
    pub secure_boot: bool,
    /// It has a TPM.
    pub tpm: bool,
    /// Its screen can be reached by VNC.
    pub vnc: bool,
    /// The form of its NoCloud seed, if it boots a disk image.
    pub cloud_type: Option<CloudType>,
}

impl FullMachine {
    pub(crate) const RUNTIME: &str = "qemu";

    /// `None` if any runtime will do.
    pub(crate) fn of(machine: &Machine, disk: Option<&DiskSource>) -> Option<Self> {
        let is_signed = disk.is_some_and(|it| it.secure_boot) && machine.uefi != Some(false);
        let secure_boot = machine.secure_boot.unwrap_or(is_signed);
        let usual = disk.map(|it| it.cloud_type.unwrap_or(CloudType::Linux));
        let written = machine.cloud_type.filter(|it| disk.is_some() || *it != CloudType::Linux);
        let full = Self {
            uefi: secure_boot || machine.uefi.unwrap_or(disk.is_some()),
            secure_boot,
            tpm: machine.tpm == Some(true),
            vnc: machine.vnc == Some(true),
            cloud_type: written.or(usual),
        };
        (full != Self::default()).then_some(full)
    }

    /// What a root depends on, and so stays for a deployment's life.
    pub(crate) fn firmware(self) -> (bool, bool, Option<CloudType>) {
        (self.uefi, self.secure_boot, self.cloud_type)
    }
}
