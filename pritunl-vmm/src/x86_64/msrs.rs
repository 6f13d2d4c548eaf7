//! A processor's model-specific registers, as a snapshot has them.

use std::io;

use kvm_bindings::{KVM_MAX_MSR_ENTRIES, Msrs, kvm_msr_entry};
use kvm_ioctls::{Kvm, VcpuFd};

use crate::error::During;
use crate::{SnapshotFault, VmError};

const TSC: u32 = 0x10;
const TSC_DEADLINE: u32 = 0x6e0;
/// KVM has these without listing them: the variable ranges, the fixed ones and the default.
const MEMORY_TYPES: [std::ops::RangeInclusive<u32>; 5] =
    [0x200..=0x20f, 0x250..=0x250, 0x258..=0x259, 0x268..=0x26f, 0x2ff..=0x2ff];

/// Those to save, in the order to restore them.
pub(crate) fn indices(kvm: &Kvm) -> Result<Vec<u32>, VmError> {
    let listed = kvm.get_msr_index_list().during("ask KVM for its registers")?;
    // Left out: kvmclock's old aliases, its one-off request for the date, and the registers of
    // nested virtualization and Hyper-V, which no guest is offered.
    let is_state = |index: &u32| !matches!(index, 0x11 | 0x12 | 0x4b56_4d00 | 0x480..=0x49f | 0x4000_0000..=0x4000_01ff);
    let listed = listed.as_slice().iter().copied().filter(is_state);
    let mut indices: Vec<_> = listed.chain(MEMORY_TYPES.into_iter().flatten()).collect();
    // A deadline is taken as a distance from the counter as it then stands.
    indices.sort_by_key(|index| *index == TSC_DEADLINE);
    Ok(indices)
}

fn batch(values: &[(u32, u64)]) -> io::Result<Msrs> {
    let entry = |&(index, data)| kvm_msr_entry { index, data, ..Default::default() };
    let entries: Vec<_> = values.iter().take(KVM_MAX_MSR_ENTRIES - 1).map(entry).collect();
    Msrs::from_entries(&entries).map_err(io::Error::other)
}

/// Leaves out those that this guest's processor does not have.
pub(super) fn read(vcpu: &VcpuFd, indices: &[u32]) -> io::Result<Vec<(u32, u64)>> {
    let mut values = Vec::new();
    for &index in indices {
        let mut one = batch(&[(index, 0)])?;
        let count = vcpu.get_msrs(&mut one)?;
        values.extend(one.as_slice().iter().take(count).map(|it| (it.index, it.data)));
    }
    Ok(values)
}

/// The time stamp counter goes on by `ticks`.
pub(super) fn write(vcpu: &VcpuFd, values: &[(u32, u64)], ticks: u64) -> Result<(), VmError> {
    const ACT: &str = "restore a vCPU's model-specific registers";
    let later = |&(index, data): &(u32, u64)| {
        (index, if index == TSC { data.wrapping_add(ticks) } else { data })
    };
    let values: Vec<_> = values.iter().map(later).collect();
    let mut rest = &values[..];
    while !rest.is_empty() {
        // KVM stops at the first that it refuses.
        let taken = vcpu.set_msrs(&batch(rest).during(ACT)?).during(ACT)?;
        rest = match rest[0] {
            _ if taken > 0 => &rest[taken..],
            (_, 0) => &rest[1..],
            (index, _) => {
                let how = format!("this one refuses its register {index:#x}");
                return Err(SnapshotFault::Processor(how).into());
            }
        };
    }
    Ok(())
}
