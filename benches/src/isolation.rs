//! Running the benchmark again inside namespaces of its own.
//!
//! The network namespace has only loopback, so nothing can reach another host. The PID and mount
//! namespaces hold only what the benchmark started, and take all of it with them when it ends.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::select_all;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::host;

const INSIDE: &str = "PODS_BENCH_ISOLATED";

pub(crate) fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Repeats this command line in new namespaces, with `programs` added to its environment.
pub(crate) async fn run_inside(programs: &[(&str, &Path)]) -> Result<ExitCode> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;

    let mut command = Command::new("unshare");
    if !host::is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    let mut child = command
        .args(["--net", "--pid", "--mount-proc", "--kill-child", "--"])
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .envs(programs.iter().copied())
        .env(INSIDE, "1")
        .stdin(Stdio::piped())
        // Out of Ctrl-C's reach, so that things are stopped in order.
        .process_group(0)
        .spawn()
        .context("cannot run `unshare`, from util-linux")?;

    // The child cleans up when this closes, which it does however this process ends.
    let lifeline = child.stdin.take();
    tokio::select! {
        _ = child.wait() => {}
        _ = select_all(signals.iter_mut().map(|it| Box::pin(it.recv()))) => drop(lifeline),
    }
    Ok(if child.wait().await?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Checks the isolation from within, and brings loopback up.
pub(crate) async fn prepare() -> Result<()> {
    let links: Vec<_> = procfs::net::dev_status()?.into_keys().collect();
    ensure!(std::process::id() == 1, "not in a PID namespace of its own; unset {INSIDE}");
    ensure!(links == ["lo"], "the network namespace has more than loopback: {links:?}");
    let search = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    host::output_of(Command::new("ip").args(["link", "set", "lo", "up"]).env("PATH", search))
        .await?;
    // What an ordinary user starts from here on has no more power than it would outside.
    Ok(rustix::thread::clear_ambient_capability_set()?)
}

/// Gives `work` up if the process outside is interrupted or dies.
pub(crate) async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut lifeline = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    tokio::select! {
        result = work => result,
        _ = lifeline.read_u8() => bail!("interrupted"),
    }
}
