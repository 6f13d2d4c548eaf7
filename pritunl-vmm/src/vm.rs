//! The handle to a running guest.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kvm_ioctls::{VcpuFd, VmFd};
use vm_memory::GuestMemoryMmap;

use crate::console::Console;
use crate::control::Order;
use crate::error::During;
use crate::machine::Machine;
use crate::virtio::MmioDevice;
use crate::{Exit, Kernel, THREAD_STACK, VmBuilder, VmError, kick, lock};

/// A running guest. Share it between threads to wait in one and steer from another.
///
/// Dropping it pulls the plug, and releases every thread, descriptor and mapping.
pub struct Vm {
    threads: Vec<JoinHandle<()>>,
    pub(crate) machine: Arc<Machine>,
    console: Option<Console>,
    /// Held throughout a pause or a resume, so that the two never interleave.
    paused: Mutex<bool>,
    _kvm: VmFd,
    /// RAM and the devices' registers. Last, since KVM refers to them.
    _memory: [GuestMemoryMmap; 2],
}

impl Vm {
    /// Describes a guest with one vCPU, 128 MiB, no console and no devices.
    pub fn builder(kernel: Kernel) -> VmBuilder {
        VmBuilder::new(kernel)
    }

    /// The vCPUs wait for [`Order::Run`].
    pub(crate) fn new(
        kvm: VmFd,
        memory: [GuestMemoryMmap; 2],
        machine: Machine,
        console: Option<Console>,
        vcpus: Vec<VcpuFd>,
    ) -> Result<Self, VmError> {
        let mut vm = Self {
            threads: Vec::new(),
            machine: Arc::new(machine),
            console,
            paused: Mutex::new(false),
            _kvm: kvm,
            _memory: memory,
        };
        for (index, vcpu) in vcpus.into_iter().enumerate() {
            kick::arm(&vcpu).during("set a vCPU's signal mask")?;
            let machine = Arc::clone(&vm.machine);
            let thread = thread::Builder::new()
                .name(format!("vcpu{index}"))
                .stack_size(THREAD_STACK)
                .spawn(move || machine.run(vcpu));
            vm.threads.push(thread.during("start a vCPU's thread")?);
        }
        Ok(vm)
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
        let mut paused = lock(&self.paused);
        if !std::mem::replace(&mut *paused, true) {
            self.machine.control.order(Order::Pause);
            self.machine.control.wait_until_still();
            self.machine.mmio.0.iter().for_each(MmioDevice::pause);
        }
    }

    /// Lets a paused guest go on.
    pub fn resume(&self) {
        let mut paused = lock(&self.paused);
        if std::mem::replace(&mut *paused, false) {
            self.machine.mmio.0.iter().for_each(MmioDevice::resume);
            self.machine.control.order(Order::Run);
        }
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
