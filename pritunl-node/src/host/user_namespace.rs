//! How an ordinary user gets the power to make guests.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Pid, getegid, geteuid};
use rustix::thread::{CapabilitySet, LinkNameSpaceType, capabilities, move_into_link_name_space};

use super::StaticProgram;
use super::process::{Identity, Process};
use crate::NodeError;
use crate::error::Doing;
use crate::files::{self, Lifetime};
use crate::programs;

const CURE: &str = "run as root, or allow unprivileged user namespaces (the sysctls \
    user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns)";

/// A user namespace in which this process is root, though it has gained nothing on the host.
///
/// A sleeping process holds it, so that the next daemon can join the guests that this one leaves.
#[derive(Debug)]
pub struct UserNamespace {
    holder: Process,
    record: PathBuf,
}

impl UserNamespace {
    /// Moves this process into the namespace that `record` names, or into a new one, with the
    /// user's range from `/etc/subuid` if there is one. A process that already has the power to
    /// make guests stays where it is, and gets `None`.
    ///
    /// The kernel allows this only while the process has one thread.
    pub fn enter(record: &Path, agent: &StaticProgram) -> Result<Option<Self>, NodeError> {
        if is_capable() {
            return Ok(None);
        }
        let known = files::load::<Identity>(record, Lifetime::ThisBoot)?;
        let holder = match known.and_then(|identity| identity.find()) {
            Some(holder) => holder,
            None => create(record, agent)?,
        };
        let namespace = File::open(holder.proc_path("ns/user")).doing("open the user namespace")?;
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User))
            .doing("enter the user namespace")?;
        Ok(Some(Self { holder, record: record.to_owned() }))
    }

    /// Ends the holder. Call it once no guest is left.
    pub fn release(self) {
        self.holder.end();
        let _ = fs::remove_file(self.record);
    }
}

fn is_capable() -> bool {
    capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// Whether this user can make a user namespace, found by making one.
pub(crate) fn try_one() -> Result<(), NodeError> {
    let process = spawn_in_namespace(&mut Command::new("true"))?;
    process.end();
    Ok(())
}

fn create(record: &Path, agent: &StaticProgram) -> Result<Process, NodeError> {
    let holder = spawn_in_namespace(Command::new(agent.path()).arg("hold").env_clear())?;
    let prepared = Identity::of(holder.pid)
        .doing("identify the namespace's holder")
        .and_then(|identity| map_ids(&holder).map(|()| identity))
        .and_then(|identity| files::save(record, identity, Lifetime::ThisBoot));
    if prepared.is_err() {
        holder.end();
    }
    prepared.map(|()| holder)
}

#[allow(unsafe_code)]
fn spawn_in_namespace(command: &mut Command) -> Result<Process, NodeError> {
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: between fork and exec this makes two system calls, and allocates nothing. Only
    // unsharing the descriptor table can be unsound, and that flag is not given.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWUSER)?)
        });
    }
    command.spawn().and_then(|child| Process::open(Pid::from_child(&child))).map_err(|error| {
        NodeError::Unavailable(format!("cannot create a user namespace: {error}; {CURE}"))
    })
}

/// The program that maps a user's subordinate ids, and the first id and size of the range.
type Subordinates = (PathBuf, (u32, u32));

/// The user's subordinate users and groups, if the host is set up for both.
pub(crate) fn subordinate_ids() -> Option<[Subordinates; 2]> {
    let find = |program, file| {
        Some((programs::find(program)?, subordinate_range(file, geteuid().as_raw())?))
    };
    Some([find("newuidmap", "/etc/subuid")?, find("newgidmap", "/etc/subgid")?])
}

fn map_ids(holder: &Process) -> Result<(), NodeError> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    if let Some(subordinates) = subordinate_ids() {
        let pid = holder.pid.as_raw_nonzero().to_string();
        for (own, (program, (first, count))) in [user, group].into_iter().zip(subordinates) {
            let map = [0, own, 1, 1, first, count].map(|number| number.to_string());
            programs::run(Command::new(&program).arg(&pid).args(map))
                .doing(format_args!("map subordinate ids with {}", program.display()))?;
        }
        return Ok(());
    }
    let maps = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("0 {user} 1")),
        ("gid_map", format!("0 {group} 1")),
    ];
    maps.into_iter().try_for_each(|(file, text)| fs::write(holder.proc_path(file), text)).map_err(
        |error| NodeError::Unavailable(format!("cannot map the user's id: {error}; {CURE}")),
    )
}

/// The first id and the size of the user's largest range.
fn subordinate_range(file: &str, user: u32) -> Option<(u32, u32)> {
    let name = uzers::get_user_by_uid(user)?.name().to_string_lossy().into_owned();
    largest_range(&fs::read_to_string(file).ok()?, &[name, user.to_string()])
}

pub(crate) fn largest_range(table: &str, owners: &[String]) -> Option<(u32, u32)> {
    let range = |line: &str| match line.trim().split(':').collect::<Vec<_>>()[..] {
        [owner, first, count] if owners.iter().any(|it| it == owner) => {
            Some((first.parse().ok()?, count.parse().ok()?))
        }
        _ => None,
    };
    table.lines().filter_map(range).max_by_key(|(_, count)| *count)
}
