//! Where everything is in the guest's address, port and interrupt spaces.

use std::ops::Range;

use crate::MIB;

/// Where Linux starts its search for one.
pub(super) const MP_POINTER: u64 = 0x10;
pub(super) const GDT: u64 = 0x500;
/// The zero page, or PVH's start info.
pub(super) const BOOT_INFO: u64 = 0x6000;
pub(super) const PVH_MODULES: u64 = BOOT_INFO + 0x40;
pub(super) const PVH_MEMORY_MAP: u64 = BOOT_INFO + 0x80;
pub(super) const COMMAND_LINE: u64 = 0x7000;
pub(super) const BOOT_STACK_TOP: u64 = 0x9000;
pub(super) const PAGE_TABLES: u64 = 0x9000;
const CONVENTIONAL_END: u64 = 0x9_fc00;
/// 16 bytes that change whenever the guest is restored.
pub(super) const GENERATION_ID: u32 = 0xd_fff0;
/// The root pointer comes first, where a kernel that was not told of it will search.
pub(super) const ACPI_TABLES: u64 = 0xe_0000;
/// A kernel and its initramfs lie here; Linux takes no initramfs above 2 GiB.
pub(super) const LOADABLE: Range<u64> = MIB..2048 * MIB;

/// No RAM lies here: it is left to devices.
const HOLE: Range<u64> = 3072 * MIB..4096 * MIB;
pub(super) const IO_APIC: u32 = 0xfec0_0000;
pub(super) const LOCAL_APIC: u32 = 0xfee0_0000;
/// Three pages that KVM needs on Intel processors.
pub(super) const KVM_TSS: usize = 0xfffb_d000;

pub(super) const SERIAL_PORT: u16 = 0x3f8;
pub(super) const PANIC_PORT: u16 = 0x505;
pub(super) const SLEEP_PORT: u16 = 0x600;
pub(super) const RESET_PORT: u16 = 0xcf9;

pub(super) const GENERATION_IRQ: u32 = 3;
pub(crate) const SERIAL_IRQ: u32 = 4;
pub(crate) const POWER_BUTTON_IRQ: u32 = 5;
const VIRTIO_IRQS: Range<u32> = 6..24;

/// The place of one virtio device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(crate) address: u32,
    pub(crate) irq: u32,
}

impl Slot {
    pub(crate) const SIZE: u32 = 0x1000;
    pub(crate) const FIRST: u32 = 0xd000_0000;

    /// The slots in the order in which the guest finds them.
    ///
    /// Interrupt lines are handed out from the top, as KVM also routes the low ones through its
    /// PIC, and are shared once they run out.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let addresses = (Self::FIRST..IO_APIC).step_by(Self::SIZE as usize);
        let irqs = VIRTIO_IRQS.rev().cycle();
        addresses.zip(irqs).map(|(address, irq)| Self { address, irq })
    }

    /// The index of the slot that holds an address, and the offset within it.
    pub(crate) fn find(address: u64) -> Option<(usize, u64)> {
        let offset = address.checked_sub(Self::FIRST.into())?;
        let size = u64::from(Self::SIZE);
        Some((usize::try_from(offset / size).ok()?, offset % size))
    }
}

/// The addresses that `size` bytes of RAM occupy.
pub(crate) fn ram(size: u64) -> Vec<Range<u64>> {
    let low = size.min(HOLE.start);
    [0..low, HOLE.end..HOLE.end + (size - low)]
        .into_iter()
        .filter(|range| !range.is_empty())
        .collect()
}

/// The RAM that the kernel may use: all but the firmware's traditional place below 1 MiB.
pub(super) fn usable_ram(size: u64) -> Vec<Range<u64>> {
    let mut ranges = ram(size);
    ranges[0].start = MIB;
    ranges.insert(0, 0..CONVENTIONAL_END);
    ranges
}

/// The most RAM that a processor with so many physical address bits can reach.
pub(super) fn most_ram(address_bits: u32) -> u64 {
    (1 << address_bits.clamp(32, 52)) - (HOLE.end - HOLE.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ram_goes_around_the_hole() {
        assert_eq!(ram(3072 * MIB).len(), 1);
        assert_eq!(ram(3073 * MIB), [0..3072 * MIB, 4096 * MIB..4097 * MIB]);
        assert_eq!(ram(most_ram(36))[1].end, 1 << 36);
    }

    #[test]
    fn the_kernel_is_kept_off_the_acpi_tables() {
        assert_eq!(usable_ram(128 * MIB), [0..0x9_fc00, MIB..128 * MIB]);
        assert_eq!(usable_ram(8192 * MIB)[2], 4096 * MIB..9216 * MIB);
    }

    #[test]
    fn slots_lie_in_the_hole_and_are_found_again() {
        for (index, slot) in Slot::all().take(64).enumerate() {
            let last = u64::from(slot.address + Slot::SIZE - 1);
            assert!(HOLE.contains(&last));
            assert_eq!(Slot::find(last), Some((index, 0xfff)));
            assert!(![GENERATION_IRQ, SERIAL_IRQ, POWER_BUTTON_IRQ].contains(&slot.irq));
        }
        assert_eq!(Slot::find(HOLE.start), None);
    }
}
