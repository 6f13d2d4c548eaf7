//! Takes away all that the monitor could reach except the descriptors it already holds.

use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags,
    fsconfig_create, fsmount, fsopen, mount_change, move_mount, unmount,
};
use rustix::process::{
    DumpableBehavior, Gid, Uid, chdir, fchdir, getgroups, pivot_root, set_dumpable_behavior,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, UnshareFlags, remove_capability_from_bounding_set,
    set_capabilities, set_no_new_privs, set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use super::MonitorError;

const NAMESPACES: UnshareFlags = UnshareFlags::NEWNS
    .union(UnshareFlags::NEWNET)
    .union(UnshareFlags::NEWIPC)
    .union(UnshareFlags::NEWUTS);

/// The process must have one thread.
pub(super) fn enter(user: Option<u32>) -> std::result::Result<(), MonitorError> {
    let step = MonitorError::confining::<Errno>;
    let take_ids = || become_user(user).map_err(step("become the given user"));
    let privileged = match unshare(NAMESPACES) {
        Err(Errno::PERM) => false,
        other => other.map(|()| true).map_err(step("create namespaces"))?,
    };
    if !privileged {
        // No id is mapped in the new user namespace, so ids cannot change there.
        take_ids()?;
        unshare(NAMESPACES | UnshareFlags::NEWUSER)
            .map_err(step("create a user namespace (allow those, or run as root)"))?;
    }
    enter_empty_root().map_err(step("enter an empty root"))?;
    clear_bounding_set().map_err(step("drop capabilities"))?;
    if privileged {
        take_ids()?;
    }
    let none = CapabilitySets {
        effective: CapabilitySet::empty(),
        permitted: CapabilitySet::empty(),
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, none).map_err(step("drop capabilities"))?;
    set_no_new_privs(true).map_err(step("forbid new privileges"))?;
    set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(step("forbid tracing"))
}

fn unshare(flags: UnshareFlags) -> Result<()> {
    // SAFETY: only unsharing the descriptor table is hazardous, and no caller asks for that.
    #[allow(unsafe_code)]
    unsafe {
        rustix::thread::unshare_unsafe(flags)
    }
}

/// Needs no folder to mount on: the new root goes over the old, which is then pulled out.
fn enter_empty_root() -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let tmpfs = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&tmpfs)?;
    let inert = MountAttrFlags::MOUNT_ATTR_RDONLY
        | MountAttrFlags::MOUNT_ATTR_NOSUID
        | MountAttrFlags::MOUNT_ATTR_NODEV
        | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    let root = fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, inert)?;
    move_mount(&root, "", rustix::fs::CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    fchdir(&root)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    chdir("/")
}

fn clear_bounding_set() -> Result<()> {
    for bit in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            // Past the last capability that this kernel knows.
            Err(Errno::INVAL) => break,
            other => other?,
        }
    }
    Ok(())
}

fn become_user(user: Option<u32>) -> Result<()> {
    match set_thread_groups(&[]) {
        // A process that keeps its own ids may be unable to leave its groups.
        Err(Errno::PERM) if user.is_none() || getgroups()?.is_empty() => {}
        other => other?,
    }
    match user {
        None => Ok(()),
        // The kernel would read this as "leave unchanged".
        Some(u32::MAX) => Err(Errno::INVAL),
        Some(id) => {
            let (gid, uid) = (Gid::from_raw(id), Uid::from_raw(id));
            set_thread_res_gid(gid, gid, gid)?;
            set_thread_res_uid(uid, uid, uid)
        }
    }
}
