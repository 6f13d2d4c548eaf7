//! What stands behind a disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use rustix::fs::{FallocateFlags, fallocate};

use crate::{FromGuest, ToGuest};

/// A disk's contents. A `File` is a raw image or a block device, and a `Vec<u8>` is one in memory.
///
/// It is called from the device's own thread, only within its size. An error fails one request.
pub trait BlockBackend: Send + 'static {
    /// In bytes. It is asked once.
    fn size(&mut self) -> io::Result<u64>;

    /// Fills all of `buffer`.
    fn read(&mut self, offset: u64, buffer: ToGuest<'_>) -> io::Result<()>;

    /// Stores all of `data`.
    fn write(&mut self, offset: u64, data: FromGuest<'_>) -> io::Result<()>;

    /// Makes every earlier write durable.
    fn flush(&mut self) -> io::Result<()>;

    /// Frees a range, which then reads as zeros. The guest copes with `Unsupported`.
    fn discard(&mut self, _range: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl BlockBackend for File {
    fn size(&mut self) -> io::Result<u64> {
        self.seek(SeekFrom::End(0))
    }

    fn read(&mut self, offset: u64, mut buffer: ToGuest<'_>) -> io::Result<()> {
        buffer.read_exact_at(self, offset)
    }

    fn write(&mut self, offset: u64, mut data: FromGuest<'_>) -> io::Result<()> {
        data.write_all_at(self, offset)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn discard(&mut self, range: Range<u64>) -> io::Result<()> {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(self, punch, range.start, range.end - range.start)?)
    }
}

fn stretch(disk: &mut [u8], range: Range<u64>) -> io::Result<&mut [u8]> {
    let index = |offset| usize::try_from(offset).map_err(io::Error::other);
    Ok(disk.get_mut(index(range.start)?..index(range.end)?).ok_or(io::ErrorKind::InvalidInput)?)
}

impl BlockBackend for Vec<u8> {
    fn size(&mut self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read(&mut self, offset: u64, mut buffer: ToGuest<'_>) -> io::Result<()> {
        buffer.write_all(stretch(self, offset..offset + buffer.len() as u64)?)
    }

    fn write(&mut self, offset: u64, mut data: FromGuest<'_>) -> io::Result<()> {
        data.read_exact(stretch(self, offset..offset + data.len() as u64)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn discard(&mut self, range: Range<u64>) -> io::Result<()> {
        stretch(self, range).map(|bytes| bytes.fill(0))
    }
}
