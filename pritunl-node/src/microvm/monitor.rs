//! Describes a machine to its monitor, and starts that.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};

use pritunl_agent::protocol::{DOORBELL_PORT, IMAGE_TAG, VSOCK_PORT};
use pritunl_vmm::monitor::{Config, Disk, Folder, Net, Share, Vsock};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;

use super::Shared;
use super::launch::{image_parameters, image_parts};
use super::volumes::Volumes;
use crate::error::Doing;
use crate::host::ext4;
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
        spawn(shared, console, config.descriptors(), &berth.cgroup_entrances)
            .doing("start the monitor")?;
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
    console: OwnedFd,
    inherited: Vec<RawFd>,
    cgroups: &[File],
) -> io::Result<(Process, ChildStdin)> {
    let cgroups: Vec<_> = cgroups.iter().map(AsRawFd::as_raw_fd).collect();
    let mut command = Command::new(shared.monitor.path());
    command.arg0("pods-monitor").env_clear().current_dir("/");
    command.stdin(Stdio::piped()).stdout(console.try_clone()?).stderr(console);
    // SAFETY: between fork and exec this makes only system calls, on descriptors that the caller
    // keeps open until `spawn` returns.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            for cgroup in &cgroups {
                rustix::io::write(BorrowedFd::borrow_raw(*cgroup), b"0")?;
            }
            let keep = |number| fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::empty());
            Ok(inherited.iter().copied().try_for_each(keep)?)
        });
    }
    let mut child = command.spawn()?;
    let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((Process::open(Pid::from_child(&child))?, input))
}
