//! Describes a guest, then puts it together.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use kvm_ioctls::{Kvm, VmFd};
use vmm_sys_util::eventfd::EventFd;

use crate::arch::{self, Boot, Hardware, Ports, Processor, Slot};
use crate::bus::MmioBus;
use crate::console::Console;
use crate::control::{Control, Order};
use crate::error::During;
use crate::machine::{Machine, PowerButton};
use crate::virtio::{MmioDevice, Registers};
use crate::{Device, Initramfs, Kernel, MIB, Vm, VmError, event, kvm, memory};

const MAX_VCPUS: u64 = 32;
const MAX_DEVICES: u64 = 64;

/// A guest that has not started yet. Made by [`Vm::builder`].
#[must_use]
pub struct VmBuilder {
    kernel: Kernel,
    initramfs: Option<Initramfs>,
    command_line: String,
    vcpus: u32,
    memory_mib: u32,
    console: Option<Box<dyn Write + Send>>,
    devices: Vec<Device>,
}

impl VmBuilder {
    pub(crate) fn new(kernel: Kernel) -> Self {
        Self {
            kernel,
            initramfs: None,
            command_line: String::new(),
            vcpus: 1,
            memory_mib: 128,
            console: None,
            devices: Vec::new(),
        }
    }

    /// The first root file system: an [`Initramfs`] or an open `File`.
    pub fn initramfs(mut self, initramfs: impl Into<Initramfs>) -> Self {
        self.initramfs = Some(initramfs.into());
        self
    }

    /// Kernel arguments, in printable ASCII. They follow the monitor's own, and so override them.
    pub fn command_line(mut self, arguments: impl Into<String>) -> Self {
        self.command_line = arguments.into();
        self
    }

    /// From 1 to 32.
    pub fn vcpus(mut self, count: u32) -> Self {
        self.vcpus = count;
        self
    }

    /// The size of the guest's memory. The host pays only for what the guest touches.
    pub fn memory_mib(mut self, size: u32) -> Self {
        self.memory_mib = size;
        self
    }

    /// Gives the guest a serial console, whose output goes to `writer`.
    ///
    /// The writer is called from a thread of its own, and dropped when the guest ends. The guest
    /// never waits for it: what it fails to take, or leaves more than 256 KiB behind, is lost.
    pub fn console(mut self, writer: impl Write + Send + 'static) -> Self {
        self.console = Some(Box::new(writer));
        self
    }

    /// Adds one of up to 64 virtio devices. The guest finds them in this order.
    pub fn device(mut self, device: impl Into<Device>) -> Self {
        self.devices.push(device.into());
        self
    }

    /// Boots the guest.
    ///
    /// # Errors
    /// If the description is wrong, which is checked first, or the host cannot run it.
    pub fn start(self) -> Result<Vm, VmError> {
        self.check()?;
        let vm = self.assemble(kvm::open()?)?;
        vm.machine.control.order(Order::Run);
        Ok(vm)
    }

    /// Finds every fault that can be found without KVM.
    pub(crate) fn check(&self) -> Result<(), VmError> {
        VmError::check_limit("vCPUs", self.vcpus.into(), 1..=MAX_VCPUS)?;
        VmError::check_limit("devices", self.devices.len() as u64, 0..=MAX_DEVICES)?;
        self.plan_boot().map(drop)
    }

    pub(crate) fn plan_boot(&self) -> Result<Boot<'_>, VmError> {
        let hardware = Hardware {
            vcpus: self.vcpus,
            memory: self.memory_size(),
            devices: self.devices.len(),
            console: self.console.is_some(),
        };
        Boot::plan(&self.kernel, self.initramfs.as_ref(), &self.command_line, hardware)
    }

    fn memory_size(&self) -> u64 {
        u64::from(self.memory_mib) * MIB
    }

    /// Builds a checked guest, with all its threads, but runs none of its code. Opens no path.
    pub(crate) fn assemble(self, kvm: Kvm) -> Result<Vm, VmError> {
        let processor = Processor::of(&kvm)?;
        let most = processor.most_memory_mib();
        VmError::check_limit("MiB of memory", self.memory_mib.into(), 1..=most)?;
        let shared = self.devices.iter().any(Device::needs_shared_memory);
        let mut memory = memory::allocate(self.memory_size(), shared)?;
        let entry = self.plan_boot()?.load(&mut memory)?;
        let pages = memory::allocate_registers(self.devices.len())?;

        // Memory goes in first: once a device is registered, a new slot may have to wait out the
        // grace period that the registration began.
        let vm = create_vm(&kvm)?;
        // SAFETY: vCPUs run only inside a `Vm`, which owns the memory and joins them first.
        #[allow(unsafe_code)]
        unsafe {
            memory::register(&vm, &memory, &pages)?;
        }
        arch::create_interrupt_controllers(&vm)?;

        let console = self.console.map(Console::start).transpose();
        let console = console.during("start the console's thread")?;
        let serial = match &console {
            Some(console) => Some((interrupt(&vm, arch::SERIAL_IRQ)?, console.feed())),
            None => None,
        };
        let control = Arc::<Control>::default();
        let mut devices = Vec::new();
        for (device, Slot { address, irq }) in self.devices.into_iter().zip(Slot::all()) {
            let registers = Registers::new(&pages, address, interrupt(&vm, irq)?);
            let device = MmioDevice::new(device, &memory, registers, Arc::clone(&control));
            let device = device.during("start a device")?;
            device.connect(&vm, address).during("connect a device's queues")?;
            devices.push(device);
        }
        let machine = Machine {
            control,
            ports: Ports::new(memory.clone(), serial),
            mmio: MmioBus(devices),
            power_button: PowerButton::new(interrupt(&vm, arch::POWER_BUTTON_IRQ)?),
            console: console.as_ref().map(Console::feed),
        };
        let vcpus = processor.create_vcpus(&vm, self.vcpus, entry)?;
        Vm::new(vm, [memory, pages], machine, console, vcpus)
    }
}

fn create_vm(kvm: &Kvm) -> Result<VmFd, VmError> {
    loop {
        match kvm.create_vm() {
            // Any signal to the embedder can interrupt it.
            Err(error) if error.errno() == libc::EINTR => {}
            result => return result.during("create a VM"),
        }
    }
}

/// An eventfd that raises an interrupt without the monitor's help.
fn interrupt(vm: &VmFd, irq: u32) -> Result<EventFd, VmError> {
    const ACT: &str = "connect an interrupt";
    let event = event().during(ACT)?;
    vm.register_irqfd(&event, irq).during(ACT)?;
    Ok(event)
}

impl fmt::Debug for VmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VmBuilder")
            .field("vcpus", &self.vcpus)
            .field("memory_mib", &self.memory_mib)
            .field("devices", &self.devices.len())
            .finish_non_exhaustive()
    }
}
