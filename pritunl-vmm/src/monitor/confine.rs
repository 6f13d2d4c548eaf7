//! Takes away all that the monitor could reach except its descriptors and its guest's folders.

use std::{fs, io};

use rustix::io::{Errno, Result};
use rustix::process::{
    DumpableBehavior, Gid, Resource, Rlimit, Uid, getegid, geteuid, getgroups, getrlimit,
    set_dumpable_behavior, setrlimit,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, UnshareFlags, remove_capability_from_bounding_set,
    set_capabilities, set_no_new_privs, set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use super::{Config, MonitorError, root};

const NAMESPACES: UnshareFlags = UnshareFlags::NEWNS
    .union(UnshareFlags::NEWNET)
    .union(UnshareFlags::NEWIPC)
    .union(UnshareFlags::NEWUTS);

/// The process must have one thread.
pub(super) fn enter(config: &Config) -> std::result::Result<(), MonitorError> {
    let step = MonitorError::confining::<Errno>;
    let take_ids = || become_user(config.user).map_err(step("become the given user"));
    let privileged = match unshare(NAMESPACES) {
        Err(Errno::PERM) => false,
        other => other.map(|()| true).map_err(step("create namespaces"))?,
    };
    if !privileged {
        // Only one id is mapped in the new user namespace, so ids cannot change there.
        take_ids()?;
        let act = "create a user namespace (allow those, or run as root)";
        enter_user_namespace().map_err(MonitorError::confining(act))?;
    }
    // A read-only folder keeps open as many files as it may.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    root::enter(&config.folders)?;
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

/// Its own ids, as root's. Without any, it could make no mount point.
fn enter_user_namespace() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(NAMESPACES | UnshareFlags::NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("0 {group} 1"))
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
