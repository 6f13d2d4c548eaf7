//! What the monitor program reads from its standard input.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::os::fd::RawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::MonitorError;

/// One guest. Relative paths start at the monitor's working folder.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default = "Config::without_kernel", deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// An ELF `vmlinux` or a bzImage.
    pub kernel: PathBuf,
    /// A saved guest to go on with, in place of a kernel. It has its own processors and memory.
    pub restore: Option<Restore>,
    /// An inherited empty file. `SIGUSR1` saves the guest there, and ends it.
    pub save_fd: Option<RawFd>,
    /// The first root file system.
    pub initramfs: Option<PathBuf>,
    /// Kernel arguments, placed after the monitor's own.
    pub command_line: String,
    /// From 1 to 32.
    pub vcpus: u32,
    /// The size of the guest's memory.
    pub memory_mib: u32,
    /// Copies the serial console to standard output.
    pub console: bool,
    /// `vda`, `vdb` and so on.
    pub disks: Vec<Disk>,
    /// `eth0`, `eth1` and so on.
    pub nets: Vec<Net>,
    /// A stream channel from the host to the guest.
    pub vsock: Option<Vsock>,
    /// Folders that the monitor serves, read-only.
    pub folders: Vec<Folder>,
    /// Folders served by virtiofsd.
    pub shares: Vec<Share>,
    /// Adds an entropy device.
    pub entropy: bool,
    /// Adds a balloon, through which freed memory returns to the host.
    pub balloon: bool,
    /// The user and group id to become.
    pub user: Option<u32>,
    /// What a forbidden system call does.
    pub seccomp: Seccomp,
}

impl Config {
    /// One vCPU, 128 MiB, no devices, and an enforcing filter.
    pub fn new(kernel: impl Into<PathBuf>) -> Self {
        Self {
            kernel: kernel.into(),
            restore: None,
            save_fd: None,
            initramfs: None,
            command_line: String::new(),
            vcpus: 1,
            memory_mib: 128,
            console: false,
            disks: Vec::new(),
            nets: Vec::new(),
            vsock: None,
            folders: Vec::new(),
            shares: Vec::new(),
            entropy: false,
            balloon: false,
            user: None,
            seccomp: Seccomp::Enforce,
        }
    }

    /// Parses what the parent wrote. Fields left out are as in [`Config::new`].
    ///
    /// # Errors
    /// If it is not JSON, or has a field that is unknown or of the wrong type.
    pub fn from_json(json: &[u8]) -> Result<Self, MonitorError> {
        serde_json::from_slice(json).map_err(|error| MonitorError::Config(error.into()))
    }

    /// Those that it names, which the monitor must inherit.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let taps = self.nets.iter().filter_map(|net| net.tap_fd);
        let listener = self.vsock.iter().map(|vsock| vsock.listener_fd);
        let servers = self.shares.iter().map(|share| share.socket_fd);
        let snapshots = self.restore.iter().map(|it| it.snapshot_fd).chain(self.save_fd);
        taps.chain(listener).chain(servers).chain(snapshots).collect()
    }

    fn without_kernel() -> Self {
        Self::new("")
    }
}

/// A snapshot.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Restore {
    /// Its inherited file.
    pub snapshot_fd: RawFd,
    /// Skips the check of its memory, as [`Snapshot::trusting`](crate::Snapshot::trusting) does.
    #[serde(default)]
    pub trusted: bool,
}

impl Restore {
    /// A snapshot that is checked in full.
    pub fn new(snapshot_fd: RawFd) -> Self {
        Self { snapshot_fd, trusted: false }
    }
}

/// A raw disk image or block device.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Disk {
    /// Where it is.
    pub path: PathBuf,
    /// Refuses the guest's writes.
    #[serde(default)]
    pub read_only: bool,
    /// Limits reads and writes together.
    pub bytes_per_second: Option<NonZeroU64>,
    /// Limits requests of every kind.
    pub operations_per_second: Option<NonZeroU64>,
}

impl Disk {
    /// A disk with no rate limits.
    pub fn new(path: impl Into<PathBuf>, read_only: bool) -> Self {
        Self { path: path.into(), read_only, bytes_per_second: None, operations_per_second: None }
    }
}

/// A network card.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Net {
    /// An inherited tap, opened with `IFF_TAP | IFF_NO_PI | IFF_VNET_HDR` and already up.
    /// Without one the card is unplugged, and a clone of the guest can be given a tap.
    pub tap_fd: Option<RawFd>,
    /// The guest's hardware address.
    pub mac: [u8; 6],
    /// The MTU that the guest is told.
    pub mtu: u16,
}

impl Net {
    /// A card on the given tap, if any.
    pub fn new(tap_fd: Option<RawFd>, mac: [u8; 6], mtu: u16) -> Self {
        Self { tap_fd, mac, mtu }
    }
}

/// A vsock device. The guest's CID is 3.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Vsock {
    /// An inherited listening Unix socket.
    pub listener_fd: RawFd,
    /// The guest's port to which each accepted connection is joined.
    pub guest_port: u32,
    /// Connections wait until the guest has called this port of the host.
    pub wait_for_call: Option<u32>,
}

impl Vsock {
    /// Joins connections on the listener to a port of the guest.
    pub fn new(listener_fd: RawFd, guest_port: u32) -> Self {
        Self { listener_fd, guest_port, wait_for_call: None }
    }
}

/// A read-only virtio-fs device, put together from folders of the host.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Folder {
    /// The name by which the guest mounts it.
    pub tag: String,
    /// Each relative place in it, and the host's folder that appears there. `""` is its top.
    pub parts: BTreeMap<PathBuf, PathBuf>,
    /// Shows every file as root's.
    #[serde(default)]
    pub owned_by_root: bool,
}

impl Folder {
    /// A folder with these parts.
    pub fn new(tag: impl Into<String>, parts: BTreeMap<PathBuf, PathBuf>) -> Self {
        Self { tag: tag.into(), parts, owned_by_root: false }
    }
}

/// A virtio-fs device that virtiofsd serves.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Share {
    /// The name by which the guest mounts it.
    pub tag: String,
    /// An inherited socket, connected to virtiofsd.
    pub socket_fd: RawFd,
}

impl Share {
    /// A folder served over the given socket.
    pub fn new(tag: impl Into<String>, socket_fd: RawFd) -> Self {
        Self { tag: tag.into(), socket_fd }
    }
}

/// What happens on a system call outside the monitor's list.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Seccomp {
    /// The monitor names the call on standard error and exits.
    #[default]
    Enforce,
    /// The call goes ahead, and the kernel writes it to its audit log.
    Log,
}
