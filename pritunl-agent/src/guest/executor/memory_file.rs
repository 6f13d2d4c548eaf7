//! Files that exist only in memory, for text that must reach neither a disk nor a command line.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::protocol::MAX_MESSAGE;

#[derive(Debug)]
pub(super) struct MemoryFile(File);

impl MemoryFile {
    pub(super) fn new(content: &[u8]) -> io::Result<Self> {
        let file = Self(unnamed()?);
        file.put(content)?;
        Ok(file)
    }

    pub(super) fn path(&self) -> String {
        path_of(&self.0)
    }

    pub(super) fn put(&self, content: &[u8]) -> io::Result<()> {
        self.0.set_len(0)?;
        self.0.write_all_at(content, 0)
    }

    /// Reads and empties the file.
    pub(super) fn take(&self) -> io::Result<Vec<u8>> {
        let length = usize::try_from(self.0.metadata()?.len()).unwrap_or(usize::MAX);
        if length > MAX_MESSAGE {
            return Err(io::Error::other("they are over the limit of 16 MiB"));
        }
        let mut content = vec![0; length];
        self.0.read_exact_at(&mut content, 0)?;
        self.0.set_len(0)?;
        Ok(content)
    }
}

pub(super) fn unnamed() -> io::Result<File> {
    Ok(memfd_create("pci", MemfdFlags::CLOEXEC)?.into())
}

/// The path by which a child opens one of our descriptors. It inherits nothing that way, so
/// there is nothing for a block to close, redirect or leak.
pub(super) fn path_of(fd: &impl AsRawFd) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), fd.as_raw_fd())
}
