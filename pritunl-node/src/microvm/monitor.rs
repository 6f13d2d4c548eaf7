//! Describes a machine to its monitor, and starts that.

use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::ptr;

use pritunl_agent::protocol::{DOORBELL_PORT, IMAGE_TAG, VSOCK_PORT};
use pritunl_vmm::monitor::{Config, Disk, Folder, Net, Share, Vsock};
use rustix::io::{FdFlags, fcntl_setfd, write};
use rustix::process::{chdir, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::Shared;
use super::launch::{image_parameters, image_parts};
use super::volumes::Volumes;
use crate::error::Doing;
use crate::host::ext4;
use crate::host::fork::reset_signals;
use crate::host::ids::{IdMap, IdPool};
use crate::host::machines::Berth;
use crate::host::process::{Identity, Process};
use crate::{Machine, NodeError};

/// The console is kept for the last words of a guest that dies. Writing to it is slow.
const COMMAND_LINE: &str = "loglevel=1";

/// A cold boot. The descriptors must stay open until the monitor has started.
pub(super) fn describe(
    shared: &Shared,
    machine: &Machine,
    berth: &Berth,
    (card, agent): (Net, &UnixListener),
    volumes: &Volumes,
) -> Result<Config, NodeError> {
    let mut config = Config::new(&shared.host.kernel.image);
    config.initramfs =
        Some(if volumes.has_xfs { &shared.initramfs_with_xfs } else { &shared.initramfs }.clone());
    config.command_line = COMMAND_LINE.to_owned();
    (config.vcpus, config.memory_mib) = (machine.processors, machine.memory);
    (config.console, config.entropy, config.balloon) = (true, true, true);
    config.disks = [&[Disk::new(berth.folder.disk(), false)], &volumes.disks[..]].concat();
    if let Some(image) = &machine.image {
        config.command_line += &image_parameters(image, config.disks.len());
        config.disks.push(Disk::new(ext4::of_image(image)?, true));
    }
    config.shares =
        volumes.connections.iter().map(|(tag, it)| Share::new(tag, it.as_raw_fd())).collect();
    config.nets = vec![card];
    config.vsock.insert(Vsock::new(agent.as_raw_fd(), VSOCK_PORT)).wait_for_call =
        Some(DOORBELL_PORT);
    let image = Folder::new(IMAGE_TAG, image_parts(&shared.machines.image, machine).collect());
    // In a user namespace the host's files would all seem to be nobody's.
    config.folders.push_mut(image).owned_by_root = shared.machines.pool != IdPool::Host;
    config.user = match berth.ids {
        IdMap::Shifted { first } => Some(first),
        IdMap::Own { .. } => None,
    };
    Ok(config)
}

pub(super) fn start(
    shared: &Shared,
    berth: &mut Berth,
    config: &Config,
    console: OwnedFd,
) -> Result<Process, NodeError> {
    let (process, mut input) =
        spawn(shared, berth, &console, &config.descriptors()).doing("start the monitor")?;
    // It waits for its configuration, and exits if this process dies before sending it.
    let mut configure = || {
        berth.run.guest = Some(Identity::of(process.pid).doing("identify the monitor")?);
        berth.folder.record(&berth.run)?;
        let json = serde_json::to_vec(config).doing("describe the machine")?;
        input.write_all(&json).doing("configure the monitor")
    };
    match configure() {
        Ok(()) => Ok(process),
        Err(error) => {
            process.end();
            Err(error)
        }
    }
}

#[allow(unsafe_code)]
fn spawn(
    shared: &Shared,
    berth: &Berth,
    console: &OwnedFd,
    inherited: &[RawFd],
) -> io::Result<(Process, PipeWriter)> {
    let program = CString::new(shared.monitor.path().as_os_str().as_bytes())?;
    let ((input_end, input), (mut complaints, complaints_end)) = (io::pipe()?, io::pipe()?);
    let become_monitor = || -> io::Result<Infallible> {
        reset_signals();
        setsid()?;
        for cgroup in berth.cgroups_to_enter() {
            write(cgroup, b"0")?;
        }
        dup2_stdin(&input_end).and(dup2_stdout(console)).and(dup2_stderr(console))?;
        chdir(c"/")?;
        // SAFETY: the caller keeps the descriptors open, and both lists end in null.
        unsafe {
            for number in inherited {
                fcntl_setfd(BorrowedFd::borrow_raw(*number), FdFlags::empty())?;
            }
            let arguments = [c"pods-monitor".as_ptr(), ptr::null()];
            libc::execve(program.as_ptr(), arguments.as_ptr(), [ptr::null()].as_ptr());
        }
        Err(io::Error::last_os_error())
    };
    // SAFETY: the child makes only system calls, and leaves by `execve` or `_exit`.
    let Some(process) = (unsafe { berth.fork(0) })? else {
        let Err(error) = become_monitor();
        let _ = write(&complaints_end, &error.raw_os_error().unwrap_or(0).to_ne_bytes());
        // SAFETY: `_exit` runs no handler of the parent's.
        unsafe { libc::_exit(1) }
    };
    drop(complaints_end);
    let mut errno = [0; 4];
    if complaints.read_exact(&mut errno).is_err() {
        return Ok((process, input));
    }
    process.end();
    Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
}
