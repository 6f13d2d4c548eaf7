//! Starts a machine's monitor.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};

use pritunl_agent::protocol::{
    DOORBELL_PORT, IMAGE_DEVICE, IMAGE_LAYERS, IMAGE_TAG, SYSTEMD, VSOCK_PORT,
};
use pritunl_net::Tap;
use pritunl_vmm::Exit;
use pritunl_vmm::monitor::{self, Config, Disk, Folder, Net, Share, Vsock};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;

use super::Shared;
use super::volumes::Volumes;
use crate::error::Doing;
use crate::host::ext4;
use crate::host::folder::AGENT_SOCKET;
use crate::host::guest::{ProcessGuest, console};
use crate::host::ids::{IdMap, IdPool};
use crate::host::image::HostImage;
use crate::host::machines::Berth;
use crate::host::process::{Identity, Process};
use crate::{End, Machine, NodeError, RootImage};

pub(crate) const DEFAULT_DISK_GIB: u32 = 10;
/// What the monitor may use beyond the guest's own memory, its page cache included.
const OVERHEAD_MIB: u32 = 192;
/// The console is kept for the last words of a guest that dies. Writing to it is slow.
const COMMAND_LINE: &str = "loglevel=1";

pub(super) fn meaning(status: ExitStatus) -> End {
    match status.code().and_then(monitor::exit_of) {
        Some(Exit::Reboot) => End::Rebooted,
        Some(Exit::PowerOff | Exit::Shutdown) => End::PoweredOff,
        Some(Exit::Crash(crash)) => End::Died(crash.to_string()),
        _ => End::Died(format!("its monitor ended with {status}")),
    }
}

pub(super) fn launch(
    shared: &Shared,
    machine: &Machine,
    tap: Tap,
) -> Result<ProcessGuest, NodeError> {
    // The devices' threads get a processor beside the guest's.
    let processors = machine.processors.saturating_add(1);
    let memory = machine.memory.saturating_add(OVERHEAD_MIB);
    shared.machines.boot(&Machine { processors, memory, ..machine.clone() }, |berth| {
        ext4::ensure(&berth.folder.disk(), machine.disk_size.unwrap_or(DEFAULT_DISK_GIB))?;
        let (console, console_end) = console()?;
        let mut volumes = Volumes::default();
        let monitor = volumes
            .attach(machine, berth, &console_end)
            .and_then(|()| start_monitor(shared, machine, berth, (tap, console_end), &volumes))
            .inspect_err(|_| volumes.servers.iter().for_each(|server| _ = server.end()))?;
        let guest = ProcessGuest::new(berth.folder.clone(), monitor, meaning);
        Ok(ProcessGuest { console: Some(console), helpers: volumes.servers, ..guest })
    })
}

/// The generated root, and under it what it borrows from the host; or another image's underlay.
pub(crate) fn image_parts(
    host: &HostImage,
    machine: &Machine,
) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let [generated, borrowed] = IMAGE_LAYERS.map(Path::new);
    let hosts = HostImage::borrowed_folders(true).filter(|_| machine.image.is_none());
    let hosts = hosts.map(move |it| (borrowed.join(it), Path::new("/").join(it)));
    let own = if machine.image.is_some() { host.underlay() } else { host.base() };
    hosts.chain([(generated.to_owned(), own)])
}

/// An image's disk comes last, so that the volumes have the same names with any image.
pub(crate) fn image_parameters(image: &RootImage, disks_before: usize) -> String {
    let letter = ('a'..='z').nth(disks_before).unwrap_or('z');
    let systemd = image.has_systemd.then(|| format!(" {SYSTEMD}=1 systemd.show_status=error"));
    format!(" {IMAGE_DEVICE}=/dev/vd{letter}{}", systemd.unwrap_or_default())
}

fn start_monitor(
    shared: &Shared,
    machine: &Machine,
    berth: &mut Berth,
    (tap, console): (Tap, OwnedFd),
    volumes: &Volumes,
) -> Result<Process, NodeError> {
    let agent = berth.folder.listen(AGENT_SOCKET)?;
    let (tap_fd, agent_fd) = (tap.descriptor.as_raw_fd(), agent.as_raw_fd());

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
    config.nets = vec![Net::new(tap_fd, tap.mac, tap.mtu.try_into().unwrap_or(u16::MAX))];
    config.vsock.insert(Vsock::new(agent_fd, VSOCK_PORT)).wait_for_call = Some(DOORBELL_PORT);
    let image = Folder::new(IMAGE_TAG, image_parts(&shared.machines.image, machine).collect());
    // In a user namespace the host's files would all seem to be nobody's.
    config.folders.push_mut(image).owned_by_root = shared.machines.pool != IdPool::Host;
    config.user = match berth.ids {
        IdMap::Shifted { first } => Some(first),
        IdMap::Own { .. } => None,
    };

    let inherited = config.shares.iter().map(|it| it.socket_fd).chain([tap_fd, agent_fd]).collect();
    let (process, mut input) =
        spawn(shared, console, inherited, &berth.cgroup_entrances).doing("start the monitor")?;
    // It waits for its configuration, and exits if this process dies before sending it.
    let mut configure = || {
        berth.run.guest = Some(Identity::of(process.pid).doing("identify the monitor")?);
        berth.folder.record(&berth.run)?;
        let json = serde_json::to_vec(&config).doing("describe the machine")?;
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
