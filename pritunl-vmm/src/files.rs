//! The files that a guest boots from.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::VmError;
use crate::arch::Image;
use crate::error::During;

/// A Linux kernel whose headers have been checked: an ELF `vmlinux`, with or without a PVH entry,
/// or a bzImage.
#[derive(Debug)]
pub struct Kernel {
    pub(crate) file: File,
    pub(crate) image: Image,
}

impl Kernel {
    /// Opens and checks a kernel. This needs no KVM.
    ///
    /// # Errors
    /// [`VmError::Open`], or [`VmError::Kernel`] if the file cannot be booted.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, VmError> {
        open_regular("kernel", path.as_ref())?.try_into()
    }
}

impl TryFrom<File> for Kernel {
    type Error = VmError;

    fn try_from(file: File) -> Result<Self, VmError> {
        let image = Image::read(&file)?;
        Ok(Self { file, image })
    }
}

/// A cpio archive, compressed or not, that the kernel unpacks as its first root.
#[derive(Debug)]
pub struct Initramfs {
    pub(crate) file: File,
}

impl Initramfs {
    /// Opens an archive.
    ///
    /// # Errors
    /// [`VmError::Open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self, VmError> {
        open_regular("initramfs", path.as_ref()).map(Self::from)
    }

    pub(crate) fn size(&self) -> Result<u64, VmError> {
        regular_size(&self.file).during("load the initramfs")
    }
}

impl From<File> for Initramfs {
    fn from(file: File) -> Self {
        Self { file }
    }
}

pub(crate) fn open_regular(what: &'static str, path: &Path) -> Result<File, VmError> {
    // Without the flag, opening a FIFO would wait for a writer.
    let opened = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    opened.and_then(|file| regular_size(&file).map(|_| file)).map_err(|source| VmError::Open {
        what,
        path: path.to_owned(),
        source,
    })
}

fn regular_size(file: &File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    Ok(metadata.len())
}
