//! Virtio 1.2 devices and their MMIO transport.
#![allow(missing_docs, unused)]

mod syscalls;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

pub(crate) use syscalls::{IOCTLS, SYSCALLS};

#[derive(Debug)]
pub struct Device(bool);
impl Device {
    pub(crate) fn needs_shared_memory(&self) -> bool {
        self.0
    }
}
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DiskError {
    #[error("cannot open disk {}", path.display())]
    Open { path: PathBuf, source: io::Error },
}
#[derive(Debug)]
pub struct Block;
impl Block {
    /// Opens for writing, under an exclusive lock.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, DiskError> {
        Ok(Self)
    }
    /// Opens for reading, under a shared lock: use this for an image that guests share.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, DiskError> {
        Ok(Self)
    }
    pub fn read_only(self) -> Self {
        self
    }
    pub fn serial(self, serial: &str) -> Self {
        self
    }
    pub fn rate_limit(self, limit: RateLimit) -> Self {
        self
    }
}
#[derive(Debug, Default, Clone, Copy)]
pub struct RateLimit;
impl RateLimit {
    pub fn bytes_per_second(self, rate: std::num::NonZeroU64) -> Self {
        self
    }
    pub fn operations_per_second(self, rate: std::num::NonZeroU64) -> Self {
        self
    }
}
#[derive(Debug)]
pub struct Net;
impl Net {
    pub fn tap(tap: OwnedFd, mac: [u8; 6]) -> Self {
        Self
    }
    pub fn mtu(self, mtu: u16) -> Self {
        self
    }
}
#[derive(Debug, Default)]
pub struct UnixVsock;
impl UnixVsock {
    pub fn forward(self, listener: UnixListener, guest_port: u32) -> Self {
        self
    }
}
#[derive(Debug)]
pub struct Vsock;
impl Vsock {
    pub fn new(backend: UnixVsock) -> Self {
        Self
    }
}
#[derive(Debug, Default)]
pub struct Entropy;
impl Entropy {
    pub fn new() -> Self {
        Self
    }
}
#[derive(Debug, Default)]
pub struct Balloon;
impl Balloon {
    pub fn new() -> Self {
        Self
    }
}
#[derive(Debug)]
pub struct SharedFolder;
impl SharedFolder {
    pub fn new(tag: impl Into<String>, server: UnixStream) -> Self {
        Self
    }
}
macro_rules! devices {
    ($($name:ident)*) => {$(impl From<$name> for Device { fn from(_: $name) -> Self { Self(false) } })*};
}
devices!(Block Net Vsock Entropy Balloon SharedFolder);

#[derive(Debug)]
pub(crate) struct MmioDevice;
impl MmioDevice {
    pub(crate) fn new(
        device: Device,
        memory: GuestMemoryMmap,
        interrupt: EventFd,
    ) -> io::Result<Self> {
        Ok(Self)
    }
    pub(crate) fn queue_events(&self) -> &[EventFd] {
        &[]
    }
    pub(crate) fn read(&self, offset: u64, data: &mut [u8]) {
        data.fill(0)
    }
    pub(crate) fn write(&self, offset: u64, data: &[u8]) {}
    pub(crate) fn pause(&self) {}
    pub(crate) fn resume(&self) {}
}
