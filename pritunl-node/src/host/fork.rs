//! Forks a process that is in its machine's cgroup from the start.
//!
//! Moving a process into a v2 cgroup waits for a grace period of the whole kernel, which takes as
//! long as the rest of a warm start's work on the host.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr;

use rustix::process::Pid;

use super::machines::Berth;
use super::process::Process;

/// libc's constant is too narrow for it.
const CLONE_INTO_CGROUP: u64 = 1 << 33;

impl Berth {
    /// Gives `None` in the child, which must still write `0` to each of the
    /// [other cgroups](Self::cgroups_to_enter).
    ///
    /// # Safety
    /// A lock may be held for ever in the child. It may make only system calls, and must leave by
    /// `execve` or `_exit`. `namespaces` may have only flags that make namespaces.
    pub(crate) unsafe fn fork(&self, namespaces: libc::c_int) -> io::Result<Option<Process>> {
        let (flags, signal) = (u64::from(namespaces.cast_unsigned()), libc::SIGCHLD as u64);
        // SAFETY: with no stack and no CLONE_VM, each is a fork. Zeros are valid arguments.
        let pid = unsafe {
            match &self.cgroup_folder {
                None => libc::syscall(libc::SYS_clone, flags | signal, 0, 0, 0, 0),
                Some(folder) => {
                    let arguments = libc::clone_args {
                        flags: flags | CLONE_INTO_CGROUP,
                        exit_signal: signal,
                        cgroup: folder.as_raw_fd().cast_unsigned().into(),
                        ..std::mem::zeroed()
                    };
                    libc::syscall(libc::SYS_clone3, &raw const arguments, size_of_val(&arguments))
                }
            }
        };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        i32::try_from(pid).ok().and_then(Pid::from_raw).map(Process::open).transpose()
    }

    pub(crate) fn cgroups_to_enter(&self) -> &[File] {
        if self.cgroup_folder.is_some() { &[] } else { &self.cgroup_entrances }
    }
}

/// For a child: a signal that is ignored or blocked stays so across `execve`.
pub(crate) fn reset_signals() {
    // SAFETY: these calls only change this process's own signal state, from valid arguments. An
    // all-zero `sigset_t` is the empty set.
    unsafe {
        for signal in 1..=64 {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
    }
}
