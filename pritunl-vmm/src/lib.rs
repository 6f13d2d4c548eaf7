#![doc = include_str!("../README.md")]

mod builder;
mod bus;
mod console;
mod control;
mod equipment;
mod error;
mod exit;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod kick;
mod kvm;
mod machine;
mod memory;
#[cfg(feature = "monitor")]
pub mod monitor;
mod restore;
mod snapshot;
#[cfg(test)]
mod testing;
mod virtio;
mod vm;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::sync::{Mutex, MutexGuard, PoisonError};

use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

pub use builder::VmBuilder;
pub use error::{KernelFault, KvmFault, VmError};
pub use exit::{Crash, Exit};
pub use files::{Initramfs, Kernel};
pub use kvm::probe;
pub use restore::RestoreBuilder;
pub use snapshot::{Snapshot, SnapshotFault};
pub use virtio::{
    Balloon, BalloonControl, Block, BlockBackend, Device, DiskError, Entropy, FromGuest, Net,
    NetBackend, Offloads, RateLimit, ReadOnlyFolder, SharedFolder, ToGuest, Vsock, VsockBackend,
};
pub use vm::Vm;

const MIB: u64 = 1 << 20;
/// Below a huge page, so that the few pages in use are all that is resident.
const THREAD_STACK: usize = 1 << 20;

fn event() -> std::io::Result<EventFd> {
    EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC)
}

/// Ignores poisoning: a VM must still stop and release everything after one of its threads panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
