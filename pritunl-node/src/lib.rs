#![doc = include_str!("../README.md")]

mod board;
mod builder;
#[cfg(feature = "qemu")]
mod choice;
pub mod conformance;
mod disks;
mod error;
mod files;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod health;
#[cfg(feature = "sandbox")]
mod host;
mod images;
#[cfg(feature = "sandbox")]
mod jail;
mod logs;
mod membership;
mod memory;
#[cfg(feature = "microvm")]
mod microvm;
mod node;
mod orders;
mod peers;
mod plans;
mod ports;
mod programs;
#[cfg(feature = "publisher")]
mod publisher;
#[cfg(feature = "qemu")]
mod qemu;
mod reconciler;
mod reporter;
mod results;
mod runtime;
#[cfg(feature = "sandbox")]
mod sandbox;
mod stand_in;
mod storage;
mod supervisor;
mod topology;

pub use builder::{NodeBuilder, halt};
#[cfg(feature = "qemu")]
pub use choice::{Choice, Preference};
pub use disks::{DiskStore, Snapshot};
pub use error::NodeError;
#[doc(hidden)]
pub use files::write_sparse;
#[cfg(feature = "sandbox")]
pub use host::{StaticProgram, UserNamespace};
pub use images::{CachedImage, ImageStore, ImportFormat, PullProgress};
pub use logs::{LogEntry, LogReader};
pub use membership::Membership;
pub use memory::MemoryRuntime;
#[cfg(feature = "microvm")]
pub use microvm::{KernelBuild, KernelBuildError, MicroVm, MicroVmHost, MicroVmOptions};
pub use node::Node;
pub use peers::Peers;
pub use ports::port_probe;
#[cfg(feature = "publisher")]
pub use publisher::Publisher;
#[cfg(feature = "qemu")]
pub use qemu::Qemu;
pub use runtime::{
    Channel, DiskImage, End, Guest, Machine, RootImage, Runtime, Seed, Volume, VolumeSource,
};
#[cfg(feature = "sandbox")]
pub use sandbox::Sandbox;
pub use storage::Storage;
