//! The duties that only PID 1 has: orphans, and the end of everything.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::Mode;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{
    DumpableBehavior, Pid, Resource, Signal, WaitOptions, getpid, getrlimit, kill_process,
    kill_process_group, set_dumpable_behavior, setrlimit, umask, waitpid,
};
use rustix::system::{RebootCommand, reboot};

use crate::Exit;
use crate::guest::process::{all_processes, group_of};

/// Proof that this process is PID 1, so that "every process" means the guest's.
pub(super) struct Machine(());

impl Machine {
    /// Takes charge of the process.
    pub(super) fn claim() -> io::Result<Self> {
        if !getpid().is_init() {
            return Err(io::Error::other("this process is not PID 1"));
        }
        prepare_process().map(Self)
    }

    /// Takes charge of the listening socket that the process inherited.
    #[allow(unsafe_code)]
    pub(super) fn inherit(&self, listener: RawFd) -> io::Result<OwnedFd> {
        // SAFETY: the call only reads flags, of a descriptor that need not exist.
        if unsafe { libc::fcntl(listener, libc::F_GETFD) } < 0 {
            return Err(io::Error::other(format!("descriptor {listener} is not open")));
        }
        // SAFETY: it is open, and was inherited for this purpose, so nothing else owns it.
        let listener = unsafe { OwnedFd::from_raw_fd(listener) };
        if rustix::net::sockopt::socket_acceptconn(&listener) != Ok(true) {
            return Err(io::Error::other("its descriptor is not a listening socket"));
        }
        fcntl_setfd(&listener, FdFlags::CLOEXEC)?;
        Ok(listener)
    }

    /// Reaps children that have ended, and returns whether any child is left.
    ///
    /// It stops at one that is `owned`: its owner is about to wake and take the status.
    pub(super) fn reap_orphans(&self, owned: impl Fn(Pid) -> bool) -> bool {
        loop {
            match peek_at_ended_child() {
                Ok(Some(pid)) if !owned(pid) => drop(waitpid(Some(pid), WaitOptions::NOHANG)),
                Ok(_) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Sends SIGTERM to every process outside `spared`, groups that have had theirs already.
    pub(super) fn terminate_all(&self, spared: &[Pid]) {
        // Frozen, they cannot start new processes behind the scan.
        self.signal_all(Signal::STOP);
        for pid in all_processes().filter(|pid| !pid.is_init()) {
            if !group_of(pid).is_some_and(|group| spared.contains(&group)) {
                let _ = kill_process(pid, Signal::TERM);
            }
        }
        self.signal_all(Signal::CONT);
    }

    pub(super) fn signal_all(&self, signal: Signal) {
        // That is kill(-1).
        let _ = kill_process_group(Pid::INIT, signal);
    }

    /// Unmounting writes each filesystem out. A global `sync` would flush a sandbox's whole host.
    pub(super) fn unmount_all(&self) {
        for (path, _) in mounts() {
            let is_system = ["/proc", "/sys", "/dev"].iter().any(|it| path.starts_with(it));
            // Unmounting the root would remount it read-only, perhaps for the host too.
            if !is_system && path.parent().is_some() {
                let _ = unmount(path, UnmountFlags::NOFOLLOW);
            }
        }
    }

    /// Returns only if the kernel refuses.
    pub(super) fn end(&self, exit: Exit) {
        let _ = reboot(match exit {
            Exit::PowerOff => RebootCommand::PowerOff,
            Exit::Reboot => RebootCommand::Restart,
        });
    }
}

/// Readies this process to be the agent.
#[allow(unsafe_code)]
pub(super) fn prepare_process() -> io::Result<()> {
    // SAFETY: with this flag the call closes nothing; it only keeps descriptors from children.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };

    // Blocks open their scripts through /proc/PID/fd.
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    umask(Mode::from_raw_mode(0o022));
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.current.max(files.maximum.min(Some(65_536)));
    let _ = setrlimit(Resource::Nofile, files);
    #[cfg(target_env = "gnu")]
    // SAFETY: it sets a tunable of the allocator. A fixed one returns large buffers to the
    // kernel, where the adaptive default would keep them for good.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
    Ok(())
}

/// Each mount's place and type, the newest first.
pub(in crate::guest) fn mounts() -> Vec<(PathBuf, String)> {
    mounts_in(&fs::read("/proc/self/mounts").unwrap_or_default())
}

pub(crate) fn mounts_in(table: &[u8]) -> Vec<(PathBuf, String)> {
    let mount = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ').skip(1);
        Some((unescape(fields.next()?), String::from_utf8_lossy(fields.next()?).into_owned()))
    };
    table.rsplit(|&byte| byte == b'\n').filter_map(mount).collect()
}

/// A child that has ended, left unreaped. It fails when there are no children.
#[allow(unsafe_code)]
fn peek_at_ended_child() -> io::Result<Option<Pid>> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: `info` is valid for writes.
    if unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), flags) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: `info` is all zeros or a child's record, and either has this field.
    Ok(Pid::from_raw(unsafe { info.assume_init().si_pid() }))
}

/// The mount table writes a space as `\040`.
pub(crate) fn unescape(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let Some((&byte, rest)) = field.split_first() {
        let octal = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok();
        let escaped = rest.get(..3).filter(|_| byte == b'\\').and_then(octal);
        path.push(escaped.unwrap_or(byte));
        field = &rest[if escaped.is_some() { 3 } else { 0 }..];
    }
    OsString::from_vec(path).into()
}
