//! Virtio 1.2 devices and their MMIO transport.
//!
//! A vCPU's writes to the registers reach a [`MmioDevice`]. It hands the queues to a thread of the
//! device's own, where an [`engine::Engine`] drives the device's [`Model`].

mod balloon;
mod block;
mod buffers;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod driver;
mod engine;
mod entropy;
mod fs;
mod mmio;
mod net;
mod registers;
mod ring;
mod state;
#[cfg(feature = "monitor")]
mod syscalls;
mod vsock;
mod worker;

use std::os::unix::net::UnixStream;
use std::time::Instant;
use std::{fmt, io};

pub use self::balloon::{Balloon, BalloonControl};
pub use self::block::{Block, BlockBackend, DiskError, RateLimit};
pub use self::buffers::{FromGuest, ToGuest};
use self::engine::{Link, Poller};
pub use self::entropy::Entropy;
pub use self::fs::{ReadOnlyFolder, SharedFolder};
pub(crate) use self::mmio::MmioDevice;
pub use self::net::{Net, NetBackend, Offloads};
pub(crate) use self::registers::Registers;
pub(crate) use self::state::DeviceState;
use self::state::Memo;
#[cfg(feature = "monitor")]
pub(crate) use self::syscalls::{FOLDER_SYSCALLS, IOCTLS, SYSCALLS};
pub use self::vsock::{Vsock, VsockBackend};
use crate::SnapshotFault;

/// Any of the devices, ready for [`VmBuilder::device`](crate::VmBuilder::device).
pub struct Device {
    model: Box<dyn Model>,
    /// Leads to the process that serves the queues, if another does.
    server: Option<io::Result<UnixStream>>,
}

impl Device {
    fn new(model: impl Model) -> Self {
        Self { model: Box::new(model), server: None }
    }

    pub(crate) fn needs_shared_memory(&self) -> bool {
        self.server.is_some()
    }

    /// Readies this device to go on for a saved one, which was at `place` among the guest's.
    pub(crate) fn take_over(
        &mut self,
        saved: &DeviceState,
        place: u32,
    ) -> Result<(), SnapshotFault> {
        let Description { id, features, queues, .. } = self.model.describe();
        let is_alike = id == saved.id
            && saved.setup.queues.iter().map(|it| it.max_size).eq(queues.iter().copied())
            && (!saved.setup.activated
                || saved.setup.accepted & !(features | mmio::TRANSPORT_FEATURES) == 0);
        match is_alike && self.model.recall(&saved.work.memo)? {
            true => Ok(()),
            false => Err(SnapshotFault::Devices(format!(
                "another kind or size of device at place {place}"
            ))),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("id", &self.model.describe().id).finish_non_exhaustive()
    }
}

/// What a driver sees of a device before it starts it.
struct Description {
    id: u32,
    /// Beside those of the transport and the rings.
    features: u64,
    /// The largest size of each queue.
    queues: &'static [u16],
    config: Vec<u8>,
}

/// What one kind of device does. It is called from one thread, and never waits for the guest.
trait Model: Send + 'static {
    fn describe(&self) -> Description;

    /// Called once, before the guest runs.
    fn prepare(&mut self, _: &Poller) -> io::Result<()> {
        Ok(())
    }

    /// A watched descriptor has become ready. This comes whether or not the device is running.
    fn notice(&mut self, _token: u64) {}

    /// The driver has started the device, or a pause has ended.
    fn start(&mut self, _: &mut Link) -> Result<(), Fault> {
        Ok(())
    }

    /// Does a bounded share of whatever there is to do.
    fn serve(&mut self, link: &mut Link) -> Result<Next, Fault>;

    /// After this, nothing may touch guest memory until `start`.
    fn stop(&mut self, _: &mut Link) -> Result<(), Fault> {
        Ok(())
    }

    /// Forgets the driver, and every buffer taken from it.
    fn reset(&mut self) {}

    /// What it must remember to go on elsewhere. It is stopped.
    fn memo(&self) -> Result<Memo, SnapshotFault> {
        Ok(Memo::Nothing)
    }

    /// Called before `prepare`. Returns whether it can go on for the device that left this.
    fn recall(&mut self, memo: &Memo) -> Result<bool, SnapshotFault> {
        Ok(matches!(memo, Memo::Nothing))
    }
}

/// When a device wants its next turn, if no event comes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Next {
    Now,
    At(Instant),
    Idle,
}

/// Why a device cannot go on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The driver broke the protocol. The device does nothing more until it is reset.
    Driver,
    /// What stands behind the device is gone, and the guest would wait for it for ever.
    Backend,
}

impl From<virtio_queue::Error> for Fault {
    fn from(_: virtio_queue::Error) -> Self {
        Self::Driver
    }
}

impl From<vm_memory::GuestMemoryError> for Fault {
    fn from(_: vm_memory::GuestMemoryError) -> Self {
        Self::Driver
    }
}

/// The mask of these feature bits.
const fn features(mut bits: &[u32]) -> u64 {
    let mut mask = 0;
    while let [bit, rest @ ..] = bits {
        (mask, bits) = (mask | 1 << *bit, rest);
    }
    mask
}
