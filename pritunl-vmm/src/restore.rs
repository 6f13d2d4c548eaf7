//! Brings a saved guest back.

use std::fmt;
use std::io::Write;

use kvm_ioctls::{Kvm, VmFd};

use crate::arch::{self, Processor};
use crate::equipment::Equipment;
use crate::error::During;
use crate::snapshot::State;
use crate::{Device, Snapshot, SnapshotFault, Vm, VmError, kvm};

/// A saved guest that has not been brought back yet. Made by [`Vm::restore`].
#[must_use]
pub struct RestoreBuilder {
    snapshot: Snapshot,
    pub(crate) equipment: Equipment,
}

impl RestoreBuilder {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, equipment: Equipment::default() }
    }

    /// As [`VmBuilder::console`](crate::VmBuilder::console), if the guest had one.
    pub fn console(mut self, writer: impl Write + Send + 'static) -> Self {
        self.equipment.console = Some(Box::new(writer));
        self
    }

    /// Stands in for the guest's next device, and must be of its kind. A disk must hold what the
    /// guest's did when it was saved.
    pub fn device(mut self, device: impl Into<Device>) -> Self {
        self.equipment.devices.push(device.into());
        self
    }

    /// Lets the guest go on from where it was saved.
    ///
    /// # Errors
    /// [`VmError::Snapshot`] if the devices or the processor are not the guest's, or another if the
    /// host cannot run it.
    pub fn start(self) -> Result<Vm, VmError> {
        self.assemble(kvm::open()?).inspect(Vm::launch)
    }

    pub(crate) fn assemble(mut self, kvm: Kvm) -> Result<Vm, VmError> {
        let State { processor, vcpus, chips, uart, devices, .. } = self.snapshot.state();
        self.equipment.check(vcpus.len() as u64)?;
        Processor::of(&kvm)?.stands_in_for(processor)?;
        let Equipment { console, devices: offered } = &mut self.equipment;
        if (console.is_some(), offered.len()) != (uart.is_some(), devices.len()) {
            let console = if uart.is_some() { "a" } else { "no" };
            let had = format!("{console} console and {} devices", devices.len());
            return Err(SnapshotFault::Devices(had).into());
        }
        for (place, (device, saved)) in (1..).zip(offered.iter_mut().zip(devices)) {
            device.take_over(saved, place)?;
        }

        let make_vcpus = |vm: &VmFd, processor: &Processor| {
            let made = processor.create_vcpus(vm, vcpus.len())?;
            vcpus.iter().zip(&made).try_for_each(|(state, vcpu)| state.apply(vm, vcpu))?;
            chips.apply(vm).during("restore the interrupt controllers")?;
            arch::announce_generation(vm).map(|()| made)
        };
        let (host, memory) = ((&kvm, processor.clone()), self.snapshot.map()?);
        let vm = self.equipment.assemble(host, memory, uart.as_ref(), make_vcpus)?;
        vm.hold_devices(devices);
        Ok(vm)
    }
}

impl fmt::Debug for RestoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestoreBuilder")
            .field("snapshot", &self.snapshot)
            .field("devices", &self.equipment.devices.len())
            .finish_non_exhaustive()
    }
}
