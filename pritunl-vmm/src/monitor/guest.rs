//! Turns a configuration into a guest's description, opening every file that it names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};

use kvm_ioctls::Kvm;

use super::unplugged::Unplugged;
use super::{Config, Disk, MonitorError, root};
use crate::equipment::Equipment;
use crate::error::During;
use crate::{
    Balloon, Block, Entropy, Initramfs, Kernel, Net, RateLimit, ReadOnlyFolder, RestoreBuilder,
    SharedFolder, Snapshot, Vm, VmBuilder, VmError, Vsock,
};

/// The inherited descriptors, by their numbers.
pub(super) struct Inherited(pub(super) BTreeMap<RawFd, OwnedFd>);

impl Inherited {
    pub(super) fn take<T: From<OwnedFd>>(&mut self, number: RawFd) -> Result<T, MonitorError> {
        self.0.remove(&number).map(T::from).ok_or(MonitorError::Descriptor(number))
    }
}

pub(super) enum Guest {
    Cold(Box<VmBuilder>),
    Saved(RestoreBuilder),
}

impl Guest {
    pub(super) fn describe(
        config: &Config,
        inherited: &mut Inherited,
    ) -> Result<Self, MonitorError> {
        let mut guest = Self::origin(config, inherited)?;
        let Equipment { console, devices } = guest.equipment();
        if config.console {
            // Not `Stdout` itself: a write stuck under its lock would hold up the process's exit.
            let stdout = io::stdout().as_fd().try_clone_to_owned();
            *console = Some(Box::new(File::from(stdout.during("open the console")?)));
        }
        for disk in &config.disks {
            devices.push(open_disk(disk)?.into());
        }
        for net in &config.nets {
            let card = match net.tap_fd {
                Some(tap) => Net::tap(inherited.take(tap)?, net.mac),
                None => Net::new(Unplugged::new().during("make a network card")?, net.mac),
            };
            devices.push(card.mtu(net.mtu).into());
        }
        if let Some(vsock) = &config.vsock {
            let device = Vsock::new().forward(inherited.take(vsock.listener_fd)?, vsock.guest_port);
            devices.push(vsock.wait_for_call.into_iter().fold(device, Vsock::wait_for_call).into());
        }
        for share in &config.shares {
            devices.push(SharedFolder::new(&share.tag, inherited.take(share.socket_fd)?).into());
        }
        devices.extend(config.entropy.then(|| Entropy::new().into()));
        devices.extend(config.balloon.then(|| Balloon::new().into()));
        Ok(guest.check().map(|()| guest)?)
    }

    fn origin(config: &Config, inherited: &mut Inherited) -> Result<Self, MonitorError> {
        let Config { kernel, initramfs, command_line, .. } = config;
        if let Some(restore) = &config.restore {
            if !kernel.as_os_str().is_empty() || initramfs.is_some() || !command_line.is_empty() {
                let why = "a guest that is restored takes no kernel, initramfs or command line";
                return Err(MonitorError::Config(io::Error::other(why)));
            }
            let open = if restore.trusted { Snapshot::trusting } else { Snapshot::try_from };
            return Ok(Self::Saved(Vm::restore(&open(inherited.take(restore.snapshot_fd)?)?)));
        }
        let mut guest = Vm::builder(Kernel::open(kernel)?)
            .command_line(command_line)
            .vcpus(config.vcpus)
            .memory_mib(config.memory_mib);
        if let Some(path) = initramfs {
            guest = guest.initramfs(Initramfs::open(path)?);
        }
        Ok(Self::Cold(guest.into()))
    }

    fn equipment(&mut self) -> &mut Equipment {
        match self {
            Self::Cold(builder) => &mut builder.equipment,
            Self::Saved(builder) => &mut builder.equipment,
        }
    }

    fn check(&self) -> Result<(), VmError> {
        if let Self::Cold(builder) = self { builder.check() } else { Ok(()) }
    }

    /// These are opened inside the monitor's own root, so that no descriptor leads out of it.
    pub(super) fn add_folders(&mut self, config: &Config) -> Result<(), VmError> {
        for (index, folder) in config.folders.iter().enumerate() {
            let device = ReadOnlyFolder::open(&folder.tag, root::place_of(index))?;
            let device = if folder.owned_by_root { device.owned_by_root() } else { device };
            self.equipment().devices.push(device.into());
        }
        self.check()
    }

    pub(super) fn assemble(self, kvm: Kvm) -> Result<Vm, VmError> {
        match self {
            Self::Cold(builder) => builder.assemble(kvm),
            Self::Saved(builder) => builder.assemble(kvm),
        }
    }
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
