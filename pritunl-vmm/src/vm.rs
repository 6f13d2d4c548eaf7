//! The handle to a running guest.

use std::fmt;
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kvm_ioctls::VmFd;
use vm_memory::{GuestMemoryBackend, GuestMemoryMmap, GuestMemoryRegion};

use crate::arch::{ChipState, Processor, VcpuState};
use crate::console::Console;
use crate::control::Order;
use crate::error::During;
use crate::machine::Machine;
use crate::snapshot::{self, State};
use crate::virtio::{DeviceState, MmioDevice};
use crate::{
    Exit, Kernel, RestoreBuilder, Snapshot, SnapshotFault, THREAD_STACK, VmBuilder, VmError, kick,
    lock,
};

/// A running guest. Share it between threads to wait in one and steer from another.
///
/// Dropping it pulls the plug, and releases every thread, descriptor and mapping.
pub struct Vm {
    threads: Vec<JoinHandle<()>>,
    pub(crate) machine: Arc<Machine>,
    console: Option<Console>,
    /// Held throughout a pause or a resume, so that the two never interleave.
    paused: Mutex<bool>,
    chassis: Chassis,
}

/// KVM's side of a guest.
pub(crate) struct Chassis {
    pub(crate) kvm: VmFd,
    pub(crate) processor: Processor,
    /// Those that a snapshot holds.
    pub(crate) msrs: Vec<u32>,
    /// These two are last, since KVM refers to them.
    pub(crate) memory: GuestMemoryMmap,
    pub(crate) _registers: GuestMemoryMmap,
}

impl Vm {
    /// Describes a guest with one vCPU, 128 MiB, no console and no devices.
    pub fn builder(kernel: Kernel) -> VmBuilder {
        VmBuilder::new(kernel)
    }

    /// Describes a clone of a saved guest. It shares the snapshot's memory with every other
    /// clone, and reads each page when it is first used.
    ///
    /// The guest finds that time has passed, that its vsock streams have been reset, and that
    /// its generation id is new, on which Linux reseeds its random numbers.
    pub fn restore(snapshot: &Snapshot) -> RestoreBuilder {
        RestoreBuilder::new(snapshot.clone())
    }

    /// The vCPUs wait for [`launch`](Self::launch).
    pub(crate) fn new(
        chassis: Chassis,
        machine: Machine,
        console: Option<Console>,
    ) -> Result<Self, VmError> {
        let machine = Arc::new(machine);
        let mut vm = Self { threads: Vec::new(), machine, console, paused: false.into(), chassis };
        for (index, vcpu) in vm.machine.vcpus.iter().enumerate() {
            kick::arm(&lock(vcpu)).during("set a vCPU's signal mask")?;
            let machine = Arc::clone(&vm.machine);
            let thread = thread::Builder::new()
                .name(format!("vcpu{index}"))
                .stack_size(THREAD_STACK)
                .spawn(move || machine.run(index));
            vm.threads.push(thread.during("start a vCPU's thread")?);
        }
        Ok(vm)
    }

    /// The devices take up where the saved ones were, at [`launch`](Self::launch).
    pub(crate) fn hold_devices(&self, saved: &[DeviceState]) {
        *lock(&self.paused) = true;
        self.machine.mmio.0.iter().zip(saved).for_each(|(device, saved)| device.restore(saved));
    }

    pub(crate) fn launch(&self) {
        self.resume();
        self.machine.control.order(Order::Run);
    }

    /// Waits until the guest has ended and its console has been written out. Every call gives the
    /// same answer.
    pub fn wait(&self) -> Exit {
        loop {
            if let Some(exit) = self.wait_timeout(Duration::MAX) {
                return exit;
            }
        }
    }

    /// Like [`wait`](Self::wait), but gives `None` if the guest outlasts `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Exit> {
        let exit = self.machine.control.wait_for_exit(timeout)?;
        if let Some(console) = &self.console {
            console.finish();
        }
        Some(exit)
    }

    /// Returns once no vCPU runs and no device touches guest memory.
    ///
    /// The guest's clock keeps time meanwhile. Pausing a paused guest does nothing.
    pub fn pause(&self) {
        self.set_paused(&mut lock(&self.paused), true);
    }

    /// Lets a paused guest go on.
    pub fn resume(&self) {
        self.set_paused(&mut lock(&self.paused), false);
    }

    fn set_paused(&self, paused: &mut bool, wanted: bool) {
        let Machine { control, mmio, .. } = &*self.machine;
        match (std::mem::replace(paused, wanted), wanted) {
            (false, true) => {
                control.order(Order::Pause);
                control.wait_until_still();
                mmio.0.iter().for_each(MmioDevice::pause);
            }
            (true, false) => {
                mmio.0.iter().for_each(MmioDevice::resume);
                control.order(Order::Run);
            }
            _ => {}
        }
    }

    /// Writes a [`Snapshot`] into an empty file, and does not flush it. The guest is paused
    /// meanwhile, and afterwards is as it was.
    ///
    /// The file holds all that the guest knows, secrets too, but not its disks: to copy those as
    /// they were at that moment, [`pause`](Self::pause) first.
    ///
    /// # Errors
    /// [`VmError::Snapshot`] if the guest has ended or has a shared folder, and
    /// [`VmError::Host`] if the file cannot be written.
    pub fn save(&self, file: &File) -> Result<(), VmError> {
        let mut paused = lock(&self.paused);
        let was_paused = *paused;
        self.set_paused(&mut paused, true);
        let saved = self.state().and_then(|it| snapshot::write(file, &it, &self.chassis.memory));
        self.set_paused(&mut paused, was_paused);
        saved
    }

    fn state(&self) -> Result<State, VmError> {
        let Machine { control, vcpus, ports, mmio, .. } = &*self.machine;
        let Chassis { kvm, processor, msrs, memory, .. } = &self.chassis;
        if control.wait_for_exit(Duration::ZERO).is_some() {
            return Err(SnapshotFault::Ended.into());
        }
        let vcpus = vcpus.iter().map(|vcpu| VcpuState::of(&lock(vcpu), msrs));
        Ok(State {
            processor: processor.clone(),
            memory: memory.iter().map(GuestMemoryRegion::len).sum(),
            devices: mmio.0.iter().map(MmioDevice::save).collect::<Result<_, _>>()?,
            vcpus: vcpus.collect::<Result<_, _>>().during("read a vCPU's state")?,
            chips: ChipState::of(kvm).during("read the interrupt controllers")?,
            uart: ports.save(),
        })
    }

    /// Presses the ACPI power button. If the guest then powers off, it ends in [`Exit::Shutdown`].
    ///
    /// A guest may ignore the button, and one that is still booting misses it: press again, or
    /// drop the VM.
    pub fn request_shutdown(&self) {
        self.machine.power_button.press();
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        self.machine.control.order(Order::Stop);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Vm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vm")
            .field("vcpus", &self.threads.len())
            .field("exit", &self.machine.control.wait_for_exit(Duration::ZERO))
            .finish_non_exhaustive()
    }
}
