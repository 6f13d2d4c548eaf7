//! The machine that is measured on.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use procfs::{CpuInfo, Current, LoadAverage, Meminfo};
use tempfile::TempDir;
use tokio::process::Command;

/// One line to quote beside the figures.
pub(crate) fn describe() -> Result<String> {
    let processors = CpuInfo::current()?;
    Ok(format!(
        "{}, {} cores, {} GiB, Linux {}, {}, load average {:.2} at the start",
        processors.model_name(0).unwrap_or(std::env::consts::ARCH),
        std::thread::available_parallelism()?,
        Meminfo::current()?.mem_total.div_ceil(1 << 30),
        std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        if is_root() { "as root" } else { "without root" },
        LoadAverage::current()?.one,
    ))
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A temporary folder in which `fsync` costs what it would cost a user.
pub(crate) fn folder_on_disk(parent: &Path) -> Result<TempDir> {
    let failure = || format!("cannot make a folder in {}", parent.display());
    ensure!(
        statfs(parent).with_context(failure)?.filesystem_type() != TMPFS_MAGIC,
        "{} is in memory, where durable writes are free; give --state a folder on a disk",
        parent.display()
    );
    TempDir::with_prefix_in("pods-bench-", parent).with_context(failure)
}

/// Runs a program to its end, and returns what it printed.
pub(crate) async fn output_of(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().await;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} ended with {}: {}",
        output.status,
        complaint.trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}
