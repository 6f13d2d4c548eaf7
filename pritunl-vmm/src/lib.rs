//! A minimal KVM monitor: configuration in, a handle and events out.
mod error;
mod exit;
mod kvm;
#[cfg(feature = "monitor")]
pub mod monitor;

pub use error::{KernelFault, KvmFault, VmError};
pub use exit::{Crash, Exit};
pub use kvm::probe;
