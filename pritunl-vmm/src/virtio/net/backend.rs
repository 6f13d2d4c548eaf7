//! What stands behind a network card.

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use super::HEADER_SIZE;
use crate::{FromGuest, ToGuest};

/// What a guest accepts in frames that come to it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Offloads {
    /// Checksums that are left to be filled in.
    pub checksum: bool,
    /// TCP over IPv4 in segments of up to 64 KiB.
    pub tcp4: bool,
    /// The same over IPv6.
    pub tcp6: bool,
}

/// The wire. Every frame starts with virtio's 12-byte header, which may be all zeros.
///
/// Its descriptor is made non-blocking, and must become readable when a frame arrives.
/// A connected `UnixDatagram` is a backend with one bare Ethernet frame in each datagram.
pub trait NetBackend: AsFd + Send + 'static {
    /// Puts one frame in `buffer` and returns its length, or fails with `WouldBlock`.
    fn receive(&mut self, buffer: ToGuest<'_>) -> io::Result<usize>;

    /// Takes one frame. If it fails, the frame is lost, as on any wire.
    fn send(&mut self, frame: FromGuest<'_>) -> io::Result<()>;

    /// Whether it acts on the header's checksum and segmentation fields.
    fn has_offloads(&self) -> bool {
        false
    }

    /// Called with none before the guest runs, and again whenever its driver starts.
    fn set_offloads(&mut self, _accepted: Offloads) -> io::Result<()> {
        Ok(())
    }
}

impl NetBackend for UnixDatagram {
    fn receive(&mut self, mut buffer: ToGuest<'_>) -> io::Result<usize> {
        buffer.write_all(&[0; HEADER_SIZE])?;
        Ok(HEADER_SIZE + buffer.read_from(self)?)
    }

    fn send(&mut self, mut frame: FromGuest<'_>) -> io::Result<()> {
        frame.skip(HEADER_SIZE);
        frame.send_to(self).map(drop)
    }
}

pub(super) struct Tap {
    fd: OwnedFd,
    has_header_size: bool,
}

impl Tap {
    pub(super) fn new(fd: OwnedFd) -> Self {
        Self { fd, has_header_size: false }
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl NetBackend for Tap {
    fn receive(&mut self, mut buffer: ToGuest<'_>) -> io::Result<usize> {
        buffer.read_from(self)
    }

    fn send(&mut self, mut frame: FromGuest<'_>) -> io::Result<()> {
        frame.write_to(self).map(drop)
    }

    fn has_offloads(&self) -> bool {
        true
    }

    #[allow(unsafe_code)]
    fn set_offloads(&mut self, accepted: Offloads) -> io::Result<()> {
        let check = |result| match result {
            0 => Ok(()),
            _ => Err(io::Error::other(format!("it needs a tap: {}", io::Error::last_os_error()))),
        };
        let fd = self.fd.as_raw_fd();
        if !std::mem::replace(&mut self.has_header_size, true) {
            let size = libc::c_int::try_from(HEADER_SIZE).map_err(io::Error::other)?;
            // SAFETY: this request reads one integer, which outlives the call.
            check(unsafe { libc::ioctl(fd, libc::TUNSETVNETHDRSZ, &raw const size) })?;
        }
        let flags = [
            (accepted.checksum, libc::TUN_F_CSUM),
            (accepted.tcp4, libc::TUN_F_TSO4),
            (accepted.tcp6, libc::TUN_F_TSO6),
        ];
        let flags: u32 = flags.iter().filter(|it| it.0).map(|it| it.1).sum();
        // SAFETY: this request takes its argument by value.
        check(unsafe { libc::ioctl(fd, libc::TUNSETOFFLOAD, libc::c_ulong::from(flags)) })
    }
}
