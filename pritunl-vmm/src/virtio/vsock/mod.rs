//! Byte streams between the guest and the host, with no network.

mod connection;
mod packet;
mod switch;
#[cfg(test)]
mod tests;

use std::fmt;
use std::os::unix::net::{UnixListener, UnixStream};

pub(super) use self::switch::Calls;
use super::Device;

/// Answers the guest's calls to the host. Any closure of the same shape is one.
pub trait VsockBackend: Send + 'static {
    /// The socket to join a call to, or `None` to refuse it. It must not wait long.
    fn answer(&mut self, host_port: u32) -> Option<UnixStream>;
}

impl<F: FnMut(u32) -> Option<UnixStream> + Send + 'static> VsockBackend for F {
    fn answer(&mut self, host_port: u32) -> Option<UnixStream> {
        self(host_port)
    }
}

/// A vsock device, with up to 256 connections. The guest's address is 3, and the host's is 2.
///
/// ```
/// use std::os::unix::net::{UnixListener, UnixStream};
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// let vsock = pritunl_vmm::Vsock::new()
///     .forward(UnixListener::bind("guest-ssh.sock")?, 22)
///     .backend(|port| UnixStream::connect(format!("host-{port}.sock")).ok());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Vsock {
    backend: Option<Box<dyn VsockBackend>>,
    forwards: Vec<(UnixListener, u32)>,
    ready_port: Option<u32>,
}

impl Vsock {
    /// A device that refuses the guest's calls and makes none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the guest call the host.
    pub fn backend(self, backend: impl VsockBackend) -> Self {
        Self { backend: Some(Box::new(backend)), ..self }
    }

    /// Joins each connection on `listener` to a port of the guest, or closes it if the guest refuses.
    pub fn forward(mut self, listener: UnixListener, guest_port: u32) -> Self {
        self.forwards.push((listener, guest_port));
        self
    }

    /// Keeps forwarded connections waiting until the guest has called this port of the host, so
    /// that the host can connect at once and need not poll a guest that is booting.
    pub fn wait_for_call(self, host_port: u32) -> Self {
        Self { ready_port: Some(host_port), ..self }
    }
}

impl From<Vsock> for Device {
    fn from(vsock: Vsock) -> Self {
        Self::new(switch::Switch::new(vsock))
    }
}

impl fmt::Debug for Vsock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vsock").field("forwards", &self.forwards).finish_non_exhaustive()
    }
}
