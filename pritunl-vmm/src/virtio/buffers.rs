//! Scattered stretches of guest memory, read and written in place.
//!
//! The guest may change them at any moment, so no Rust reference to them is ever made.

#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::{fmt, mem};

use libc::{c_int, iovec};
use vm_memory::{ByteValued, VolatileSlice};

use super::Fault;

/// The most that one system call takes.
pub(super) const MAX_PIECES: usize = libc::UIO_MAXIOV as usize;

/// Every piece lies in guest memory that is mapped: see [`Pieces::push`].
#[derive(Clone, Default)]
pub(super) struct Pieces {
    list: Vec<iovec>,
    length: usize,
}

// SAFETY: guest memory belongs to no thread, and is only ever accessed as volatile.
unsafe impl Send for Pieces {}

impl Pieces {
    /// # Safety
    /// The memory must stay mapped for as long as this, or anything split or copied from it, lives.
    pub(super) unsafe fn push(&mut self, slice: VolatileSlice<'_>) {
        self.add(iovec { iov_base: slice.ptr_guard_mut().as_ptr().cast(), iov_len: slice.len() });
    }

    /// Joins neighbours. Two mappings that happen to touch are both valid, so that is harmless.
    fn add(&mut self, piece: iovec) {
        self.length += piece.iov_len;
        match self.list.last_mut() {
            Some(last) if last.iov_base.wrapping_byte_add(last.iov_len) == piece.iov_base => {
                last.iov_len += piece.iov_len;
            }
            _ if piece.iov_len > 0 => self.list.push(piece),
            _ => {}
        }
    }

    fn skip(&mut self, count: usize) {
        let mut left = count.min(self.length);
        self.length -= left;
        self.list.retain_mut(|piece| {
            let taken = left.min(piece.iov_len);
            left -= taken;
            piece.iov_base = piece.iov_base.wrapping_byte_add(taken);
            piece.iov_len -= taken;
            piece.iov_len > 0
        });
    }

    fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
        let mut left = self.length;
        self.list.retain_mut(|piece| {
            piece.iov_len = piece.iov_len.min(left);
            left -= piece.iov_len;
            piece.iov_len > 0
        });
    }

    fn slices(&self) -> impl Iterator<Item = VolatileSlice<'_>> {
        // SAFETY: the pieces are mapped, and all other access to them is volatile too.
        self.list.iter().map(|it| unsafe { VolatileSlice::new(it.iov_base.cast(), it.iov_len) })
    }

    /// Makes a vectored system call, and skips what it moved.
    fn transfer(&mut self, call: impl Fn(*const iovec, c_int) -> isize) -> io::Result<usize> {
        let count = c_int::try_from(self.list.len().min(MAX_PIECES)).unwrap_or(0);
        loop {
            match usize::try_from(call(self.list.as_ptr(), count)) {
                Ok(moved) => {
                    self.skip(moved);
                    return Ok(moved);
                }
                Err(_) => match io::Error::last_os_error() {
                    error if error.kind() == io::ErrorKind::Interrupted => {}
                    error => return Err(error),
                },
            }
        }
    }

    fn transfer_all(
        &mut self,
        mut offset: u64,
        call: impl Fn(*const iovec, c_int, i64) -> isize,
    ) -> io::Result<()> {
        while self.length > 0 {
            let at = i64::try_from(offset).map_err(io::Error::other)?;
            match self.transfer(|list, count| call(list, count, at))? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                moved => offset += moved as u64,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Pieces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.length)
    }
}

/// Bytes that the guest sends, still in its memory. Reading them uses them up.
#[derive(Debug, Default)]
pub struct FromGuest<'a>(pub(super) Pieces, PhantomData<&'a ()>);

impl FromGuest<'_> {
    /// How many are left.
    pub fn len(&self) -> usize {
        self.0.length
    }

    /// Whether none are left.
    pub fn is_empty(&self) -> bool {
        self.0.length == 0
    }

    /// Passes over some.
    pub fn skip(&mut self, count: usize) {
        self.0.skip(count);
    }

    /// Makes one `writev`, and returns how many it took.
    pub fn write_to(&mut self, target: impl AsFd) -> io::Result<usize> {
        let fd = target.as_fd().as_raw_fd();
        // SAFETY: the kernel reads the list, and the mapped memory that it names.
        self.0.transfer(|list, count| unsafe { libc::writev(fd, list, count) })
    }

    /// Writes them all into a file.
    pub fn write_all_at(&mut self, file: impl AsFd, offset: u64) -> io::Result<()> {
        let fd = file.as_fd().as_raw_fd();
        // SAFETY: as in `write_to`.
        self.0.transfer_all(offset, |list, count, at| unsafe { libc::pwritev(fd, list, count, at) })
    }

    /// Like `write_to`, but a closed socket raises no `SIGPIPE` in the embedder.
    pub(super) fn send_to(&mut self, socket: impl AsFd) -> io::Result<usize> {
        let fd = socket.as_fd().as_raw_fd();
        // SAFETY: a zeroed header is an empty one, and the rest is as in `write_to`.
        self.0.transfer(|list, count| unsafe {
            let mut message: libc::msghdr = mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (list.cast_mut(), count as _);
            libc::sendmsg(fd, &raw const message, libc::MSG_NOSIGNAL)
        })
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// A copy, which the guest can no longer change.
    pub(super) fn value<T: ByteValued>(&mut self) -> Result<T, Fault> {
        let mut value = T::zeroed();
        self.read_exact(value.as_mut_slice()).map_err(|_| Fault::Driver)?;
        Ok(value)
    }
}

impl Read for FromGuest<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut copied = 0;
        for slice in self.0.slices() {
            copied += slice.copy_to(&mut bytes[copied..]);
            if copied == bytes.len() {
                break;
            }
        }
        self.0.skip(copied);
        Ok(copied)
    }
}

/// Room in the guest's memory for bytes that it is to receive. Writing to it uses it up.
#[derive(Debug, Default)]
pub struct ToGuest<'a>(pub(super) Pieces, PhantomData<&'a ()>);

impl ToGuest<'_> {
    /// How much is left.
    pub fn len(&self) -> usize {
        self.0.length
    }

    /// Whether none is left.
    pub fn is_empty(&self) -> bool {
        self.0.length == 0
    }

    /// Makes one `readv`, and returns how much came.
    pub fn read_from(&mut self, source: impl AsFd) -> io::Result<usize> {
        let fd = source.as_fd().as_raw_fd();
        // SAFETY: the kernel reads the list, and writes only the mapped memory that it names.
        self.0.transfer(|list, count| unsafe { libc::readv(fd, list, count) })
    }

    /// Fills it from a file.
    pub fn read_exact_at(&mut self, file: impl AsFd, offset: u64) -> io::Result<()> {
        let fd = file.as_fd().as_raw_fd();
        // SAFETY: as in `read_from`.
        self.0.transfer_all(offset, |list, count, at| unsafe { libc::preadv(fd, list, count, at) })
    }

    /// A second view of at most `length` bytes, from `offset` on.
    pub(super) fn part(&self, offset: usize, length: usize) -> Self {
        let mut pieces = self.0.clone();
        pieces.skip(offset);
        pieces.truncate(length);
        Self(pieces, PhantomData)
    }

    pub(super) fn extend(&mut self, more: &Self) {
        more.0.list.iter().for_each(|piece| self.0.add(*piece));
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.write_all(bytes).map_err(|_| Fault::Driver)
    }

    pub(super) fn slices(&self) -> impl Iterator<Item = VolatileSlice<'_>> {
        self.0.slices()
    }
}

impl Write for ToGuest<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = bytes;
        for slice in self.0.slices() {
            slice.copy_from(rest);
            rest = rest.get(slice.len()..).unwrap_or_default();
            if rest.is_empty() {
                break;
            }
        }
        let copied = bytes.len() - rest.len();
        self.0.skip(copied);
        Ok(copied)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
