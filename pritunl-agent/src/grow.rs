//! Grows a mounted file system. The kernel that has it mounted does the work, so no program on the
//! host ever reads a virtual machine's disk.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use pritunl_spec::Filesystem;

const EXT4_IOC_RESIZE_FS: libc::Ioctl = 0x4008_6610;
const XFS_IOC_FSGROWFSDATA: libc::Ioctl = 0x4010_586e;
/// XFS's usual share of room for inodes, in percent.
const XFS_INODE_SHARE: u64 = 25;

/// Makes the file system that `root` is the top of fill its `device`, if it does not already.
#[allow(unsafe_code)]
pub fn grow_filesystem(root: &File, mut device: &File, filesystem: Filesystem) -> io::Result<()> {
    let mut start = [0; 2048];
    device.read_exact_at(&mut start, 0)?;
    let (request, block_size, blocks) = superblock(&start, filesystem);
    let wanted = device.seek(SeekFrom::End(0))? / u64::from(block_size.max(512));
    // ext4 reads only the first of these.
    let argument = [wanted, XFS_INODE_SHARE];
    // SAFETY: both requests read at most 16 bytes, and write none.
    if wanted > blocks && unsafe { libc::ioctl(root.as_raw_fd(), request, argument.as_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// The request that grows it, the size of its blocks, and their number.
pub(crate) fn superblock(start: &[u8; 2048], filesystem: Filesystem) -> (libc::Ioctl, u32, u64) {
    let word = |at: usize| [start[at], start[at + 1], start[at + 2], start[at + 3]];
    let (little, big) = (|at| u32::from_le_bytes(word(at)), |at| u32::from_be_bytes(word(at)));
    match filesystem {
        Filesystem::Xfs => {
            (XFS_IOC_FSGROWFSDATA, big(4), u64::from(big(8)) << 32 | u64::from(big(12)))
        }
        _ => (
            EXT4_IOC_RESIZE_FS,
            1024 << little(1048).min(6),
            u64::from(little(1360)) << 32 | u64::from(little(1028)),
        ),
    }
}
