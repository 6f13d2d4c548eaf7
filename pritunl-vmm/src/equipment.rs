//! A guest's console and devices, and the machine that they are fitted to.

use std::io::Write;
use std::sync::{Arc, Mutex};

use kvm_ioctls::{Kvm, VcpuFd, VmFd};
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use crate::arch::{self, Ports, Processor, Slot, UartState};
use crate::bus::MmioBus;
use crate::console::Console;
use crate::control::Control;
use crate::error::During;
use crate::machine::{Machine, PowerButton};
use crate::virtio::{MmioDevice, Registers};
use crate::vm::Chassis;
use crate::{Device, Vm, VmError, event, memory};

const MAX_VCPUS: u64 = 32;
const MAX_DEVICES: u64 = 64;

#[derive(Default)]
pub(crate) struct Equipment {
    pub(crate) console: Option<Box<dyn Write + Send>>,
    pub(crate) devices: Vec<Device>,
}

impl Equipment {
    pub(crate) fn check(&self, vcpus: u64) -> Result<(), VmError> {
        VmError::check_limit("vCPUs", vcpus, 1..=MAX_VCPUS)?;
        VmError::check_limit("devices", self.devices.len() as u64, 0..=MAX_DEVICES)
    }

    /// Builds the guest with all its threads, but runs none of its code. Opens no path.
    pub(crate) fn assemble(
        self,
        (kvm, processor): (&Kvm, Processor),
        memory: GuestMemoryMmap,
        uart: Option<&UartState>,
        make_vcpus: impl FnOnce(&VmFd, &Processor) -> Result<Vec<VcpuFd>, VmError>,
    ) -> Result<Vm, VmError> {
        let pages = memory::allocate_registers(self.devices.len())?;
        arch::begin_generation(&memory)?;

        // Memory goes in first: once a device is registered, a new slot may have to wait out the
        // grace period that the registration began.
        let vm = create_vm(kvm)?;
        // SAFETY: vCPUs run only inside a `Vm`, which owns the memory and joins them first.
        #[allow(unsafe_code)]
        unsafe {
            memory::register(&vm, &memory, &pages)?;
        }
        arch::create_interrupt_controllers(&vm)?;
        let vcpus = make_vcpus(&vm, &processor)?;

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
            vcpus: vcpus.into_iter().map(Mutex::new).collect(),
            ports: Ports::new(memory.clone(), serial, uart),
            mmio: MmioBus(devices),
            power_button: PowerButton::new(interrupt(&vm, arch::POWER_BUTTON_IRQ)?),
            console: console.as_ref().map(Console::feed),
        };
        let msrs = arch::msr_indices(kvm)?;
        Vm::new(Chassis { kvm: vm, processor, msrs, memory, _registers: pages }, machine, console)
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
