//! Memory and CPU time of the processes in the benchmark's PID namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::ClockId;
use nix::unistd::Pid;
use procfs::process::{Process, Stat};

use crate::workload::SERVICE_PROGRAM;

const MIB: f64 = (1 << 20) as f64;

/// Living processes by id, as they were at one moment.
#[derive(Debug)]
pub(crate) struct Processes(BTreeMap<i32, Stat>);

/// In MiB.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Memory {
    /// A shared page counts in full for every process that maps it.
    pub(crate) resident: f64,
    /// A shared page is divided among them.
    pub(crate) proportional: f64,
}

impl Processes {
    /// All but the benchmark itself, which is process 1.
    pub(crate) fn all() -> Result<Self> {
        let stats = procfs::process::all_processes()?.filter_map(|it| it.ok()?.stat().ok());
        let living = stats.filter(|it| it.pid != 1 && it.state != 'Z');
        Ok(Self(living.map(|it| (it.pid, it)).collect()))
    }

    /// `root` with its descendants, and the rest.
    pub(crate) fn split_at(self, root: i32) -> (Self, Self) {
        let descends = |pid: i32| {
            std::iter::successors(Some(pid), |it| Some(self.0.get(it)?.ppid)).any(|it| it == root)
        };
        let (family, rest) = self.0.clone().into_iter().partition(|(pid, _)| descends(*pid));
        (Self(family), Self(rest))
    }

    pub(crate) fn named(mut self, prefix: &str) -> Self {
        self.0.retain(|_, it| it.comm.starts_with(prefix));
        self
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn services(&self) -> usize {
        self.0.values().filter(|it| it.comm == SERVICE_PROGRAM).count()
    }

    fn overhead(&self) -> impl Iterator<Item = &Stat> {
        self.0.values().filter(|it| it.comm != SERVICE_PROGRAM)
    }

    /// The memory of all but the services.
    pub(crate) fn memory(&self) -> Result<Memory> {
        let mut total = Memory::default();
        for stat in self.overhead() {
            let rollup = Process::new(stat.pid)?.smaps_rollup()?.memory_map_rollup;
            let sizes = &rollup.0.first().context("a process has no memory map")?.extension.map;
            let size = |key| sizes.get(key).with_context(|| format!("smaps_rollup has no {key}"));
            total.resident += *size("Rss")? as f64 / MIB;
            total.proportional += *size("Pss")? as f64 / MIB;
        }
        Ok(total)
    }

    /// The CPU time of all but the services, with that of threads and children that have ended.
    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let of = |stat: &Stat| {
            // Unlike the ticks in `stat`, this clock counts nanoseconds.
            let own = ClockId::pid_cpu_clock_id(Pid::from_raw(stat.pid))?.now()?;
            let children = (stat.cutime + stat.cstime) as f64 / procfs::ticks_per_second() as f64;
            Ok(Duration::from(own) + Duration::from_secs_f64(children))
        };
        self.overhead().map(of).sum()
    }
}
