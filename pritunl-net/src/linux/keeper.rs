//! The process that keeps a VPC's namespace alive while its owner is down.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, setsid, waitid,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub(super) struct Program {
    pub(super) path: PathBuf,
    pub(super) args: Vec<String>,
}

/// Tells a process from any later one with its pid, within one boot.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pid: i32,
    start_time: u64,
}

impl Identity {
    fn of(pid: Pid) -> io::Result<Self> {
        let pid = pid.as_raw_pid();
        let start_time = start_time(&fs::read(format!("/proc/{pid}/stat"))?);
        Ok(Self { pid, start_time: start_time.ok_or(io::ErrorKind::InvalidData)? })
    }
}

/// Field 22 of a process's `stat`. Field 2 is the name, which may hold anything.
pub(crate) fn start_time(stat: &[u8]) -> Option<u64> {
    String::from_utf8_lossy(stat).rsplit(')').next()?.split_whitespace().nth(19)?.parse().ok()
}

pub(super) struct Keeper {
    pub(super) identity: Identity,
    pidfd: OwnedFd,
}

impl Keeper {
    /// Starts the program in the calling thread's namespace.
    #[allow(unsafe_code)]
    pub(super) fn start(program: &Program) -> io::Result<Self> {
        let mut command = Command::new(&program.path);
        command.args(&program.args).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: between fork and exec this makes two system calls, and neither allocates nor locks.
        // close_range takes no pointers, and only marks descriptors to be closed by exec.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                match libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                }
            });
        }
        let mut child = command.spawn()?;
        Self::open(Pid::from_child(&child)).inspect_err(|_| {
            let _ = child.kill();
            let _ = child.wait();
        })
    }

    /// Finds a keeper of an earlier run, if it is still there.
    pub(super) fn find(identity: Identity) -> io::Result<Option<Self>> {
        let Some(pid) = Pid::from_raw(identity.pid.max(0)) else { return Ok(None) };
        match Self::open(pid) {
            Ok(keeper) => Ok(Some(keeper).filter(|keeper| keeper.identity == identity)),
            // EINVAL: the number now belongs to a thread.
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ESRCH | libc::ENOENT | libc::EINVAL)
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self { pidfd: pidfd_open(pid, PidfdFlags::empty())?, identity: Identity::of(pid)? })
    }

    pub(super) fn namespace(&self) -> io::Result<OwnedFd> {
        let namespace = File::open(format!("/proc/{}/ns/net", self.identity.pid))?;
        // If it still runs, the pid was its own when the file was opened.
        if self.has_ended(Some(&Timespec::default()))? {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(namespace.into())
    }

    fn has_ended(&self, patience: Option<&Timespec>) -> io::Result<bool> {
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], patience))? > 0)
    }

    pub(super) fn end(&self) -> io::Result<()> {
        match pidfd_send_signal(&self.pidfd, Signal::KILL) {
            Ok(()) | Err(Errno::SRCH) => self.has_ended(None)?,
            Err(error) => return Err(error.into()),
        };
        match retry_on_intr(|| waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED)) {
            // An adopted keeper is somebody else's child.
            Ok(_) | Err(Errno::CHILD) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
