//! Turns a configuration into a guest's description, opening every file that it names.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};

use super::{Config, Disk, root};
use crate::error::During;
use crate::{
    Balloon, Block, Entropy, Initramfs, Kernel, Net, RateLimit, ReadOnlyFolder, SharedFolder, Vm,
    VmBuilder, VmError, Vsock,
};

/// The inherited descriptors, in the order in which [`describe`] takes them.
pub(super) fn descriptors(config: &Config) -> Vec<RawFd> {
    let taps = config.nets.iter().map(|net| net.tap_fd);
    let listener = config.vsock.iter().map(|vsock| vsock.listener_fd);
    let servers = config.shares.iter().map(|share| share.socket_fd);
    taps.chain(listener).chain(servers).collect()
}

pub(super) fn describe(config: &Config, inherited: Vec<OwnedFd>) -> Result<VmBuilder, VmError> {
    let mut guest = Vm::builder(Kernel::open(&config.kernel)?)
        .command_line(&config.command_line)
        .vcpus(config.vcpus)
        .memory_mib(config.memory_mib);
    if let Some(path) = &config.initramfs {
        guest = guest.initramfs(Initramfs::open(path)?);
    }
    if config.console {
        // Not `Stdout` itself: a write stuck under its lock would hold up the process's exit.
        let stdout = io::stdout().as_fd().try_clone_to_owned();
        guest = guest.console(File::from(stdout.during("open the console")?));
    }
    for disk in &config.disks {
        guest = guest.device(open_disk(disk)?);
    }

    let mut inherited = inherited.into_iter();
    for (net, tap) in config.nets.iter().zip(&mut inherited) {
        guest = guest.device(Net::tap(tap, net.mac).mtu(net.mtu));
    }
    for (vsock, listener) in config.vsock.iter().zip(&mut inherited) {
        let device = Vsock::new().forward(listener.into(), vsock.guest_port);
        guest = guest.device(vsock.wait_for_call.into_iter().fold(device, Vsock::wait_for_call));
    }
    for (share, server) in config.shares.iter().zip(&mut inherited) {
        guest = guest.device(SharedFolder::new(&share.tag, server.into()));
    }

    if config.entropy {
        guest = guest.device(Entropy::new());
    }
    if config.balloon {
        guest = guest.device(Balloon::new());
    }
    guest.check().map(|()| guest)
}

/// These are opened inside the monitor's own root, so that no descriptor leads out of it.
pub(super) fn add_folders(config: &Config, mut guest: VmBuilder) -> Result<VmBuilder, VmError> {
    for (index, folder) in config.folders.iter().enumerate() {
        let device = ReadOnlyFolder::open(&folder.tag, root::place_of(index))?;
        guest = guest.device(if folder.owned_by_root { device.owned_by_root() } else { device });
    }
    guest.check().map(|()| guest)
}

fn open_disk(disk: &Disk) -> Result<Block, VmError> {
    let block =
        if disk.read_only { Block::open_read_only(&disk.path)? } else { Block::open(&disk.path)? };
    let mut limit = RateLimit::default();
    if let Some(rate) = disk.bytes_per_second {
        limit = limit.bytes_per_second(rate);
    }
    if let Some(rate) = disk.operations_per_second {
        limit = limit.operations_per_second(rate);
    }
    Ok(block.rate_limit(limit))
}
