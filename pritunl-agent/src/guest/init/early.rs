//! From a virtual machine's initramfs to its root: drivers, then a disk over a shared image.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{
    FsPickFlags, MountFlags, fsconfig_reconfigure, fsconfig_set_flag, fspick, mount, mount_move,
};
use rustix::process::{chdir, chroot};

use crate::protocol::{IMAGE_DEVICE, IMAGE_LAYERS, IMAGE_TAG, MODULE_FOLDER, PRIVATE_FILES};

/// `MODULE_INIT_COMPRESSED_FILE`.
const COMPRESSED: i32 = 4;

const PLAN9_OPTIONS: &CStr = c"trans=virtio,version=9p2000.L,cache=loose,msize=512000";

/// Mounted in the new root: type, place and options.
const KERNEL_FILESYSTEMS: [(&str, &str, &CStr); 6] = [
    ("proc", "/proc", c""),
    ("sysfs", "/sys", c""),
    ("devtmpfs", "/dev", c""),
    ("devpts", "/dev/pts", c"ptmxmode=0666,mode=0620,gid=5"),
    ("tmpfs", "/dev/shm", c"mode=1777"),
    ("tmpfs", "/run", c"mode=755"),
];

const LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// The machine's own disk, whose mount is out of sight once the root is in place.
pub(super) struct Disk(OwnedFd);

impl Disk {
    /// Writes everything out, and leaves the filesystem clean if nothing has a file open.
    pub(super) fn close(self) {
        rustix::fs::sync();
        let _ = fsconfig_set_flag(&self.0, "ro").and_then(|()| fsconfig_reconfigure(&self.0));
    }
}

fn step<T>(action: &str, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(format!("cannot {action}: {}", error.into())))
}

pub(super) fn switch_to_root(is_full_machine: bool) -> io::Result<Disk> {
    load_modules()?;
    mount_at("devtmpfs", "devtmpfs", "/dev", MountFlags::NOSUID, c"")?;
    let (kind, options) = if is_full_machine { ("9p", PLAN9_OPTIONS) } else { ("virtiofs", c"") };
    mount_at(IMAGE_TAG, kind, "/image", MountFlags::RDONLY, options)?;
    // Zeroing the inode tables would fill the host's sparse file to no purpose.
    mount_at("/dev/vda", "ext4", "/disk", MountFlags::NOATIME, c"noinit_itable,discard")?;
    let disk = Disk(step("hold the disk", fspick(CWD, "/disk", FsPickFlags::FSPICK_CLOEXEC))?);
    for layer in ["/disk/upper", "/disk/work"] {
        step("prepare the disk", fs::create_dir_all(layer))?;
    }
    let mut lower = IMAGE_LAYERS.map(|layer| format!("/image/{layer}"));
    let device = std::env::var(IMAGE_DEVICE).ok();
    if let Some(device) = &device {
        mount_at(device, "ext4", "/base", MountFlags::RDONLY, c"")?;
        lower = ["/base".to_owned(), lower[0].clone()];
    }
    let lower = lower.join(":");
    let layers =
        format!("lowerdir={lower},upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on");
    mount_at("overlay", "overlay", "/root", MountFlags::empty(), &CString::new(layers)?)?;
    for (path, mode) in PRIVATE_FILES.into_iter().filter(|_| device.is_none()) {
        // Once it is on the disk, its mode is the guest's own affair.
        if Path::new("/disk/upper").join(path).symlink_metadata().is_err() {
            step("close root's files", rustix::fs::chmod(format!("/root/{path}"), mode.into()))?;
        }
    }

    // The initramfs cannot be unmounted, so the root is moved over it.
    let switch = chdir("/root").and_then(|()| mount_move(".", "/")).and_then(|()| chroot("."));
    step("switch to the root", switch.and_then(|()| chdir("/")))?;
    for (kind, place, options) in KERNEL_FILESYSTEMS {
        mount_at(kind, kind, place, MountFlags::NOSUID, options)?;
    }
    for (link, target) in LINKS {
        step("populate /dev", symlink(target, link))?;
    }
    step("create /run/lock", fs::create_dir("/run/lock"))?;
    step("open up /run/lock", rustix::fs::chmod("/run/lock", 0o1777.into()))?;
    Ok(disk)
}

pub(super) fn mount_at(
    source: &str,
    kind: &str,
    place: &str,
    flags: MountFlags,
    options: &CStr,
) -> io::Result<()> {
    let mounted =
        fs::create_dir_all(place).and_then(|()| Ok(mount(source, place, kind, flags, options)?));
    step(&format!("mount {source} at {place}"), mounted)
}

/// Their names put them in the order that they depend on each other.
fn load_modules() -> io::Result<()> {
    let entries = fs::read_dir(MODULE_FOLDER).into_iter().flatten().flatten();
    let mut modules: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    modules.sort();
    for path in modules {
        let flags = if path.extension().is_some_and(|it| it == "ko") { 0 } else { COMPRESSED };
        match rustix::system::finit_module(File::open(&path)?, c"", flags) {
            Err(Errno::EXIST) => {}
            result => step(&format!("load {}", path.display()), result)?,
        }
        fs::remove_file(path)?;
    }
    Ok(())
}
