//! Drives one device: its events, its turns, and the orders that start and stop it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use virtio_bindings::virtio_config::VIRTIO_CONFIG_S_NEEDS_RESET;
use virtio_bindings::virtio_mmio::VIRTIO_MMIO_STATUS;
use virtio_queue::{QueueState, QueueT};
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

use super::ring::Ring;
use super::state::Work;
use super::{Fault, Model, Next, Registers};
use crate::SnapshotFault;

/// The token of an event that only ends the wait.
const WAKE: u64 = u64::MAX;
/// Longer waits would need a newer system call.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// Reports each descriptor once whenever it becomes ready, so eventfds need never be read.
pub(super) struct Poller(OwnedFd);

impl Poller {
    /// [`Model::notice`] gets the token. The watch ends when the descriptor is closed.
    pub(super) fn watch(&self, fd: impl AsFd, token: u64, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(token), flags | EventFlags::ET)?)
    }

    pub(super) fn wake_on(&self, event: &EventFd) -> io::Result<()> {
        // SAFETY: the event is borrowed for longer than the descriptor is.
        #[allow(unsafe_code)]
        self.watch(unsafe { BorrowedFd::borrow_raw(event.as_raw_fd()) }, WAKE, EventFlags::IN)
    }
}

/// What a model has of the guest.
pub(super) struct Link {
    /// What the driver accepted.
    pub(super) features: u64,
    /// Those that the driver has set up, from the first on.
    pub(super) rings: Vec<Ring>,
    /// Signalled when the driver adds to the queue of the same index.
    pub(super) kicks: Arc<[EventFd]>,
    pub(super) registers: Arc<Registers>,
    pub(super) poller: Poller,
    pub(super) memory: GuestMemoryMmap,
}

impl Link {
    pub(super) fn has(&self, feature: u32) -> bool {
        self.features & 1 << feature != 0
    }

    pub(super) fn ring(&mut self, index: usize) -> Result<&mut Ring, Fault> {
        self.rings.get_mut(index).ok_or(Fault::Driver)
    }

    /// Shows the driver all that has been handed back so far.
    pub(super) fn publish(&mut self) -> Result<(), Fault> {
        let mut wanted = false;
        for ring in &mut self.rings {
            wanted |= ring.publish()?;
        }
        if wanted {
            self.registers.interrupt();
        }
        Ok(())
    }
}

pub(super) enum Order {
    Activate {
        features: u64,
        queues: Vec<QueueState>,
    },
    Reset,
    Pause,
    Resume,
    /// Only while paused.
    Save(SyncSender<Result<Work, SnapshotFault>>),
}

pub(super) struct Engine {
    /// Before the link, since the buffers that it holds point into the link's memory.
    model: Box<dyn Model>,
    pub(super) link: Link,
    /// Whether the driver has started the device, and has not broken it since.
    active: bool,
    paused: bool,
    next: Next,
    /// Set for good by [`Fault::Backend`].
    pub(super) lost: bool,
}

impl Engine {
    pub(super) fn new(
        mut model: Box<dyn Model>,
        memory: GuestMemoryMmap,
        registers: Arc<Registers>,
        kicks: Arc<[EventFd]>,
    ) -> io::Result<Self> {
        let poller = Poller(epoll::create(CreateFlags::CLOEXEC)?);
        model.prepare(&poller)?;
        Ok(Self {
            model,
            link: Link { features: 0, rings: Vec::new(), kicks, registers, poller, memory },
            active: false,
            paused: false,
            next: Next::Idle,
            lost: false,
        })
    }

    pub(super) fn obey(&mut self, order: Order) {
        let was_running = self.is_running();
        let result = match order {
            Order::Activate { features, queues } => self.activate(features, queues),
            Order::Reset => {
                let stopped = if was_running { self.stop() } else { Ok(()) };
                self.forget_driver();
                stopped
            }
            Order::Pause => {
                self.paused = true;
                if was_running { self.stop() } else { Ok(()) }
            }
            Order::Resume => {
                self.paused = false;
                if was_running { Ok(()) } else { self.start() }
            }
            Order::Save(reply) => {
                let _ = reply.send(self.save());
                Ok(())
            }
        };
        result.unwrap_or_else(|fault| self.fail(fault));
    }

    pub(super) fn save(&self) -> Result<Work, SnapshotFault> {
        let answered = self.link.rings.iter().map(|ring| ring.queue.next_used());
        Ok(Work { answered: self.active.then(|| answered.collect()), memo: self.model.memo()? })
    }

    fn is_running(&self) -> bool {
        self.active && !self.paused
    }

    fn activate(&mut self, features: u64, queues: Vec<QueueState>) -> Result<(), Fault> {
        let rings = queues.into_iter().map(|state| Ring::new(state, &self.link.memory));
        self.link.rings = rings.collect::<Result<_, _>>()?;
        (self.link.features, self.active) = (features, true);
        self.start()
    }

    fn start(&mut self) -> Result<(), Fault> {
        if self.is_running() { self.model.start(&mut self.link) } else { Ok(()) }
    }

    fn stop(&mut self) -> Result<(), Fault> {
        self.model.stop(&mut self.link)?;
        self.link.publish()
    }

    fn forget_driver(&mut self) {
        self.active = false;
        self.model.reset();
        self.link.rings.clear();
    }

    fn fail(&mut self, fault: Fault) {
        self.lost |= fault == Fault::Backend;
        self.forget_driver();
        self.link.registers.set_bits(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_NEEDS_RESET);
        self.link.registers.announce_change();
    }

    /// Gives the device one turn. Returns whether it wants another at once.
    pub(super) fn serve(&mut self) -> bool {
        self.next = Next::Idle;
        if self.is_running() {
            let served = self.model.serve(&mut self.link);
            match self.link.publish().and(served) {
                Ok(next) => self.next = next,
                Err(fault) => self.fail(fault),
            }
        }
        self.next == Next::Now
    }

    /// How long the device is content to wait for an event.
    pub(super) fn patience(&self) -> Option<Duration> {
        match self.next {
            Next::Now => Some(Duration::ZERO),
            Next::At(time) => Some(time.saturating_duration_since(Instant::now())),
            Next::Idle => None,
        }
    }

    pub(super) fn wait(&mut self, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| limit.min(LONGEST_WAIT).try_into().ok());
        let mut events = [MaybeUninit::uninit(); 32];
        // Only a signal makes it fail, and an early turn does no harm.
        if let Ok((events, _)) = epoll::wait(&self.link.poller.0, &mut events, limit.as_ref()) {
            let tokens = events.iter().map(|event| { event.data }.u64());
            tokens.filter(|token| *token != WAKE).for_each(|token| self.model.notice(token));
        }
    }
}
