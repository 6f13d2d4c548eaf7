//! What a unit can ask for that not every node can honour.

use pritunl_spec::{CloudType, UnitKind, UnitSpec};
use serde::{Deserialize, Serialize};

/// Something that a unit may ask for and a node may offer. Asking without an offer is an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Feature {
    /// `processors` and `memory`.
    Limits,
    /// `diskSize`.
    DiskSize,
    /// `hostAddress: true`.
    HostAddress,
    /// `uefi`, `secureBoot`, `tpm`, `vnc`, `gui`, `dhcpServer`, and a `cloudType` but `linux`.
    FullMachine,
    /// `publicAddress` and `publicAddress6`.
    PublicAddress,
    /// `mounts`.
    Mounts,
    /// `plan` and `failover`.
    Plans,
    /// A `domain` document.
    Domains,
    /// A `journal` document.
    Journals,
    /// A unit of kind `image`.
    Builds,
}

impl Feature {
    /// What can honour it.
    pub(crate) fn needs(self) -> &'static str {
        match self {
            Self::Limits => "the microvm runtime, root, or a delegated cgroup v2 folder",
            Self::DiskSize => "the microvm runtime, or root with loop devices and mkfs.ext4",
            Self::HostAddress => "a daemon that runs as root",
            Self::FullMachine => "the qemu runtime, which this version of Pods does not have",
            Self::PublicAddress => "address blocks, which this version of Pods does not have",
            Self::Mounts => "disks and host paths, which this version of Pods does not have",
            Self::Plans => "plans and failover, which this version of Pods does not have",
            Self::Domains => "DNS providers, which this version of Pods does not have",
            Self::Journals => "journal inputs, which this version of Pods does not have",
            Self::Builds => "image builds, which this version of Pods does not have",
        }
    }
}

/// Each feature that the file asks for, with the path of the key that asks. A default asks for
/// nothing.
pub(crate) fn demands(spec: &UnitSpec) -> impl Iterator<Item = (Feature, &'static str)> {
    let machine = &spec.machine;
    let on = |flag: Option<bool>| flag == Some(true);
    let other_system = machine.cloud_type.is_some_and(|it| it != CloudType::Linux);
    [
        (machine.kind == UnitKind::Image, Feature::Builds, "machine.kind"),
        (machine.processors.is_some(), Feature::Limits, "machine.processors"),
        (machine.memory.is_some(), Feature::Limits, "machine.memory"),
        (machine.disk_size.is_some(), Feature::DiskSize, "machine.diskSize"),
        (on(machine.host_address), Feature::HostAddress, "machine.hostAddress"),
        (on(machine.uefi), Feature::FullMachine, "machine.uefi"),
        (on(machine.secure_boot), Feature::FullMachine, "machine.secureBoot"),
        (on(machine.tpm), Feature::FullMachine, "machine.tpm"),
        (on(machine.vnc), Feature::FullMachine, "machine.vnc"),
        (on(machine.gui), Feature::FullMachine, "machine.gui"),
        (on(machine.dhcp_server), Feature::FullMachine, "machine.dhcpServer"),
        (other_system, Feature::FullMachine, "machine.cloudType"),
        (on(machine.public_address), Feature::PublicAddress, "machine.publicAddress"),
        (on(machine.public_address6), Feature::PublicAddress, "machine.publicAddress6"),
        (!machine.mounts.is_empty(), Feature::Mounts, "machine.mounts"),
        (machine.plan.is_some(), Feature::Plans, "machine.plan"),
        (machine.failover.is_some(), Feature::Plans, "machine.failover"),
        (spec.domain.is_some(), Feature::Domains, "domain"),
        (spec.journal.is_some(), Feature::Journals, "journal"),
    ]
    .into_iter()
    .filter_map(|(asked, feature, path)| asked.then_some((feature, path)))
}
