//! A network card with no wire.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::{FromGuest, NetBackend, ToGuest};

/// Stands where a tap will be, once the guest has been saved and restored.
pub(super) struct Unplugged(OwnedFd);

impl Unplugged {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC)?))
    }
}

impl AsFd for Unplugged {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl NetBackend for Unplugged {
    fn receive(&mut self, _: ToGuest<'_>) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn send(&mut self, _: FromGuest<'_>) -> io::Result<()> {
        Err(io::ErrorKind::NotConnected.into())
    }

    fn has_offloads(&self) -> bool {
        true
    }
}
