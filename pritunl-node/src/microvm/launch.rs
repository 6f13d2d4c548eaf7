//! Starts a machine's monitor.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};

use pritunl_agent::protocol::{DOORBELL_PORT, IMAGE_LAYERS, IMAGE_TAG, VSOCK_PORT};
use pritunl_net::Tap;
use pritunl_vmm::Exit;
use pritunl_vmm::monitor::{self, Config, Disk, Folder, Net, Vsock};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;

use super::Shared;
use crate::error::Doing;
use crate::host::ext4;
use crate::host::folder::AGENT_SOCKET;
use crate::host::guest::{ProcessGuest, console};
use crate::host::ids::{IdMap, IdPool};
use crate::host::image::HostImage;
use crate::host::machines::Berth;
use crate::host::process::{Identity, Process};
use crate::{End, Machine, NodeError};

const DEFAULT_DISK_GIB: u32 = 10;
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
    let limits = Machine::new(machine.id, processors, machine.memory.saturating_add(OVERHEAD_MIB));
    shared.machines.boot(&limits, |berth| {
        ext4::ensure(&berth.folder.disk(), machine.disk_size.unwrap_or(DEFAULT_DISK_GIB))?;
        let (console, console_end) = console()?;
        let monitor = start_monitor(shared, machine, berth, tap, console_end)?;
        let guest = ProcessGuest::new(berth.folder.clone(), monitor, meaning);
        Ok(ProcessGuest { console: Some(console), ..guest })
    })
}

/// The generated root, and under it what it borrows from the host.
fn image(shared: &Shared) -> Folder {
    let [generated, borrowed] = IMAGE_LAYERS.map(Path::new);
    let hosts =
        HostImage::borrowed_folders(true).map(|it| (borrowed.join(it), Path::new("/").join(it)));
    let parts = hosts.chain([(generated.to_owned(), shared.machines.image.base())]);
    let mut folder = Folder::new(IMAGE_TAG, parts.collect());
    // In a user namespace the host's files would all seem to be nobody's.
    folder.owned_by_root = shared.machines.pool != IdPool::Host;
    folder
}

fn start_monitor(
    shared: &Shared,
    machine: &Machine,
    berth: &mut Berth,
    tap: Tap,
    console: OwnedFd,
) -> Result<Process, NodeError> {
    let agent = berth.folder.listen(AGENT_SOCKET)?;
    let inherited = [tap.descriptor.as_raw_fd(), agent.as_raw_fd()];
    let [tap_fd, agent_fd] = inherited;

    let mut config = Config::new(&shared.host.kernel.image);
    config.initramfs = Some(shared.initramfs.clone());
    config.command_line = COMMAND_LINE.to_owned();
    (config.vcpus, config.memory_mib) = (machine.processors, machine.memory);
    (config.console, config.entropy, config.balloon) = (true, true, true);
    config.disks = vec![Disk::new(berth.folder.disk(), false)];
    config.nets = vec![Net::new(tap_fd, tap.mac, tap.mtu.try_into().unwrap_or(u16::MAX))];
    config.vsock.insert(Vsock::new(agent_fd, VSOCK_PORT)).wait_for_call = Some(DOORBELL_PORT);
    config.folders = vec![image(shared)];
    config.user = match berth.ids {
        IdMap::Shifted { first } => Some(first),
        IdMap::Own { .. } => None,
    };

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
    inherited: [RawFd; 2],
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
            Ok(inherited.into_iter().try_for_each(keep)?)
        });
    }
    let mut child = command.spawn()?;
    let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((Process::open(Pid::from_child(&child))?, input))
}
