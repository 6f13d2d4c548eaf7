//! A unit and its machine.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    Block, Domain, Duty, Firewall, GuestFile, HealthCheck, ImageSource, Journal, Reference,
    Shipment, Supplies,
};

/// Everything that a valid unit file says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnitSpec {
    /// The document that names it. An inhibitor's is never used.
    pub machine: Machine,
    /// What a job, a reactor or an inhibitor says beside that.
    #[serde(default)]
    pub duty: Option<Duty>,
    /// The `firewall` document.
    #[serde(default)]
    pub firewall: Option<Firewall>,
    /// The `domain` document.
    #[serde(default)]
    pub domain: Option<Domain>,
    /// The `journal` document.
    #[serde(default)]
    pub journal: Option<Journal>,
    /// The code, in document order.
    #[serde(default)]
    pub blocks: Vec<Block>,
    /// What the machine's `files` come to, by path, once `PodFiles::attach` has been called.
    #[serde(default)]
    pub files: Vec<GuestFile>,
}

impl UnitSpec {
    /// Whether it asks for anything that is done inside the guest.
    pub fn needs_agent(&self) -> bool {
        let Machine { kind, mounts, health_checks, files, supplies, .. } = &self.machine;
        let has_work = !self.blocks.is_empty()
            || self.journal.is_some()
            || *kind != UnitKind::Instance
            || !supplies.folders.is_empty();
        has_work || !mounts.is_empty() || !health_checks.is_empty() || !files.is_empty()
    }
}

keywords! {
    /// What a unit's deployments are.
    UnitKind {
        /// Running machines.
        Instance = "instance",
        /// Builds of an image.
        Image = "image",
        /// Runs of a check or a chore.
        Job = "job",
        /// Runs that follow those of jobs.
        Reactor = "reactor",
        /// None: it keeps jobs from running.
        Inhibitor = "inhibitor",
    }
}

/// The machine that a unit runs on.
///
/// An option is `None` when the file leaves it out. A runtime must honour or refuse what is
/// written, and is free to choose the rest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Machine {
    /// The name of the unit.
    pub name: String,
    /// What its deployments are.
    pub kind: UnitKind,
    /// How many deployments to keep; 0 when not written, and for all but an instance.
    #[serde(default)]
    pub count: u32,
    /// What moves to another deployment when one fails.
    pub failover: Option<Failover>,
    /// The plan applied to each deployment.
    pub plan: Option<Reference>,
    /// The zones that its deployments are spread over, at least one; written as `zone`.
    pub zones: Vec<Reference>,
    /// The node. This, the shape or both are set.
    pub node: Option<Reference>,
    /// The shape.
    pub shape: Option<Reference>,
    /// The VPC.
    pub vpc: Reference,
    /// The subnet of that VPC.
    pub subnet: Reference,
    /// An image or a build, perhaps with a tag.
    pub image: Reference,
    /// The image that a manifest names, in place of that.
    #[serde(default)]
    pub own_image: Option<ImageSource>,
    /// What it gets from secrets and configs.
    #[serde(default)]
    pub supplies: Supplies,
    /// Roles, which select firewalls and SSH authorities.
    #[serde(default)]
    pub roles: Vec<String>,
    /// Processors, at least 1.
    pub processors: Option<u32>,
    /// Memory in MiB.
    pub memory: Option<u32>,
    /// The boot disk's size in GiB.
    pub disk_size: Option<u32>,
    /// Boot through UEFI.
    pub uefi: Option<bool>,
    /// Verify what is booted.
    pub secure_boot: Option<bool>,
    /// Provide a software TPM.
    pub tpm: Option<bool>,
    /// Serve the screen over VNC.
    pub vnc: Option<bool>,
    /// Show the screen on the host's desktop.
    pub gui: Option<bool>,
    /// Offer the guest its address by DHCP.
    pub dhcp_server: Option<bool>,
    /// Refuse to delete deployments.
    pub delete_protection: Option<bool>,
    /// Let the guest send and receive for other addresses.
    pub skip_source_dest_check: Option<bool>,
    /// Give the guest an address on the host's network.
    pub host_address: Option<bool>,
    /// Give the guest a public IPv4 address.
    pub public_address: Option<bool>,
    /// Give the guest a public IPv6 address.
    pub public_address6: Option<bool>,
    /// Reserved addresses, each of which one deployment holds.
    #[serde(default)]
    pub addresses: Vec<Reference>,
    /// The cloud-init format.
    pub cloud_type: Option<CloudType>,
    /// Disks and host folders.
    #[serde(default)]
    pub mounts: Vec<Mount>,
    /// Ports of the node that lead to the guest.
    #[serde(default)]
    pub node_ports: Vec<NodePort>,
    /// Certificates that the guest may read.
    #[serde(default)]
    pub certificates: Vec<Reference>,
    /// Secrets that the guest may read.
    #[serde(default)]
    pub secrets: Vec<Reference>,
    /// Other pods that the guest may see.
    #[serde(default)]
    pub pods: Vec<Reference>,
    /// How long processes get to end after SIGTERM.
    pub stop_timeout: Option<Duration>,
    /// What is shipped from the pod's folder.
    #[serde(default)]
    pub files: Vec<Shipment>,
    /// What must pass for a deployment to be healthy.
    #[serde(default)]
    pub health_checks: Vec<HealthCheck>,
    /// Units that must each have a healthy deployment before one of this boots.
    #[serde(default)]
    pub after: Vec<Reference>,
}

keywords! {
    /// What moves to another deployment when one fails.
    Failover {
        /// The unit's primary slot.
        Primary = "primary",
    }
}

keywords! {
    /// The cloud-init format that an image expects.
    CloudType {
        /// Linux.
        Linux = "linux",
        /// Linux with an old cloud-init.
        LinuxLegacy = "linux_legacy",
        /// BSD.
        Bsd = "bsd",
    }
}

/// Storage that appears in the guest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mount {
    /// A label; a host path always has one.
    pub name: Option<String>,
    /// Where it appears: an absolute path with no `.` or `..`.
    pub path: String,
    /// What appears there.
    pub source: MountSource,
    /// Whether the guest may only read it.
    #[serde(default)]
    pub read_only: bool,
}

/// What a mount shows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MountSource {
    /// The first of these disks that is free.
    Disks(Vec<Reference>),
    /// A folder of the node: an absolute path with no `.` or `..`.
    HostPath(String),
}

keywords! {
    /// The protocol of a node port.
    Transport {
        /// TCP.
        Tcp = "tcp",
        /// UDP.
        Udp = "udp",
    }
}

/// A port of the node that leads to a port of the guest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NodePort {
    /// The protocol.
    pub protocol: Transport,
    /// The node's port.
    pub external_port: u16,
    /// The guest's port.
    pub internal_port: u16,
}

impl NodePort {
    /// Leads the node's `external_port` to the guest's `internal_port`.
    pub const fn new(protocol: Transport, external_port: u16, internal_port: u16) -> Self {
        Self { protocol, external_port, internal_port }
    }
}
