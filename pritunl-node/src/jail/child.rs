//! The child's half of a jail, from `clone` to `execve`.
//!
//! The child is a copy of one thread of a threaded process, so a lock may be held in it for ever.
//! Everything here is therefore a bare system call on constants: nothing allocates or panics.

#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr;

use rustix::fs::{CWD, FileType, Mode, mkdir, mknodat, symlink};
use rustix::io::{Errno, read, retry_on_intr, write};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive, unmount};
use rustix::process::{Gid, Uid, chdir, pivot_root, setsid, umask};
use rustix::thread::{self, UnshareFlags};
use seccompiler::sock_filter;

use super::rootfs::STAGED_ROOT;
use crate::host::fork::reset_signals;
use crate::host::machines::Berth;
use crate::host::process::Process;

/// The numbers that the child's descriptors get. The program inherits those up to the listener.
const GATE: RawFd = 4;
const COMPLAINTS: RawFd = 5;
const FIRST_CGROUP: RawFd = 6;

const DEVICES: [(&CStr, &CStr); 6] = [
    (c"/dev/null", c"dev/null"),
    (c"/dev/zero", c"dev/zero"),
    (c"/dev/full", c"dev/full"),
    (c"/dev/random", c"dev/random"),
    (c"/dev/urandom", c"dev/urandom"),
    (c"/dev/tty", c"dev/tty"),
];

const DEVICE_LINKS: [(&CStr, &CStr); 5] = [
    (c"/proc/self/fd", c"dev/fd"),
    (c"/proc/self/fd/0", c"dev/stdin"),
    (c"/proc/self/fd/1", c"dev/stdout"),
    (c"/proc/self/fd/2", c"dev/stderr"),
    (c"pts/ptmx", c"dev/ptmx"),
];

pub(super) struct Descriptors<'a> {
    pub(super) null: BorrowedFd<'a>,
    pub(super) console: BorrowedFd<'a>,
    pub(super) listener: BorrowedFd<'a>,
    /// The child waits for one byte here, and gives up if the pipe closes.
    pub(super) gate: BorrowedFd<'a>,
    /// On failure the child writes an errno here, and then what it was doing.
    pub(super) complaints: BorrowedFd<'a>,
    pub(super) cgroups: &'a [File],
}

type Failure = (&'static str, Errno);

trait Step<T> {
    fn step(self, action: &'static str) -> Result<T, Failure>;
}

impl<T> Step<T> for Result<T, Errno> {
    fn step(self, action: &'static str) -> Result<T, Failure> {
        self.map_err(|errno| (action, errno))
    }
}

fn checked(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)),
        result => Ok(result),
    }
}

/// Clones the first process. It shares this thread's mounts until it passes the gate.
pub(super) fn spawn(
    berth: &Berth,
    descriptors: &Descriptors<'_>,
    command: &[CString],
    filter: &[sock_filter],
) -> io::Result<Process> {
    let Descriptors { null, console, listener, gate, complaints, cgroups } = *descriptors;
    let in_order = [null, console, console, listener, gate, complaints].into_iter();
    let in_order = in_order.chain(cgroups.iter().map(AsFd::as_fd));
    let mut numbers: Vec<_> = in_order.map(|it| it.as_raw_fd()).collect();
    let arguments: Vec<_> = command.iter().map(|it| it.as_ptr()).chain([ptr::null()]).collect();
    let flags = libc::CLONE_NEWUSER
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWNET
        | libc::CLONE_NEWUTS
        | libc::CLONE_NEWIPC;
    // SAFETY: the child makes only system calls, and leaves by `execve` or `_exit`.
    match unsafe { berth.fork(flags) }? {
        Some(process) => Ok(process),
        None => {
            if let Ok(end) = renumber(&mut numbers) {
                let Err((action, errno)) = become_program(end, &arguments, filter);
                let _ = write(descriptor(COMPLAINTS), &errno.raw_os_error().to_ne_bytes());
                let _ = write(descriptor(COMPLAINTS), action.as_bytes());
            }
            // SAFETY: `_exit` runs no handler of the parent's.
            unsafe { libc::_exit(1) }
        }
    }
}

fn descriptor(number: RawFd) -> BorrowedFd<'static> {
    // SAFETY: `renumber` opened each number that is asked for, and only `execve` closes them.
    unsafe { BorrowedFd::borrow_raw(number) }
}

/// Gives the descriptors the numbers from 0 on and closes all others. Returns the first free one.
fn renumber(numbers: &mut [RawFd]) -> Result<RawFd, Errno> {
    let end = RawFd::try_from(numbers.len()).map_err(|_| Errno::MFILE)?;
    // SAFETY: this is the child's own copy of the table, and no owner of a descriptor runs again.
    unsafe {
        for number in numbers.iter_mut() {
            *number = libc::fcntl(*number, libc::F_DUPFD, end);
        }
        for (target, number) in (0..).zip(numbers) {
            checked(libc::dup3(*number, target, if target < GATE { 0 } else { libc::O_CLOEXEC }))?;
        }
        checked(libc::syscall(libc::SYS_close_range, end, u32::MAX, 0))?;
    }
    Ok(end)
}

fn become_program(
    end: RawFd,
    arguments: &[*const c_char],
    filter: &[sock_filter],
) -> Result<Infallible, Failure> {
    reset_signals();
    setsid().step("start a session")?;
    if retry_on_intr(|| read(descriptor(GATE), &mut [0])) != Ok(1) {
        return Err(("wait for the host", Errno::PIPE));
    }
    for cgroup in FIRST_CGROUP..end {
        write(descriptor(cgroup), b"0").step("join the cgroups")?;
    }
    // SAFETY: only unsharing the descriptor table can be unsound, and that flag is not given.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWCGROUP) }
        .step("create the mount namespace")?;
    become_root()?;

    // The mounts just inherited are locked, and a locked mount cannot be the root.
    mount_bind_recursive(STAGED_ROOT, STAGED_ROOT).step("bind the root")?;
    chdir(STAGED_ROOT).step("enter the root")?;
    mount_kernel_filesystems()?;
    populate_dev().step("populate /dev")?;
    pivot_root(c".", c".").step("switch to the root")?;
    unmount(c".", UnmountFlags::DETACH).step("detach the host's root")?;
    chdir(c"/").step("enter the root")?;

    umask(Mode::from(0o022));
    confine(filter).step("install the seccomp filter")?;
    // SAFETY: both lists end in null, and the strings that they point to are still alive.
    let result =
        unsafe { libc::execve(*arguments.as_ptr(), arguments.as_ptr(), [ptr::null()].as_ptr()) };
    Err(("run the first program", checked(result).err().unwrap_or(Errno::NOEXEC)))
}

fn become_root() -> Result<(), Failure> {
    // With a single mapped id the kernel forbids this, and the groups grant nothing new.
    match thread::set_thread_groups(&[]) {
        Err(Errno::PERM) => {}
        result => result.step("drop the host's groups")?,
    }
    thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT).step("change group")?;
    thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT).step("change user")
}

/// The guest may have replaced a mount point with a link, but this process already has no more
/// power than the guest, and its mounts are its own.
fn mount_kernel_filesystems() -> Result<(), Failure> {
    let plain = MountFlags::NOSUID | MountFlags::NODEV;
    umask(Mode::empty());
    mount(c"proc", c"proc", c"proc", plain | MountFlags::NOEXEC, None).step("mount /proc")?;
    // The kernel refuses this where part of the host's /sys is hidden. Little needs it.
    let _ =
        mount(c"sysfs", c"sys", c"sysfs", plain | MountFlags::NOEXEC | MountFlags::RDONLY, None);
    mount(c"tmpfs", c"run", c"tmpfs", plain, c"mode=755").step("mount /run")?;
    mkdir(c"run/lock", Mode::from(0o1777)).step("create /run/lock")?;
    mount(c"tmpfs", c"dev", c"tmpfs", MountFlags::NOSUID, c"mode=755").step("mount /dev")
}

fn populate_dev() -> Result<(), Errno> {
    for (device, target) in DEVICES {
        mknodat(CWD, target, FileType::RegularFile, Mode::from(0o666), 0)?;
        mount_bind(device, target)?;
    }
    for (target, link) in DEVICE_LINKS {
        symlink(target, link)?;
    }
    mkdir(c"dev/pts", Mode::from(0o755))?;
    let options = c"newinstance,ptmxmode=0666,mode=0620,max=256";
    mount(c"devpts", c"dev/pts", c"devpts", MountFlags::NOSUID | MountFlags::NOEXEC, options)?;
    mkdir(c"dev/shm", Mode::from(0o1777))?;
    mount(c"tmpfs", c"dev/shm", c"tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")
}

/// Unlike `seccompiler::apply_filter`, this leaves `no_new_privs` off, so `su` works in the guest.
fn confine(filter: &[sock_filter]) -> Result<i64, Errno> {
    let len = u16::try_from(filter.len()).map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: `program` describes a live slice of instructions with the kernel's layout, which the
    // kernel copies and does not change.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &raw const program)
    })
}
