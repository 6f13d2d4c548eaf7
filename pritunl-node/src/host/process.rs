//! Processes that outlive the daemon, and finding them again.

use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Names one process for good: process ids are reused, but not with the same start and boot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pid: i32,
    started: u64,
    boot: String,
}

impl Identity {
    pub(crate) fn of(pid: Pid) -> io::Result<Self> {
        let pid = pid.as_raw_nonzero().get();
        let started = *stat(pid)?.get(22).ok_or(io::ErrorKind::InvalidData)?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned();
        Ok(Self { pid, started, boot })
    }

    /// The process, if it is still running.
    pub(crate) fn find(&self) -> Option<Process> {
        let process = Process::open(Pid::from_raw(self.pid.max(0))?).ok()?;
        (Self::of(process.pid).ok()? == *self && !process.has_ended()).then_some(process)
    }
}

/// A handle that keeps meaning the same process.
#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) pid: Pid,
    handle: OwnedFd,
}

impl Process {
    pub(crate) fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self { pid, handle: pidfd_open(pid, PidfdFlags::empty())? })
    }

    pub(crate) fn proc_path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.pid.as_raw_nonzero())
    }

    fn has_ended(&self) -> bool {
        self.wait(Some(Duration::ZERO))
    }

    /// Blocks, and returns whether the process ended in time.
    pub(crate) fn wait(&self, limit: Option<Duration>) -> bool {
        let limit = limit.and_then(|it| it.try_into().ok());
        let ready = || poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], limit.as_ref());
        retry_on_intr(ready).is_ok_and(|ready| ready > 0)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.handle, signal);
    }

    /// Waits for the process to end, or returns at once if it cannot be watched.
    #[allow(unsafe_code)]
    pub(crate) async fn ended(&self) {
        // SAFETY: the descriptor is borrowed, so it stays open and the same for as long as this.
        let watched =
            unsafe { AsyncFd::register_with_interest(self.handle.as_fd(), Interest::READABLE) };
        if let Ok(watched) = watched {
            let _ = watched.readable().await;
        }
    }

    /// Kills the process if it runs, and blocks until it is gone. If it was this process's child,
    /// it is reaped and its status returned.
    pub(crate) fn end(&self) -> Option<ExitStatus> {
        self.signal(Signal::KILL);
        self.wait(None);
        let status = waitid(WaitId::PidFd(self.handle.as_fd()), WaitIdOptions::EXITED).ok()??;
        let exited = status.exit_status().map(|code| code << 8);
        exited.or(status.terminating_signal()).map(ExitStatus::from_raw)
    }
}

/// The numbers of `/proc/PID/stat`, at their places in proc(5). What is no number is 0.
pub(super) fn stat(pid: impl std::fmt::Display) -> io::Result<Vec<u64>> {
    fs::read(format!("/proc/{pid}/stat")).map(|stat| numbers_in(&stat))
}

pub(crate) fn numbers_in(stat: &[u8]) -> Vec<u64> {
    // The process names itself, so count from the last parenthesis, which the third field follows.
    let stat = String::from_utf8_lossy(stat);
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    [0; 3].into_iter().chain(fields.map(|it| it.parse().unwrap_or(0))).collect()
}
