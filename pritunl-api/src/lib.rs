//! The HTTP API of Pods: its wire types, a `Client` and a `Server`.
//!
//! The server puts a control plane and its [`Guests`] on a Unix socket. Whoever may open the
//! socket may do everything. With the `tls` feature it serves on TCP too, to nodes that have an
//! `Identity` from the cluster's `Authority` and to users who have a token.
//!
//! ```
//! use std::sync::Arc;
//! use pritunl_api::{Client, Daemon, MemoryGuests, Server};
//! use pritunl_control::{Control, MemoryStore, SealingKey};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let socket = folder.path().join("api.sock");
//! let store = Arc::new(MemoryStore::default());
//! let control = Control::builder(store, SealingKey::generate()?).open().await?;
//! let server = Server::new(control, Arc::new(MemoryGuests::default()), Daemon::new("none"));
//! tokio::spawn(server.serve(tokio::net::UnixListener::bind(&socket)?));
//!
//! let status = Client::new(&socket, "acme").status().await?;
//! assert_eq!((status.daemon.pid, status.units.len()), (std::process::id(), 0));
//! # Ok(())
//! # }
//! ```

#[cfg(any(feature = "client", feature = "server"))]
mod bodies;
#[cfg(feature = "client")]
mod client;
mod cluster;
mod disks;
mod exec;
#[cfg(any(feature = "client", feature = "server"))]
mod frames;
mod guests;
mod images;
mod paging;
mod runs;
#[cfg(feature = "server")]
mod server;
#[cfg(any(feature = "server", feature = "tls"))]
mod severable;
mod status;
mod templates;
#[cfg(feature = "tls")]
mod tls;
mod wire;

#[cfg(feature = "tls")]
pub use client::Remote;
#[cfg(feature = "client")]
pub use client::{Client, ClientError};
pub use cluster::{AuditEntry, Caller, Login, NodeState, NodeStatus, Room, TokenStatus};
pub use disks::{ByteStream, DiskStatus, Disks, MemoryDisks, Snapshot};
pub use exec::{ExecInput, ExecOutput, ExecRequest, Terminal};
pub use guests::{Guests, MemoryGuests, Screen};
pub use images::{Image, ImageFormat, Images, MemoryImages, PullEvent};
pub use paging::{Page, Paging};
pub use pritunl_control::{
    Backup, BlockResult, BlockState, Consumption, DiskForm, Explanation, Field, Form, Graph, Link,
    LinkKind, Reach, ReachStep, Readiness, RolloutOptions, RolloutState, ServiceLink, Settings,
    Strategy, Summary, Tally,
};
pub use runs::{Admission, Condition, DutyStatus, Run, RunState, Runs};
#[cfg(feature = "server")]
pub use server::Server;
pub use status::{
    Daemon, DeploymentStatus, Health, Outlook, PodStatus, RolloutStatus, State, Status, Trouble,
    UnitStatus, Update,
};
pub use templates::TemplateStatus;
#[cfg(feature = "tls")]
pub use tls::{Authority, Identity, TlsError};
pub use wire::{
    Change, Commit, CommitContents, Commits, Event, Finding, LogLine, LogOptions, Outcome,
    PodUpload, Problem, UnitSource,
};

/// The most bytes that a request's body may have.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
