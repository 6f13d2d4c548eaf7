//! Limits on a guest's processors, memory and processes, under cgroup v1 or v2.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use pritunl_control::Id;
use rustix::fs::{Access, access};

use crate::error::Doing;
use crate::{Machine, NodeError};

pub(crate) const MISSING: &str = "Guests have no CPU or memory limits; run as root, or in a \
    session with a delegated cgroup v2 folder.";

const ROOT: &str = "/sys/fs/cgroup";
const CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];
const PERIOD_MICROSECONDS: u64 = 100_000;
const MAX_TASKS: u64 = 4096;
const MAX_DEPTH: &str = "12";

/// Where this process may make cgroups.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Cgroups {
    /// A folder for each of [`CONTROLLERS`].
    V1([PathBuf; 3]),
    V2(PathBuf),
}

impl Cgroups {
    pub(crate) fn detect() -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        Self::find(Path::new(ROOT), &membership)
    }

    fn find(root: &Path, membership: &str) -> Option<Self> {
        let own = |controller| own_folder(&root.join(controller), membership, controller);
        let writable = |folder: &Path| access(folder, Access::WRITE_OK).is_ok();
        if let [Some(cpu), Some(memory), Some(pids)] = CONTROLLERS.map(own) {
            let folders = [cpu, memory, pids];
            return folders.iter().all(|it| writable(it)).then_some(Self::V1(folders));
        }
        // A v2 cgroup with processes in it cannot hand controllers down, so go up to one that does.
        let hands_down = |folder: &&Path| {
            let enabled =
                fs::read_to_string(folder.join("cgroup.subtree_control")).unwrap_or_default();
            CONTROLLERS.iter().all(|wanted| enabled.split_whitespace().any(|it| it == *wanted))
        };
        let own = own("")?;
        let mut ancestors = own.ancestors().take_while(|folder| folder.starts_with(root));
        let parent = ancestors.clone().find(hands_down).or_else(|| {
            // systemd enables `cpu` only once some unit asks for it.
            let enable =
                |it: &&Path| fs::write(it.join("cgroup.subtree_control"), "+cpu +memory +pids");
            ancestors.find(|folder| enable(folder).is_ok())
        })?;
        writable(parent).then(|| Self::V2(parent.to_owned()))
    }

    /// The folders that [`create`](Self::create) makes for a machine.
    pub(crate) fn folders(&self, machine: &Machine) -> Vec<PathBuf> {
        let parents = match self {
            Self::V1(parents) => &parents[..],
            Self::V2(parent) => std::slice::from_ref(parent),
        };
        parents.iter().map(|parent| parent.join(format!("pods-{}", machine.id))).collect()
    }

    /// Makes a machine's cgroups. A process joins by writing `0` to each file that is returned.
    pub(crate) fn create(&self, machine: &Machine) -> Result<Vec<File>, NodeError> {
        let quota = u64::from(machine.processors) * PERIOD_MICROSECONDS;
        let bytes = (u64::from(machine.memory) << 20).to_string();
        let tasks = ("pids.max", MAX_TASKS.to_string());
        // In v1, moving one thread by `tasks` skips a lock that costs `cgroup.procs` milliseconds.
        let (entrance, limits) = match self {
            Self::V1(_) => {
                let cpu = vec![("cpu.cfs_quota_us", quota.to_string())];
                let with_swap = ("memory.memsw.limit_in_bytes", bytes.clone());
                ("tasks", vec![cpu, vec![("memory.limit_in_bytes", bytes), with_swap], vec![tasks]])
            }
            Self::V2(_) => {
                let cpu = ("cpu.max", format!("{quota} {PERIOD_MICROSECONDS}"));
                let no_swap = ("memory.swap.max", "0".to_owned());
                ("cgroup.procs", vec![vec![cpu, ("memory.max", bytes), no_swap, tasks]])
            }
        };
        let folders = self.folders(machine).into_iter().zip(limits);
        folders
            .map(|(folder, limits)| {
                limit(&folder, &limits)
                    .and_then(|()| OpenOptions::new().write(true).open(folder.join(entrance)))
                    .doing(format_args!("set up the cgroup {}", folder.display()))
            })
            .collect()
    }
}

/// Where `/proc/self/cgroup` puts this process in a controller's tree. In v2 that has no name.
pub(crate) fn own_folder(tree: &Path, membership: &str, controller: &str) -> Option<PathBuf> {
    membership.lines().find_map(|line| {
        let (names, path) = line.split_once(':')?.1.split_once(':')?;
        let found = names.split(',').any(|name| name == controller);
        found.then(|| tree.join(path.trim_start_matches('/')))
    })
}

/// Where a machine's systemd can have a cgroup v2 folder, which needs no controllers.
pub(crate) fn for_systemd(cgroups: Option<&Cgroups>, machine: Id) -> Option<PathBuf> {
    let parent = match cgroups? {
        Cgroups::V2(parent) => parent.clone(),
        Cgroups::V1(_) => {
            let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
            own_folder(&Path::new(ROOT).join("unified"), &membership, "")
                .filter(|it| it.is_dir())?
        }
    };
    Some(parent.join(format!("pods-{machine}")))
}

/// Lets `owner` make cgroups below this one, but not change its limits. Returns its entrance.
pub(crate) fn delegate(folder: &Path, owner: u32) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    // Else its cgroups' paths could grow too long to remove.
    fs::write(folder.join("cgroup.max.depth"), MAX_DEPTH)?;
    for name in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"] {
        std::os::unix::fs::chown(folder.join(name), Some(owner), Some(owner))?;
    }
    OpenOptions::new().write(true).open(folder.join("cgroup.procs"))
}

fn limit(folder: &Path, limits: &[(&str, String)]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for (name, value) in limits {
        let path = folder.join(name);
        // A kernel that does not account for swap has no file for it.
        if path.exists() || !name.contains("sw") {
            fs::write(path, value)?;
        }
    }
    Ok(())
}

/// Removes an empty cgroup, and any that its guest made inside it. Already gone is success.
pub(crate) fn remove(folder: &Path) -> io::Result<()> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries.flatten().filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove(&entry.path())?;
    }
    fs::remove_dir(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v2_uses_the_nearest_ancestor_that_hands_down_every_controller() {
        let root = tempfile::tempdir().unwrap();
        let levels =
            [("", "cpu io memory pids"), ("user", "cpu memory pids"), ("user/app", "memory")];
        for (folder, enabled) in levels {
            fs::create_dir_all(root.path().join(folder)).unwrap();
            fs::write(root.path().join(folder).join("cgroup.subtree_control"), enabled).unwrap();
        }
        let found = Cgroups::find(root.path(), "0::/user/app/terminal.scope\n");
        assert_eq!(found, Some(Cgroups::V2(root.path().join("user"))));
    }

    #[test]
    fn v1_stays_below_the_cgroups_of_this_process() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["cpu", "memory/jobs/7", "pids"].map(|folder| root.path().join(folder));
        folders.iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let membership = "3:pids:/\n2:memory:/jobs/7\n1:cpu,cpuacct:/\n0::/\n";
        assert_eq!(Cgroups::find(root.path(), membership), Some(Cgroups::V1(folders)));
    }
}
