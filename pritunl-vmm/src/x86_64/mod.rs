//! All that is specific to x86-64: the machine's layout, its boot protocols and its processors.

mod acpi;
mod boot;
mod cpuid;
mod image;
mod layout;
mod msrs;
mod ports;
mod registers;
mod state;
#[cfg(feature = "monitor")]
pub(crate) mod syscalls;

use std::io;

use kvm_bindings::{CpuId, KVM_MAX_CPUID_ENTRIES, kvm_cpuid_entry2};
use kvm_ioctls::{Cap, Kvm, VcpuFd, VmFd};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use vm_memory::GuestMemoryMmap;

pub(crate) use boot::Boot;
pub(crate) use cpuid::host_has_virtualization;
pub(crate) use image::Image;
pub(crate) use layout::{POWER_BUTTON_IRQ, SERIAL_IRQ, Slot, ram};
pub(crate) use msrs::indices as msr_indices;
pub(crate) use ports::{Ports, UartState};
pub(crate) use state::{ChipState, VcpuState};

use crate::error::During;
use crate::{MIB, SnapshotFault, VmError, memory};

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
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Processor(Vec<kvm_cpuid_entry2>);

impl Processor {
    pub(crate) fn of(kvm: &Kvm) -> Result<Self, VmError> {
        let supported = kvm.get_supported_cpuid(KVM_MAX_CPUID_ENTRIES);
        supported.map(|it| Self(it.as_slice().to_vec())).during("ask KVM for its CPU features")
    }

    pub(crate) fn most_memory_mib(&self) -> u64 {
        layout::most_ram(cpuid::physical_address_bits(self.0.as_slice())) / MIB
    }

    /// Whether a guest that has seen `other` can go on with this one.
    pub(crate) fn stands_in_for(&self, other: &Self) -> Result<(), SnapshotFault> {
        cpuid::difference(&self.0, &other.0).map_or(Ok(()), |it| Err(SnapshotFault::Processor(it)))
    }

    pub(crate) fn create_vcpus(&self, vm: &VmFd, count: usize) -> Result<Vec<VcpuFd>, VmError> {
        let count = u32::try_from(count).unwrap_or(0);
        let create = |id: u32| {
            const ACT: &str = "set a vCPU's features";
            let vcpu = vm.create_vcpu(id.into()).during("create a vCPU")?;
            let leaves = CpuId::from_entries(&cpuid::leaves(&self.0, id, count));
            vcpu.set_cpuid2(&leaves.map_err(io::Error::other).during(ACT)?).during(ACT)?;
            Ok(vcpu)
        };
        (0..count).map(create).collect()
    }
}

/// Gives this life of the guest an id that no other has.
pub(crate) fn begin_generation(memory: &GuestMemoryMmap) -> Result<(), VmError> {
    let mut id = [0; 16];
    getrandom(&mut id, GetRandomFlags::empty()).during("draw a generation id")?;
    memory::write(memory, layout::GENERATION_ID.into(), &id)
}

/// Has a restored guest look at its generation id.
pub(crate) fn announce_generation(vm: &VmFd) -> Result<(), VmError> {
    let mut edge = [true, false].into_iter();
    let raised = edge.try_for_each(|level| vm.set_irq_line(layout::GENERATION_IRQ, level));
    raised.during("tell the guest that it was restored")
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
