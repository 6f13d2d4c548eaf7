//! Puts a disk's file on a loop device.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use linux_raw_sys::loop_device::{
    LO_FLAGS_AUTOCLEAR, LOOP_CONFIGURE, LOOP_CTL_GET_FREE, loop_config,
};
use rustix::mount::{MountFlags, mount};

use crate::NodeError;
use crate::error::Doing;

const LOOP_CONTROL: &str = "/dev/loop-control";

pub(crate) fn is_available() -> bool {
    Path::new(LOOP_CONTROL).exists()
}

/// The kernel frees the device once this handle and its last mount have gone.
pub(crate) struct LoopDevice {
    pub(super) path: PathBuf,
    _open: File,
}

impl LoopDevice {
    pub(crate) fn mount(&self, target: &str) -> io::Result<()> {
        std::fs::create_dir(target)?;
        // Zeroing the inode tables would fill a sparse file to no purpose.
        Ok(mount(&self.path, target, "ext4", MountFlags::NODEV, c"noinit_itable")?)
    }
}

pub(crate) fn attach(path: &Path) -> Result<LoopDevice, NodeError> {
    let disk = OpenOptions::new().read(true).write(true).open(path).doing("open a disk")?;
    // The loop device keeps the file open and so locked: this waits out the last boot's mount.
    disk.lock().doing("lock a disk")?;
    bind(&disk).doing("attach a disk to a loop device")
}

#[allow(unsafe_code)]
fn bind(disk: &File) -> io::Result<LoopDevice> {
    let control = File::open(LOOP_CONTROL)?;
    // SAFETY: the structure is plain integers, for which zero is a value.
    let mut config: loop_config = unsafe { std::mem::zeroed() };
    config.fd = disk.as_raw_fd().unsigned_abs();
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR as u32;
    loop {
        // SAFETY: this request takes no argument.
        let number = unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE.into()) };
        if number < 0 {
            return Err(io::Error::last_os_error());
        }
        let path = PathBuf::from(format!("/dev/loop{number}"));
        let device = OpenOptions::new().read(true).write(true).open(&path)?;
        // SAFETY: this request reads one `loop_config`, which outlives the call.
        if unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE.into(), &raw const config) } == 0
        {
            return Ok(LoopDevice { path, _open: device });
        }
        // Busy means that another process took the device in between.
        let error = io::Error::last_os_error();
        if error.raw_os_error() != Some(libc::EBUSY) {
            return Err(error);
        }
    }
}
