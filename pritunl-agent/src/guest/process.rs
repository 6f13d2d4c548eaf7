//! Starting, watching and signalling processes.

use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::poll::is_readable;
use super::signals;

/// A process that we started. Its descriptor becomes readable when it ends.
#[derive(Debug)]
pub(super) struct Child {
    process: std::process::Child,
    pidfd: OwnedFd,
}

impl Child {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        #[allow(unsafe_code)]
        // SAFETY: the hook only makes system calls; it takes no lock and does not allocate.
        unsafe {
            command.pre_exec(|| {
                signals::reset_all();
                volunteer_for_oom_killer();
                Ok(())
            });
        }
        let mut process = command.spawn()?;
        match pidfd_open(Pid::from_child(&process), PidfdFlags::empty()) {
            Ok(pidfd) => Ok(Self { process, pidfd }),
            Err(error) => {
                let _ = process.kill();
                let _ = process.wait();
                Err(error.into())
            }
        }
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub(super) fn try_wait(&mut self) -> Option<ExitStatus> {
        // If someone else took the status, the process is gone all the same.
        self.process.try_wait().unwrap_or(Some(ExitStatus::from_raw(libc::SIGKILL)))
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

/// When memory runs out, the kernel should pick anything but init.
fn volunteer_for_oom_killer() {
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty()) {
        let _ = rustix::io::write(file, b"500");
    }
}

pub(super) fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(signals::name)) {
        (Some(code), _) => format!("exit status {code}"),
        (None, Some(name)) => format!("killed by SIG{name}"),
        (None, None) => format!("killed by signal {}", status.signal().unwrap_or_default()),
    }
}

/// Signals a group, waking any stopped member so that it can act on the signal.
pub(super) fn signal_group(group: Pid, signal: Signal) {
    let _ = kill_process_group(group, signal);
    let _ = kill_process_group(group, Signal::CONT);
}

pub(super) fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

/// A process's group, which kernel threads and processes from outside the namespace lack.
pub(super) fn group_of(pid: Pid) -> Option<Pid> {
    group_in(&fs::read(format!("/proc/{pid}/stat")).ok()?)
}

pub(crate) fn group_in(stat: &[u8]) -> Option<Pid> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    parse_pid(str::from_utf8(after_name).ok()?.split_whitespace().nth(2)?)
}

/// `/proc` gives -1 for the group of a process that is being reaped.
pub(super) fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|it| *it > 0).and_then(Pid::from_raw)
}

/// A descriptor that becomes readable when one living member of the group ends.
pub(super) fn living_member(group: Pid) -> Option<OwnedFd> {
    rustix::process::test_kill_process_group(group).ok()?;
    all_processes()
        .filter(|&pid| group_of(pid) == Some(group))
        .filter_map(|pid| pidfd_open(pid, PidfdFlags::empty()).ok())
        .find(|pidfd| !is_readable(pidfd.as_fd()))
}

#[test]
fn a_process_that_is_being_reaped_has_no_group() {
    assert_eq!(group_in(b"7 (a) 1 2) S 1 9 9 0"), Pid::from_raw(9));
    assert_eq!(group_in(b"7 (sleep) X 0 -1 -1 0"), None);
}
