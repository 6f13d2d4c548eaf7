//! The balloon, through which a guest gives memory back.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustix::mm::{Advice, madvise};
use virtio_bindings::virtio_ids::VIRTIO_ID_BALLOON;
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryRegion, VolatileSlice};
use vmm_sys_util::eventfd::EventFd;

use super::{Description, Device, Fault, Link, Memo, Model, Next, Poller, features};
use crate::{SnapshotFault, event};

const DEFLATE_ON_OOM: u32 = 2;
const PAGE_REPORTING: u32 = 5;
const INFLATE: usize = 0;
const DEFLATE: usize = 1;
const REPORTS: usize = 2;
const PAGE: usize = 4096;
const PAGES_PER_MIB: u32 = 256;
/// Linux sends no more in one request.
const MAX_PAGES: usize = 256;

/// Returns to the host the memory that the guest reports free, and any that the host asks for.
#[derive(Debug, Default)]
pub struct Balloon {
    shared: Arc<Shared>,
    /// The target that the guest has been told.
    announced: u32,
}

#[derive(Debug, Default)]
struct Shared {
    target_pages: AtomicU32,
    pages: AtomicU32,
    changed: OnceLock<EventFd>,
}

impl Balloon {
    /// An empty balloon. Free pages are reported without any control.
    pub fn new() -> Self {
        Self::default()
    }

    /// A handle that resizes it while the guest runs.
    pub fn control(&self) -> BalloonControl {
        BalloonControl(Arc::clone(&self.shared))
    }
}

/// Made by [`Balloon::control`].
#[derive(Clone, Debug)]
pub struct BalloonControl(Arc<Shared>);

impl BalloonControl {
    /// Asks the guest to do without this much memory. It takes some back sooner than run out.
    pub fn request_mib(&self, size: u32) {
        self.0.target_pages.store(size.saturating_mul(PAGES_PER_MIB), Relaxed);
        let _ = self.0.changed.get().map(|changed| changed.write(1));
    }

    /// How much the guest says that it has given up.
    pub fn size_mib(&self) -> u32 {
        self.0.pages.load(Relaxed) / PAGES_PER_MIB
    }
}

impl From<Balloon> for Device {
    fn from(balloon: Balloon) -> Self {
        Self::new(balloon)
    }
}

impl Model for Balloon {
    fn describe(&self) -> Description {
        Description {
            id: VIRTIO_ID_BALLOON,
            features: features(&[DEFLATE_ON_OOM, PAGE_REPORTING]),
            queues: &[32, 32, 32],
            config: Vec::new(),
        }
    }

    fn prepare(&mut self, poller: &Poller) -> io::Result<()> {
        let changed = event()?;
        poller.wake_on(self.shared.changed.get_or_init(|| changed))
    }

    fn serve(&mut self, link: &mut Link) -> Result<Next, Fault> {
        let target = self.shared.target_pages.load(Relaxed);
        if std::mem::replace(&mut self.announced, target) != target {
            link.registers.set_config(&target.to_le_bytes());
            link.registers.announce_change();
        }

        let is_shared = link.memory.iter().any(|region| region.file_offset().is_some());
        let advice = if is_shared { Advice::LinuxRemove } else { Advice::LinuxDontNeed };
        let (memory, held) = (link.memory.clone(), &self.shared.pages);
        let mut next = Next::Idle;
        for (index, ring) in link.rings.iter_mut().enumerate() {
            next = next.min(ring.answer_each(|mut chain| {
                let mut listed = [[0; 4]; MAX_PAGES];
                let count = chain.from_guest.read(listed.as_flattened_mut()).unwrap_or(0) / 4;
                for page in listed[..count].iter().copied().map(u32::from_le_bytes) {
                    if index == INFLATE {
                        let address = GuestAddress(u64::from(page) * PAGE as u64);
                        release(memory.get_slice(address, PAGE)?, advice);
                        held.store(held.load(Relaxed).saturating_add(1), Relaxed);
                    } else if index == DEFLATE {
                        held.store(held.load(Relaxed).saturating_sub(1), Relaxed);
                    }
                }
                if index == REPORTS {
                    chain.to_guest.slices().for_each(|slice| release(slice, advice));
                }
                Ok(0)
            })?);
        }
        Ok(next)
    }

    fn reset(&mut self) {
        self.shared.pages.store(0, Relaxed);
    }

    fn memo(&self) -> Result<Memo, SnapshotFault> {
        Ok(Memo::Balloon { pages: self.shared.pages.load(Relaxed), target: self.announced })
    }

    fn recall(&mut self, memo: &Memo) -> Result<bool, SnapshotFault> {
        let &Memo::Balloon { pages, target } = memo else { return Ok(false) };
        self.shared.pages.store(pages, Relaxed);
        // A new device shows a target of 0, so a guest that had another must be told this one's.
        self.announced = if target == 0 { 0 } else { !self.shared.target_pages.load(Relaxed) };
        Ok(true)
    }
}

/// The kernel refuses a start within a page, and a partial last page is left alone.
fn release(slice: VolatileSlice<'_>, advice: Advice) {
    let length = slice.len() / PAGE * PAGE;
    // SAFETY: the range is guest memory. It stays mapped, and nothing relies on its contents.
    #[allow(unsafe_code)]
    let _ = unsafe { madvise(slice.ptr_guard_mut().as_ptr().cast(), length, advice) };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::virtio::driver::{Driver, Part};

    #[test]
    fn only_whole_pages_that_were_given_up_are_released() {
        let balloon = Balloon::new();
        let control = balloon.control();
        let mut driver = Driver::new(balloon.into());
        driver.poke(0xf0000, &[7; 4 * PAGE]);
        driver.post(INFLATE, &[Part::Send(&[0xf0, 0, 0, 0].repeat(MAX_PAGES))]);
        driver.post(REPORTS, &[Part::Raw { address: 0xf2000, length: 6000, writable: true }]);
        driver.settle();
        let firsts = [0xf0000, 0xf1000, 0xf2000, 0xf3000].map(|page| driver.peek(page, 1)[0]);
        assert_eq!((firsts, control.size_mib()), ([0, 7, 0, 7], 1));

        driver.post(INFLATE, &[Part::Send(&[0xff; 4])]);
        driver.settle();
        assert!(driver.is_broken());
    }
}
