//! Starts a machine: as a clone if it can be one, and otherwise cold.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use pritunl_agent::protocol::{IMAGE_DEVICE, IMAGE_LAYERS, SYSTEMD};
use pritunl_net::Tap;
use pritunl_vmm::Exit;
use pritunl_vmm::monitor::{Net, exit_of};

use super::template::Template;
use super::templates::Mould;
use super::volumes::Volumes;
use super::{Shared, monitor};
use crate::host::ext4;
use crate::host::folder::AGENT_SOCKET;
use crate::host::guest::{ProcessGuest, console};
use crate::host::image::HostImage;
use crate::host::machines::Berth;
use crate::{End, Machine, NodeError, RootImage};

pub(crate) const DEFAULT_DISK_GIB: u32 = 10;
/// What the monitor may use beyond the guest's own memory, its page cache included.
const OVERHEAD_MIB: u32 = 192;

pub(super) fn meaning(status: ExitStatus) -> End {
    match status.code().and_then(exit_of) {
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
    let mtu = tap.mtu.try_into().unwrap_or(u16::MAX);
    let card = Net::new(Some(tap.descriptor.as_raw_fd()), tap.mac, mtu);
    with_berth(shared, machine, |berth| {
        // A template has its own root mounted, so it cannot be given one that has been used.
        let may_be_clone = !shared.host.cold_starts && !berth.folder.disk().exists();
        let mould = if may_be_clone { Mould::of(machine, mtu)? } else { None };
        let clone = mould.and_then(|mould| {
            let make = || Template::make(shared, machine, mtu);
            shared
                .templates
                .clone_with(&mould, make, |it| it.start(shared, machine, berth, card.clone()))
        });
        clone.map_or_else(|| boot(shared, machine, berth, card), Ok)
    })
}

pub(super) fn with_berth<T>(
    shared: &Shared,
    machine: &Machine,
    start: impl FnOnce(&mut Berth) -> Result<T, NodeError>,
) -> Result<T, NodeError> {
    // The devices' threads get a processor beside the guest's.
    let processors = machine.processors.saturating_add(1);
    let memory = machine.memory.saturating_add(OVERHEAD_MIB);
    shared.machines.boot(&Machine { processors, memory, ..machine.clone() }, start)
}

pub(super) fn format_root(machine: &Machine, berth: &Berth) -> Result<(), NodeError> {
    ext4::ensure(&berth.folder.disk(), machine.disk_size.unwrap_or(DEFAULT_DISK_GIB))
}

fn boot(
    shared: &Shared,
    machine: &Machine,
    berth: &mut Berth,
    card: Net,
) -> Result<ProcessGuest, NodeError> {
    format_root(machine, berth)?;
    let (listener, (console, console_end)) = (berth.folder.listen(AGENT_SOCKET)?, console()?);
    let mut volumes = Volumes::default();
    let monitor = volumes
        .attach(machine, berth, &console_end)
        .and_then(|()| monitor::describe(shared, machine, berth, (card, &listener), &volumes))
        .and_then(|config| monitor::start(shared, berth, &config, console_end))
        .inspect_err(|_| volumes.servers.iter().for_each(|server| _ = server.end()))?;
    let guest = ProcessGuest::new(berth.folder.clone(), monitor, meaning);
    Ok(ProcessGuest { console: Some(console), helpers: volumes.servers, ..guest })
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
