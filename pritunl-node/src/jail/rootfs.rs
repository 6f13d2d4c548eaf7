//! Mounts a guest's root, in the launching thread's private mount namespace.
//!
//! An overlay does not see the mounts below its layers, so `/` is one overlay and each folder that
//! comes from the host is another on top of it.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change,
    move_mount, open_tree,
};
use rustix::thread::UnshareFlags;

use super::loop_device::LoopDevice;
use super::volumes::{self, Detached};
use crate::error::Doing;
use crate::files;
use crate::host::ids::IdMap;
use crate::host::image::HostImage;
use crate::{NodeError, RootImage};

/// A tmpfs goes over this folder, which every host has. Fixed names under it keep the state
/// folder's path out of mount options, where it would need escaping and the guest could read it.
const STAGE: &str = "/tmp";
pub(super) const STAGED_ROOT: &CStr = c"/tmp/root";

/// Where changes to the root are kept.
pub(crate) enum Root {
    InFolder(PathBuf),
    OnDisk(LoopDevice),
}

#[allow(unsafe_code)]
pub(super) fn isolate_this_thread() -> Result<(), NodeError> {
    // SAFETY: only unsharing the descriptor table can be unsound, and that flag is not given.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS | UnshareFlags::NEWNS) }
        .and_then(|()| {
            mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        })
        .doing("create a mount namespace")?;
    rustix::process::umask(Mode::from(0o022));
    Ok(())
}

/// Leaves the root at [`STAGED_ROOT`]. `users` is the guest's user namespace.
pub(super) fn assemble(
    (host, image): (&HostImage, Option<&RootImage>),
    root: Root,
    ids: IdMap,
    users: &File,
    volumes: &[Detached],
) -> Result<(), NodeError> {
    let shifted = matches!(ids, IdMap::Shifted { .. });
    // All are taken hold of first, since the stage may hide the state folder.
    let lower = match image {
        Some(image) => vec![("image", image.path.clone()), ("underlay", host.underlay())],
        None => vec![("image", host.base())],
    };
    let mut bases = Vec::new();
    for (name, path) in &lower {
        let base = detach(path).doing("open the image")?;
        if shifted {
            map_ids(&base, users, libc::MOUNT_ATTR_RDONLY)
                .doing("map the ids of the image, as ext4, XFS and Btrfs can")?;
        }
        bases.push((name, base));
    }
    let mut borrowed = Vec::new();
    for folder in HostImage::borrowed_folders(shifted).filter(|_| image.is_none()) {
        let tree = detach(&Path::new("/").join(folder)).doing(format_args!("open /{folder}"))?;
        if shifted && let Err(error) = map_ids(&tree, users, libc::MOUNT_ATTR_RDONLY) {
            tracing::warn!(
                "in guests /{folder} belongs to nobody, as its ids cannot be mapped: {error}"
            );
        }
        borrowed.push((folder, tree));
    }
    let changes = match &root {
        Root::InFolder(path) => {
            files::private_folder(path)?;
            Some(detach(path).doing("open the guest's layers")?)
        }
        _ => None,
    };
    let stage = || {
        mount("tmpfs", STAGE, "tmpfs", MountFlags::empty(), c"mode=755")?;
        rustix::process::chdir(STAGE)?;
        fs::create_dir("root")?;
        bases.iter().try_for_each(|(name, base)| attach(base, name))?;
        match &root {
            Root::OnDisk(device) => device.mount("layers"),
            _ => changes.iter().try_for_each(|tree| attach(tree, "layers")),
        }
    };
    stage().doing("stage the guest's layers")?;

    let lower = Vec::from_iter(lower.iter().map(|it| it.0)).join(":");
    overlay("root", &lower, Path::new("root"), ids).doing("mount the root as an overlay")?;
    for (folder, tree) in borrowed {
        let name = folder.replace('/', "-");
        let borrow = || {
            attach(&tree, &name)?;
            let target = mount_point(folder)?;
            let target = PathBuf::from(format!("/proc/thread-self/fd/{}", target.as_raw_fd()));
            overlay(&name, &format!("image/{folder}:{name}"), &target, ids)
        };
        borrow().doing(format_args!("mount /{folder} as an overlay"))?;
    }
    volumes.iter().try_for_each(|it| {
        volumes::attach(it, Path::new("root"), ids).doing(format_args!("mount {}", it.0))
    })
}

pub(super) fn detach(path: &Path) -> io::Result<OwnedFd> {
    Ok(open_tree(CWD, path, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?)
}

fn attach(tree: &OwnedFd, name: &str) -> io::Result<()> {
    fs::create_dir(name)?;
    Ok(move_mount(tree, "", CWD, name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// The guest has had its hands on the root, so no link on the way is followed.
fn mount_point(folder: &str) -> io::Result<OwnedFd> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(openat2(File::open("root")?, folder, flags, Mode::empty(), resolve)?)
}

fn overlay(name: &str, lower: &str, target: &Path, ids: IdMap) -> io::Result<()> {
    let upper = upper_layer(name, ids)?;
    let options = CString::new(format!("lowerdir={lower}{upper}"))?;
    Ok(mount("overlay", target, "overlay", MountFlags::NODEV, options.as_c_str())?)
}

/// Makes the layer if it is new, and returns its mount options.
fn upper_layer(name: &str, ids: IdMap) -> io::Result<String> {
    let (upper, work) = (format!("layers/{name}/upper"), format!("layers/{name}/work"));
    if !Path::new(&work).exists() {
        fs::create_dir_all(&upper)?;
        fs::set_permissions(&upper, Permissions::from_mode(0o755))?;
        chown(&upper, Some(ids.root()), Some(ids.root()))?;
        fs::create_dir(&work)?;
    }
    // Without `redirect_dir` a folder of the image cannot be renamed, but only root may have it.
    let style = match ids {
        IdMap::Shifted { .. } => "redirect_dir=on,metacopy=off",
        IdMap::Own { .. } => "userxattr",
    };
    Ok(format!(",upperdir={upper},workdir={work},index=off,{style}"))
}

/// Makes the files of a detached mount appear to belong to the same ids inside `users`.
pub(super) fn map_ids(tree: &OwnedFd, users: &File, also: u64) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_IDMAP | also,
        attr_clr: 0,
        propagation: 0,
        userns_fd: users.as_raw_fd().unsigned_abs().into(),
    };
    change_mount(tree, 0, attributes)
}

/// Makes a mount and all below it read-only, and their setuid bits idle.
pub(crate) fn freeze(tree: &OwnedFd) -> io::Result<()> {
    let attr_set = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID;
    change_mount(
        tree,
        libc::AT_RECURSIVE,
        libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 },
    )
}

#[allow(unsafe_code)]
fn change_mount(tree: &OwnedFd, flags: i32, attributes: libc::mount_attr) -> io::Result<()> {
    // SAFETY: the descriptors are open, the path is a C string, and the size is that of the
    // structure, which the kernel only reads.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_fd().as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
