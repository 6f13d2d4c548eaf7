//! Runs virtiofsd for one host path of one machine.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, mount_change, mount_remount, move_mount,
};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use crate::error::Doing;
use crate::host::machines::Berth;
use crate::host::process::{Identity, Process};
use crate::host::shares::SharedPath;
use crate::{NodeError, files};

const PLACES: [&str; 4] = [
    "/usr/libexec/virtiofsd",
    "/usr/lib/qemu/virtiofsd",
    "/usr/lib/virtiofsd",
    "/usr/bin/virtiofsd",
];
/// Those that its C and Rust versions have in common. It takes `/tmp` for its root, and then
/// gives up most capabilities and installs a seccomp filter of its own.
const OPTIONS: [&str; 3] =
    ["--fd=0", "-o", "source=/tmp,sandbox=chroot,modcaps=-mknod,log_level=err"];
const SOCKET: &str = "share.sock";

pub(crate) fn program() -> Option<&'static str> {
    PLACES.into_iter().find(|path| Path::new(path).is_file())
}

/// It ends by itself once the connection that is returned has closed.
#[allow(unsafe_code)]
pub(super) fn start(
    (path, read_only): (SharedPath, bool),
    berth: &mut Berth,
    console: &OwnedFd,
) -> Result<(Process, UnixStream), NodeError> {
    const ACT: &str = "start virtiofsd";
    let program = program().ok_or(io::ErrorKind::NotFound).doing(ACT)?;
    let listener = OwnedFd::from(berth.folder.listen(SOCKET)?);
    let connection =
        UnixStream::connect(files::socket_path(&berth.folder.open()?, SOCKET)).doing(ACT)?;
    let cgroups: Vec<_> = berth.cgroup_entrances.iter().map(AsRawFd::as_raw_fd).collect();

    let mut command = Command::new(program);
    command.args(OPTIONS).env_clear().current_dir("/");
    command.stdin(listener).stdout(Stdio::null()).stderr(console.try_clone().doing(ACT)?);
    // SAFETY: between fork and exec this makes only system calls, on descriptors that stay open
    // until `spawn` returns. The descriptor table is not among what it unshares.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            for cgroup in &cgroups {
                rustix::io::write(BorrowedFd::borrow_raw(*cgroup), b"0")?;
            }
            rustix::thread::unshare_unsafe(
                UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC,
            )?;
            mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
            let tree = path.detach()?;
            move_mount(tree, c"", CWD, c"/tmp", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
            if read_only {
                let flags =
                    MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
                mount_remount(c"/tmp", flags, c"")?;
            }
            Ok(())
        });
    }
    let process = Process::open(Pid::from_child(&command.spawn().doing(ACT)?)).doing(ACT)?;
    berth.run.helpers.push(Identity::of(process.pid).doing(ACT)?);
    berth.folder.record(&berth.run)?;
    Ok((process, connection))
}
