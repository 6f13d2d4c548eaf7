//! A running monitor, and what its guest reports on the console.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use procfs::process::{MemoryMap, Process};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use super::files::MEMORY_MIB;

const MIB: u64 = 1 << 20;
const SILENCE_LIMIT: Duration = Duration::from_mins(10);

#[derive(Debug)]
pub(super) struct Guest {
    name: String,
    monitor: Child,
    console: Lines<BufReader<ChildStdout>>,
    started: Instant,
}

impl Guest {
    pub(super) fn start(name: &str, mut command: Command) -> Result<Self> {
        command.stdout(Stdio::piped()).kill_on_drop(true);
        let started = Instant::now();
        let mut monitor = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let console = BufReader::new(monitor.stdout.take().context("there is no console")?);
        Ok(Self { name: name.to_owned(), monitor, console: console.lines(), started })
    }

    pub(super) fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Collects the guest's reports, up to the one named `last`.
    pub(super) async fn reports_until(&mut self, last: &str) -> Result<HashMap<String, f64>> {
        let (mut reports, mut noise) = (HashMap::new(), String::new());
        while let Ok(Ok(Some(line))) = timeout(SILENCE_LIMIT, self.console.next_line()).await {
            match line.split_once("@ ").and_then(|(_, report)| report.trim().split_once(' ')) {
                Some((name, _)) if name == last => return Ok(reports),
                Some((name, value)) => drop(reports.insert(name.to_owned(), value.parse()?)),
                None => noise.extend([&line, "\n"]),
            }
        }
        bail!("the guest of {} never reported `{last}`. Its console:\n{noise}", self.name)
    }

    /// The resident MiB without the guest's RAM, which is known by its size.
    pub(super) fn overhead(&self) -> Result<f64> {
        let pid = self.monitor.id().context("the monitor has ended")?;
        let is_ram = |map: &MemoryMap| map.address.1 - map.address.0 == u64::from(MEMORY_MIB) * MIB;
        let maps = Process::new(pid.try_into()?)?.smaps()?;
        let (ram, rest): (Vec<_>, Vec<_>) = maps.into_iter().partition(is_ram);
        ensure!(ram.len() == 1, "{} has {} mappings as large as guest RAM", self.name, ram.len());
        Ok(rest.iter().filter_map(|map| map.extension.map.get("Rss")).sum::<u64>() as f64
            / MIB as f64)
    }

    pub(super) async fn end_by(mut self, signal: Signal) -> Result<()> {
        let pid = self.monitor.id().and_then(|it| Pid::from_raw(it.try_into().ok()?));
        kill_process(pid.context("the monitor has ended")?, signal)?;
        Ok(self.monitor.wait().await.map(drop)?)
    }

    /// Waits until the tap is free again.
    pub(super) async fn stop(mut self) -> Result<()> {
        Ok(self.monitor.kill().await?)
    }
}
