//! What the host tells a guest.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ipnet::{Ipv4Net, Ipv6Net};
use pritunl_resolve::View;
use pritunl_spec::{Block, Filesystem, GuestFile, HealthCheck, Input};
use serde::{Deserialize, Serialize};

/// The settings that a guest applies once, before its first block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Boot {
    /// The guest's name. The guest makes a valid host name of it.
    pub hostname: String,
    /// How to configure `eth0`. Without it the guest has only loopback.
    pub network: Option<Interface>,
    /// What a virtual machine mounts. A sandbox's host has done that already.
    pub volumes: Vec<Volume>,
    /// `NAME=VALUE` entries that its first block starts with, under those of its view.
    #[serde(default)]
    pub environment: Vec<String>,
    /// Where that block starts, in place of `/root`.
    pub directory: Option<String>,
}

impl Boot {
    /// A guest with no network.
    pub fn new(hostname: impl Into<String>) -> Self {
        let (network, volumes, environment, directory) = Default::default();
        Self { hostname: hostname.into(), network, volumes, environment, directory }
    }

    /// Its name as one DNS label: up to 63 letters, digits and inner hyphens.
    pub fn valid_hostname(&self) -> String {
        let name =
            self.hostname.replace(|it: char| !it.is_ascii_alphanumeric(), "-").to_ascii_lowercase();
        let name = name.trim_start_matches('-');
        match name[..name.len().min(63)].trim_end_matches('-') {
            "" => "guest".to_owned(),
            name => name.to_owned(),
        }
    }
}

/// Storage beside the root.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Volume {
    /// Where it is mounted.
    pub path: String,
    /// How it reaches the guest.
    pub kind: VolumeKind,
    /// Whether the host refuses writes to it.
    #[serde(default)]
    pub read_only: bool,
}

impl Volume {
    /// A volume from its parts.
    pub fn new(path: impl Into<String>, kind: VolumeKind) -> Self {
        Self { path: path.into(), kind, read_only: false }
    }
}

/// How a volume reaches a virtual machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VolumeKind {
    /// As its next disk.
    Disk(Filesystem),
    /// By virtio-fs, under its [tag](crate::protocol::volume_tag).
    Folder,
}

/// The addresses and default routes of a guest's `eth0`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interface {
    /// The IPv4 address, with its prefix length.
    pub address: Ipv4Net,
    /// The IPv4 default route's next hop.
    pub gateway: Ipv4Addr,
    /// The IPv6 address, with its prefix length.
    pub address6: Ipv6Net,
    /// The IPv6 default route's next hop.
    pub gateway6: Ipv6Addr,
    /// The servers for `/etc/resolv.conf`. With none, that file is left alone.
    pub name_servers: Vec<IpAddr>,
}

impl Interface {
    /// An interface with no name servers.
    pub fn new(address: Ipv4Net, gateway: Ipv4Addr, address6: Ipv6Net, gateway6: Ipv6Addr) -> Self {
        Self { address, gateway, address6, gateway6, name_servers: Vec::new() }
    }
}

/// What a guest should run, and all that it may read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    /// Differs whenever another field does. It is echoed in
    /// [`Status::settled`](crate::Status::settled) and implies no order.
    pub generation: u64,
    /// The commit that the blocks come from. A new one is a migration.
    pub commit: String,
    /// The unit's blocks, in document order.
    pub blocks: Vec<Block>,
    /// What is written before the blocks run.
    pub files: Vec<GuestFile>,
    /// The unit's health checks.
    pub checks: Vec<HealthCheck>,
    /// The log streams to follow.
    pub inputs: Vec<Input>,
    /// The data behind `pci get`. It holds secrets, so the guest keeps it in memory only.
    pub view: View,
    /// How long `stop` blocks may take in all, and then how long processes get after SIGTERM.
    pub stop_timeout: Duration,
    /// Raise this to run the failed blocks again and to start services that wait in backoff.
    pub retries: u64,
    /// The blocks run once, up to the first that fails, and nothing reloads.
    #[serde(default)]
    pub is_run: bool,
}

impl Assignment {
    /// An assignment with no retries and ten seconds to stop.
    pub fn new(generation: u64, commit: impl Into<String>, blocks: Vec<Block>, view: View) -> Self {
        let (files, checks, inputs) = Default::default();
        let stop_timeout = Duration::from_secs(10);
        Self {
            generation,
            commit: commit.into(),
            blocks,
            files,
            checks,
            inputs,
            view,
            stop_timeout,
            retries: 0,
            is_run: false,
        }
    }
}
