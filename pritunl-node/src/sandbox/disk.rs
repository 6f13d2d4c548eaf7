//! A root of a set size: a sparse ext4 file on a loop device.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use linux_raw_sys::loop_device::{
    LO_FLAGS_AUTOCLEAR, LOOP_CONFIGURE, LOOP_CTL_GET_FREE, loop_config,
};
use rustix::mount::{MountFlags, mount};
use tempfile::NamedTempFile;

use super::Shared;
use crate::NodeError;
use crate::error::Doing;
use crate::host::files;

const LOOP_CONTROL: &str = "/dev/loop-control";

/// `mkfs.ext4`, if the host has it and loop devices.
pub(super) fn formatter() -> Option<PathBuf> {
    files::find_program("mkfs.ext4").filter(|_| Path::new(LOOP_CONTROL).exists())
}

/// The kernel frees the device once this handle and its last mount have gone.
pub(super) struct LoopDevice {
    path: PathBuf,
    _open: File,
}

impl LoopDevice {
    pub(super) fn mount(&self, target: &str) -> io::Result<()> {
        std::fs::create_dir(target)?;
        // Zeroing the inode tables would fill a sparse file to no purpose.
        Ok(mount(&self.path, target, "ext4", MountFlags::NODEV, c"noinit_itable")?)
    }
}

/// Attaches the disk at `path`, which is made at `gibibytes` if it is not there.
pub(super) fn attach(
    shared: &Shared,
    path: &Path,
    gibibytes: u32,
) -> Result<LoopDevice, NodeError> {
    if !path.exists() {
        let missing = || NodeError::Unavailable("`diskSize` needs root and mkfs.ext4".to_owned());
        let formatter = shared.formatter.as_ref().ok_or_else(missing)?;
        create(formatter, path, gibibytes).doing("create the root disk")?;
    }
    let disk = OpenOptions::new().read(true).write(true).open(path).doing("open the root disk")?;
    // The loop device keeps the file open and so locked: this waits out the last boot's mount.
    disk.lock().doing("lock the root disk")?;
    bind(&disk).doing("attach the root disk to a loop device")
}

/// The file gets its name only once it is formatted, so none is ever formatted twice.
fn create(formatter: &Path, path: &Path, gibibytes: u32) -> io::Result<()> {
    let file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.as_file().set_len(u64::from(gibibytes) << 30)?;
    let options = ["-q", "-F", "-m", "0", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard"];
    files::run(Command::new(formatter).args(options).arg(file.path()))?;
    Ok(file.into_temp_path().persist(path)?)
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
