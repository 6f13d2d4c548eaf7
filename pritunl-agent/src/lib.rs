//! What runs inside a guest of Pods, and the host's means of talking to it.
//!
//! | part | job | feature |
//! | --- | --- | --- |
//! | [`Engine`] | decides which block runs when, through the [`Executor`] seam | none |
//! | [`Metadata`] | the seam behind `pci get` | none |
//! | [`protocol`] | messages to bytes and back | none |
//! | `Agent` | the host's end of the protocol, on tokio | `host` |
//! | `guest` | real shells and Python, init, and the `pci` commands | `guest` |
//!
//! [`Engine`] has an example, and `examples/run_blocks.rs` runs real blocks with no guest at all.

mod assignment;
mod engine;
mod exec;
#[cfg(any(feature = "guest", feature = "host"))]
mod grow;
#[cfg(feature = "guest")]
pub mod guest;
#[cfg(feature = "host")]
mod host;
mod metadata;
pub mod protocol;
mod status;

pub use assignment::{Assignment, Boot, Interface, Volume, VolumeKind};
pub use engine::{
    Delivery, Engine, Executor, Job, MemoryExecutor, Outcome, Progress, ServiceError,
};
pub use exec::{ExecEvent, ExecRequest, Terminal};
#[cfg(any(feature = "guest", feature = "host"))]
pub use grow::grow_filesystem;
#[cfg(feature = "host")]
pub use host::{Agent, Events, ExecClosed, ExecInput, ExecOutput};
pub use metadata::{Format, Metadata, MetadataError};
pub use protocol::ProtocolError;
pub use status::{
    CheckState, CheckStatus, Event, Exit, Failure, LogLine, ServiceStatus, Stage, Status,
};
