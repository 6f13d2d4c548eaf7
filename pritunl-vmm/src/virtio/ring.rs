//! One queue: takes requests from the driver, checks them, and hands them back.

use std::num::Wrapping;
use std::sync::atomic::{Ordering, fence};

use virtio_bindings::virtio_ring::VRING_AVAIL_F_NO_INTERRUPT;
use virtio_queue::{Queue, QueueOwnedT, QueueState, QueueT};
use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap};

use super::buffers::MAX_PIECES;
use super::{Fault, FromGuest, Next, ToGuest};

/// A ring starts with its flags and its index.
const INDEX: u64 = 2;
const ENTRIES: u64 = 4;

/// One request. It points into guest memory, which the engine keeps for longer than any model.
#[derive(Debug, Default)]
pub(super) struct Chain {
    pub(super) head: u16,
    pub(super) from_guest: FromGuest<'static>,
    pub(super) to_guest: ToGuest<'static>,
}

pub(super) struct Ring {
    pub(super) queue: Queue,
    memory: GuestMemoryMmap,
    /// The used index that the driver has been shown.
    published: Wrapping<u16>,
}

impl Ring {
    pub(super) fn new(state: QueueState, memory: &GuestMemoryMmap) -> Result<Self, Fault> {
        let queue = Queue::try_from(state)?;
        let ring = Self { queue, memory: memory.clone(), published: Wrapping(state.next_used) };
        // From here on, no address in the rings can overflow.
        ring.queue.is_valid(memory).then_some(ring).ok_or(Fault::Driver)
    }

    pub(super) fn size(&self) -> usize {
        self.queue.size().into()
    }

    /// The next request. If there is none, the driver has been asked to signal the next.
    pub(super) fn pop(&mut self) -> Result<Option<Chain>, Fault> {
        match self.try_pop()? {
            None if self.queue.enable_notification(&self.memory)? => self.try_pop(),
            chain => Ok(chain),
        }
    }

    fn try_pop(&mut self) -> Result<Option<Chain>, Fault> {
        let Some(descriptors) = self.queue.iter(&self.memory)?.next() else { return Ok(None) };
        let mut chain = Chain { head: descriptors.head_index(), ..Chain::default() };
        for descriptor in descriptors.take(MAX_PIECES) {
            let slice = self.memory.get_slice(descriptor.addr(), descriptor.len() as usize)?;
            let pieces = match descriptor.is_write_only() {
                true => &mut chain.to_guest.0,
                false => &mut chain.from_guest.0,
            };
            // SAFETY: chains go only to a model, which the engine drops before the memory, and
            // which lends them to backends for the length of a call.
            #[allow(unsafe_code)]
            unsafe {
                pieces.push(slice);
            }
            if !descriptor.has_next() {
                return Ok(Some(chain));
            }
        }
        // It loops, is too long, or leads nowhere.
        Err(Fault::Driver)
    }

    /// Hands a request back. The driver sees it after [`publish`](Self::publish).
    pub(super) fn put(&mut self, head: u16, written: usize) -> Result<(), Fault> {
        let written = u32::try_from(written).map_err(|_| Fault::Driver)?;
        let next = self.queue.next_used();
        let place = self.queue.used_ring() + ENTRIES + 8 * u64::from(next % self.queue.size());
        self.memory.write_obj([u32::from(head).to_le(), written.to_le()], GuestAddress(place))?;
        self.queue.set_next_used(next.wrapping_add(1));
        Ok(())
    }

    /// Shows all that was put in one step, as a frame in several buffers requires. Returns whether
    /// the driver wants an interrupt.
    pub(super) fn publish(&mut self) -> Result<bool, Fault> {
        let new = Wrapping(self.queue.next_used());
        let old = std::mem::replace(&mut self.published, new);
        if new == old {
            return Ok(false);
        }
        let index = GuestAddress(self.queue.used_ring() + INDEX);
        self.memory.store(new.0.to_le(), index, Ordering::Release)?;
        fence(Ordering::SeqCst);

        let load = |offset| {
            let place = GuestAddress(self.queue.avail_ring() + offset);
            self.memory.load(place, Ordering::Relaxed).map(u16::from_le)
        };
        if !self.queue.event_idx_enabled() {
            return Ok(u32::from(load(0)?) & VRING_AVAIL_F_NO_INTERRUPT == 0);
        }
        let wanted = Wrapping(load(ENTRIES + 2 * u64::from(self.queue.size()))?);
        Ok(new - wanted - Wrapping(1) < new - old)
    }

    /// Answers up to a ring's worth of requests. `answer` returns how much it wrote.
    pub(super) fn answer_each(
        &mut self,
        mut answer: impl FnMut(Chain) -> Result<usize, Fault>,
    ) -> Result<Next, Fault> {
        for _ in 0..self.size() {
            let Some(chain) = self.pop()? else { return Ok(Next::Idle) };
            let head = chain.head;
            self.put(head, answer(chain)?)?;
        }
        Ok(Next::Now)
    }
}
