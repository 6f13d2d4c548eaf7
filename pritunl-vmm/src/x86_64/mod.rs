//! All that is specific to x86-64: the machine's layout, its boot protocols and its processors.

mod acpi;
mod boot;
mod cpuid;
mod image;
mod layout;
mod ports;
mod registers;
#[cfg(feature = "monitor")]
pub(crate) mod syscalls;

use std::io;

use kvm_bindings::{CpuId, KVM_MAX_CPUID_ENTRIES};
use kvm_ioctls::{Cap, Kvm, VcpuFd, VmFd};

pub(crate) use boot::Boot;
pub(crate) use cpuid::host_has_virtualization;
pub(crate) use image::Image;
pub(crate) use layout::{POWER_BUTTON_IRQ, SERIAL_IRQ, Slot, ram};
pub(crate) use ports::Ports;
pub(crate) use registers::Entry;

use crate::error::During;
use crate::{MIB, VmError};

pub(crate) const NEEDED_CAPABILITIES: [(Cap, &str); 5] = [
    (Cap::Irqchip, "KVM_CAP_IRQCHIP"),
    (Cap::Irqfd, "KVM_CAP_IRQFD"),
    (Cap::Ioeventfd, "KVM_CAP_IOEVENTFD"),
    (Cap::ReadonlyMem, "KVM_CAP_READONLY_MEM"),
    (Cap::TscDeadlineTimer, "KVM_CAP_TSC_DEADLINE_TIMER"),
];

/// What the guest is told that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hardware {
    pub(crate) vcpus: u32,
    /// In bytes.
    pub(crate) memory: u64,
    pub(crate) devices: usize,
    pub(crate) console: bool,
}

/// The processor that this host can offer to guests.
pub(crate) struct Processor(CpuId);

impl Processor {
    pub(crate) fn of(kvm: &Kvm) -> Result<Self, VmError> {
        let supported = kvm.get_supported_cpuid(KVM_MAX_CPUID_ENTRIES);
        supported.map(Self).during("ask KVM for its CPU features")
    }

    pub(crate) fn most_memory_mib(&self) -> u64 {
        layout::most_ram(cpuid::physical_address_bits(self.0.as_slice())) / MIB
    }

    /// The first starts at `entry`; the others wait for it to wake them.
    pub(crate) fn create_vcpus(
        &self,
        vm: &VmFd,
        count: u32,
        entry: Entry,
    ) -> Result<Vec<VcpuFd>, VmError> {
        let create = |id: u32| {
            const ACT: &str = "set a vCPU's features";
            let vcpu = vm.create_vcpu(id.into()).during("create a vCPU")?;
            let leaves = CpuId::from_entries(&cpuid::leaves(self.0.as_slice(), id, count));
            vcpu.set_cpuid2(&leaves.map_err(io::Error::other).during(ACT)?).during(ACT)?;
            registers::set_firmware_msrs(&vcpu)?;
            if id == 0 {
                entry.apply(&vcpu)?;
            }
            Ok(vcpu)
        };
        (0..count).map(create).collect()
    }
}

/// There is no PIT: the guest keeps time by kvmclock and its local APICs.
pub(crate) fn create_interrupt_controllers(vm: &VmFd) -> Result<(), VmError> {
    vm.create_irq_chip().during("create the interrupt controllers")?;
    vm.set_tss_address(layout::KVM_TSS).during("reserve KVM's own pages")
}

/// Tells the guest that it was stopped, so that its watchdogs do not take the gap for a hang.
pub(crate) fn note_pause(vcpu: &VcpuFd) {
    // This fails only if the guest has not turned kvmclock on.
    let _ = vcpu.kvmclock_ctrl();
}
