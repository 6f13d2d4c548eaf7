//! What runs inside a guest of Pods, and the host's means of talking to it.

mod assignment;
mod exec;
#[cfg(feature = "host")]
mod host;
pub mod protocol;
mod status;

pub use assignment::{Assignment, Boot, Interface};
pub use exec::{ExecEvent, ExecRequest, Terminal};
#[cfg(feature = "host")]
pub use host::{Agent, Events, ExecClosed, ExecInput, ExecOutput};
pub use protocol::ProtocolError;
pub use status::{Event, Exit, Failure, LogLine, ServiceStatus, Stage, Status};
