//! A device's registers, as a page that the guest reads like memory. Only its writes trap.
//!
//! An interrupt thus costs the guest no exit to the monitor: the status always says that a queue
//! may have news, and KVM itself swallows the acknowledgement.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use virtio_bindings::virtio_mmio::{
    VIRTIO_MMIO_CONFIG, VIRTIO_MMIO_INT_CONFIG, VIRTIO_MMIO_INTERRUPT_STATUS,
};
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap, VolatileMemory};
use vmm_sys_util::eventfd::EventFd;

pub(crate) struct Registers {
    /// The pages of all the devices.
    pages: GuestMemoryMmap,
    address: GuestAddress,
    pub(super) interrupt: EventFd,
}

impl Registers {
    /// `pages` has a page at `address`.
    pub(crate) fn new(pages: &GuestMemoryMmap, address: u32, interrupt: EventFd) -> Self {
        Self { pages: pages.clone(), address: GuestAddress(address.into()), interrupt }
    }

    fn word(&self, register: u32) -> &AtomicU32 {
        let found = self.pages.to_region_addr(self.address).and_then(|(region, page)| {
            region.get_atomic_ref(usize::try_from(page.0).ok()? + register as usize).ok()
        });
        found.expect("the monitor names only aligned registers within the page")
    }

    pub(super) fn get(&self, register: u32) -> u32 {
        u32::from_le(self.word(register).load(SeqCst))
    }

    pub(super) fn set(&self, register: u32, value: u32) {
        self.word(register).store(value.to_le(), SeqCst);
    }

    pub(super) fn set_bits(&self, register: u32, bits: u32) {
        self.word(register).fetch_or(bits.to_le(), SeqCst);
    }

    pub(super) fn clear_bits(&self, register: u32, bits: u32) {
        self.word(register).fetch_and(!bits.to_le(), SeqCst);
    }

    pub(super) fn set_config(&self, config: &[u8]) {
        for (register, bytes) in (VIRTIO_MMIO_CONFIG..).step_by(4).zip(config.chunks(4)) {
            let mut word = [0; 4];
            word[..bytes.len()].copy_from_slice(bytes);
            self.set(register, u32::from_le_bytes(word));
        }
    }

    pub(super) fn interrupt(&self) {
        // This fails only when an interrupt is already pending.
        let _ = self.interrupt.write(1);
    }

    pub(super) fn announce_change(&self) {
        self.set_bits(VIRTIO_MMIO_INTERRUPT_STATUS, VIRTIO_MMIO_INT_CONFIG);
        self.interrupt();
    }
}
