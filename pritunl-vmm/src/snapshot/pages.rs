//! The guest's memory in a snapshot.
//!
//! Only the huge pages that have anything in them are stored and mapped. The others stay
//! anonymous in a clone, so that what it grows into is as fast as a cold guest's memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::mm::{MapFlags, ProtFlags, mmap};
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap, GuestMemoryRegion};

use super::Pages;
use super::SnapshotFault::{self, Damaged};
use super::file::{MEMORY_OFFSET, read_at};
use crate::{MIB, arch, memory};

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

impl Pages {
    pub(super) fn stored(&self) -> u64 {
        self.runs.iter().map(|run| run.end - run.start).sum()
    }
}

fn is_blank(page: &[u8]) -> bool {
    page == [0; PAGE]
}

/// Nothing may change the memory meanwhile. Blank pages become holes.
pub(super) fn write(file: &File, memory: &GuestMemoryMmap) -> io::Result<Pages> {
    let (mut runs, mut offset) = (Vec::<std::ops::Range<u64>>::new(), MEMORY_OFFSET);
    let mut checksum = crc32fast::Hasher::new();
    for region in memory.iter() {
        // SAFETY: the region is a whole live mapping, and neither vCPUs nor devices are running.
        #[allow(unsafe_code)]
        let bytes = unsafe { std::slice::from_raw_parts(region.as_ptr(), region.size()) };
        let addresses = (region.start_addr().0..).step_by(HUGE_PAGE);
        for (address, chunk) in addresses.zip(bytes.chunks(HUGE_PAGE)) {
            let blanks: Vec<_> = chunk.chunks(PAGE).map(is_blank).collect();
            if !blanks.contains(&false) {
                continue;
            }
            let mut rest = chunk;
            for alike in blanks.chunk_by(PartialEq::eq) {
                let part;
                (part, rest) = rest.split_at(alike.len() * PAGE);
                if !alike[0] {
                    file.write_all_at(part, offset)?;
                }
                offset += part.len() as u64;
            }
            checksum.update(chunk);
            let end = address + chunk.len() as u64;
            match runs.last_mut().filter(|run| run.end == address) {
                Some(run) => run.end = end,
                None => runs.push(address..end),
            }
        }
    }
    Ok(Pages { runs, checksum: checksum.finalize() })
}

/// After this, every run lies in the guest's memory and in the file.
pub(super) fn check_layout(pages: &Pages, memory: u64, stored: u64) -> Result<(), SnapshotFault> {
    let is_sane = || {
        let ram = arch::ram(memory);
        let fits = |run: &std::ops::Range<u64>| {
            (run.start | run.end).is_multiple_of(MIB)
                && !run.is_empty()
                && ram.iter().any(|part| part.start <= run.start && run.end <= part.end)
        };
        pages.runs.iter().all(fits)
            && pages.runs.is_sorted_by(|low, high| low.end <= high.start)
            && pages.stored() == stored
    };
    let is_size = memory.is_multiple_of(MIB) && (MIB..=MIB << 32).contains(&memory);
    (is_size && is_sane()).then_some(()).ok_or(Damaged("its map of memory makes no sense"))
}

pub(super) fn check_contents(pages: &Pages, file: &File) -> Result<(), SnapshotFault> {
    const STEP: usize = 64 << 10;
    let (mut checksum, mut buffer) = (crc32fast::Hasher::new(), vec![0; STEP]);
    for offset in (0..pages.stored()).step_by(STEP) {
        read_at(file, &mut buffer, MEMORY_OFFSET + offset)?;
        checksum.update(&buffer);
    }
    let is_whole = checksum.finalize() == pages.checksum;
    is_whole.then_some(()).ok_or(Damaged("its memory fails its checksum"))
}

/// Lays the stored pages over memory that has not been shared yet.
pub(super) fn map(memory: &mut GuestMemoryMmap, pages: &Pages, file: &File) -> io::Result<()> {
    let mut offset = MEMORY_OFFSET;
    for run in &pages.runs {
        let place = memory.get_slice(GuestAddress(run.start), memory::length(run));
        let place = place.map_err(io::Error::other)?;
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        let (start, access) = (place.ptr_guard_mut().as_ptr(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: this replaces part of the guest's own mapping, which nothing uses yet, with
        // memory that is as readable and writable. Unmapping the whole takes it too.
        #[allow(unsafe_code)]
        unsafe { mmap(start.cast(), place.len(), access, flags, file, offset) }?;
        memory::keep_private(place);
        offset += run.end - run.start;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use vm_memory::Bytes;

    use super::*;

    #[test]
    fn only_used_memory_is_stored_and_each_mapping_changes_alone() {
        const SIZE: u64 = 3075 * MIB;
        let (original, file) =
            (memory::allocate(SIZE, false).unwrap(), tempfile::tempfile().unwrap());
        let places = [0, 4 * MIB - 1, 9 * MIB, 4099 * MIB - 1].map(GuestAddress);
        places.iter().for_each(|place| original.write_obj(7u8, *place).unwrap());
        let pages = write(&file, &original).unwrap();
        assert_eq!(pages.runs, [0..4 * MIB, 8 * MIB..10 * MIB, 4098 * MIB..4099 * MIB]);
        check_layout(&pages, SIZE, 7 * MIB).unwrap();

        let clones = [0, 1].map(|_| {
            let mut clone = memory::allocate(SIZE, false).unwrap();
            map(&mut clone, &pages, &file).map(|()| clone).unwrap()
        });
        clones[0].write_obj(8u8, places[2]).unwrap();
        let seen = clones.map(|clone| places.map(|place| clone.read_obj::<u8>(place).unwrap()));
        assert_eq!(seen, [[7, 7, 8, 7], [7; 4]]);
        check_contents(&pages, &file).unwrap();
        file.write_all_at(&[1], MEMORY_OFFSET + 5 * MIB + 1).unwrap();
        assert!(matches!(check_contents(&pages, &file), Err(Damaged(_))));
    }

    #[test]
    fn no_run_may_leave_the_guests_memory_or_the_file() {
        for (runs, stored) in [
            ([(0, 1), (8, 9)], 2),
            ([(0, 2), (1, 3)], 4),
            ([(0, 1), (3, 2)], 0),
            ([(0, 1), (2, 3)], 1),
        ] {
            let runs = runs.map(|(start, end)| start * MIB..end * MIB).into();
            assert!(check_layout(&Pages { runs, checksum: 0 }, 8 * MIB, stored * MIB).is_err());
        }
        assert!(check_layout(&Pages::default(), u64::MAX, 0).is_err());
    }
}
