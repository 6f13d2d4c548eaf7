//! The guest's RAM.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use kvm_bindings::{KVM_MEM_READONLY, kvm_userspace_memory_region};
use kvm_ioctls::VmFd;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::mm::{Advice, madvise};
use vm_memory::{
    Bytes, FileOffset, GuestAddress, GuestMemoryBackend, GuestMemoryMmap, GuestMemoryRegion,
    VolatileSlice,
};

use crate::arch::Slot;
use crate::error::During;
use crate::{VmError, arch};

/// Maps `size` bytes, which cost nothing until touched. `shared` lets another process map them.
pub(crate) fn allocate(size: u64, shared: bool) -> Result<GuestMemoryMmap, VmError> {
    const ACT: &str = "map the guest's memory";
    let file = shared.then(|| memory_file(size)).transpose().during(ACT)?;
    let mut regions = Vec::new();
    let mut offset = 0;
    for range in arch::ram(size) {
        let backing = file.clone().map(|file| FileOffset::from_arc(file, offset));
        regions.push((GuestAddress(range.start), length(&range), backing));
        offset += range.end - range.start;
    }
    let memory = GuestMemoryMmap::from_ranges_with_files(regions);
    let memory = memory.map_err(io::Error::other).during(ACT)?;
    for region in memory.iter() {
        let whole = region.as_volatile_slice().map_err(io::Error::other).during(ACT)?;
        // A kernel may lack huge pages; the guest runs without them.
        advise(whole, Advice::LinuxHugepage);
        keep_private(whole);
    }
    Ok(memory)
}

/// Guest memory belongs in neither the embedder's children nor its core dumps.
pub(crate) fn keep_private(pages: VolatileSlice<'_>) {
    advise(pages, Advice::LinuxDontFork);
    advise(pages, Advice::LinuxDontDump);
}

fn advise(pages: VolatileSlice<'_>, advice: Advice) {
    // SAFETY: the range is mapped, and no advice that this module gives changes its contents.
    #[allow(unsafe_code)]
    let _ = unsafe { madvise(pages.ptr_guard_mut().as_ptr().cast(), pages.len(), advice) };
}

/// Sealed, so that whoever it is shared with cannot shrink it under the monitor.
fn memory_file(size: u64) -> io::Result<Arc<File>> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(memfd_create("guest-memory", flags)?);
    file.set_len(size)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(Arc::new(file))
}

/// A page for each device's registers.
pub(crate) fn allocate_registers(devices: usize) -> Result<GuestMemoryMmap, VmError> {
    if devices == 0 {
        return Ok(GuestMemoryMmap::new());
    }
    let pages = (GuestAddress(Slot::FIRST.into()), devices * Slot::SIZE as usize);
    GuestMemoryMmap::from_ranges(&[pages]).map_err(io::Error::other).during("map device registers")
}

/// # Safety
/// Both must stay mapped for as long as a vCPU of `vm` can run.
#[allow(unsafe_code)]
pub(crate) unsafe fn register(
    vm: &VmFd,
    ram: &GuestMemoryMmap,
    registers: &GuestMemoryMmap,
) -> Result<(), VmError> {
    let read_only = registers.iter().map(|region| (region, KVM_MEM_READONLY));
    for (slot, (region, flags)) in (0..).zip(ram.iter().map(|region| (region, 0)).chain(read_only))
    {
        let region = kvm_userspace_memory_region {
            slot,
            flags,
            guest_phys_addr: region.start_addr().0,
            memory_size: region.len(),
            userspace_addr: region.as_ptr() as u64,
        };
        // SAFETY: the regions do not overlap, and the caller keeps them mapped.
        unsafe { vm.set_user_memory_region(region) }.during("give KVM the guest's memory")?;
    }
    Ok(())
}

pub(crate) fn write(memory: &GuestMemoryMmap, address: u64, bytes: &[u8]) -> Result<(), VmError> {
    let written = memory.write_slice(bytes, GuestAddress(address));
    written.map_err(io::Error::other).during("write the boot data")
}

/// Reads straight into memory that has not been shared yet. The file's position stays put, so
/// several VMs can load from copies of one descriptor.
pub(crate) fn copy_file(
    memory: &mut GuestMemoryMmap,
    place: Range<u64>,
    file: &File,
    offset: u64,
) -> io::Result<()> {
    if place.is_empty() {
        return Ok(());
    }
    let target = memory.get_slice(GuestAddress(place.start), length(&place));
    let target = target.map_err(io::Error::other)?.ptr_guard_mut();
    // SAFETY: `get_slice` checked the bounds, and no vCPU or device has this memory yet.
    #[allow(unsafe_code)]
    let bytes = unsafe { std::slice::from_raw_parts_mut(target.as_ptr(), target.len()) };
    file.read_exact_at(bytes, offset)
}

#[expect(clippy::cast_possible_truncation, reason = "hosts are 64-bit")]
pub(crate) fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MIB;

    #[test]
    fn shared_memory_above_the_hole_follows_the_rest_in_its_file() {
        let memory = allocate(3074 * MIB, true).unwrap();
        write(&memory, 4097 * MIB, b"high").unwrap();
        assert!(write(&memory, 3072 * MIB, b"hole").is_err());

        let file = memory.iter().next().unwrap().file_offset().unwrap().file();
        let mut found = [0; 4];
        file.read_exact_at(&mut found, 3073 * MIB).unwrap();
        assert_eq!(&found, b"high");
        assert!(file.set_len(0).is_err());
    }
}
