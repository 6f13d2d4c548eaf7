//! The wanted state of Pods: organisations, pods, units, commits and deployments, and the planner
//! that keeps them in step. It never touches the kernel or a guest.
//!
//! [`Control`] turns each request into one transaction on a [`Store`], and publishes the result as
//! an immutable [`World`]. Nodes read their assignments from that and [`Report`] back.
//!
//! ```
//! use std::sync::Arc;
//! use pritunl_control::{Control, MemoryStore, NodeOffer, PodSource, SealingKey};
//! use pritunl_spec::SourceFile;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Arc::new(MemoryStore::default());
//! let control = Control::builder(store, SealingKey::generate()?).open().await?;
//! control.register_node(NodeOffer::new("local", "local", "sandbox")).await?;
//!
//! let unit = "```yaml\n{name: web, kind: instance, count: 2, zone: +/zone/local, \
//!     shape: +/shape/small, vpc: +/vpc/vpc, subnet: +/subnet/primary, image: +/image/host}\n```";
//! control.apply("acme", &PodSource::new("shop", vec![SourceFile::new("web.md", unit)])).await?;
//! assert_eq!(control.world().deployments().count(), 2);
//! # Ok(())
//! # }
//! ```

mod acme;
mod activity;
mod appliances;
mod apply;
mod backup;
mod builds;
mod catalogue;
mod clock;
mod cluster;
mod codec;
pub mod conformance;
mod control;
mod credentials;
mod defaults;
mod disk;
mod domains;
mod draft;
mod error;
mod feature;
mod follow;
mod full_machine;
mod history;
mod id;
mod images;
mod impact;
mod inquiries;
mod logins;
mod membership;
mod node;
mod operations;
mod outcome;
mod planner;
mod plans;
mod ports;
mod records;
mod revisions;
mod rollout;
mod store;
mod timetable;
mod tokens;
mod troubles;
mod world;

pub use acme::{AcmeOrder, Issued};
pub use activity::{BlockResult, BlockState, Consumption};
pub use appliances::{Field, Form, Readiness, ServiceLink, Settings, Summary, Template};
pub use apply::PodSource;
pub use backup::Backup;
pub use clock::{Clock, FixedClock, SystemClock};
pub use codec::SealingKey;
pub use control::{Control, ControlBuilder};
pub use disk::{DEFAULT_DISK_CLASS, Disk, DiskForm};
pub use domains::{GuestNames, PublishedDomain};
pub use error::ControlError;
pub use feature::Feature;
pub use full_machine::FullMachine;
pub use history::Event;
pub use id::Id;
pub use images::WantedImage;
pub use inquiries::{Explanation, Graph, Link, LinkKind, Reach, ReachStep, Traffic};
pub use node::{HostNetwork, Node, NodeOffer, Share, Underlay};
pub use outcome::{Action, Change, Finding, Outcome};
pub use planner::{Blocked, Plan, Step, plan};
pub use plans::PlanWatch;
pub use ports::{PortProbe, PortRanges};
pub use records::{Commit, Condition, Deployment, Pod, PublicAddress, Report, Stage, Unit};
pub use rollout::{Rollout, RolloutOptions, RolloutState, Strategy};
#[cfg(feature = "embedded")]
pub use store::EmbeddedStore;
pub use store::{Batch, MemoryStore, Store, StoreError, Write};
#[cfg(feature = "etcd")]
pub use store::{EtcdStore, EtcdStoreBuilder};
pub use timetable::{KEPT_OUTPUT_BYTES, Run, Timetable, Trigger, Verdict};
pub use tokens::Token;
pub use troubles::Trouble;
pub use world::{Awaited, Changes, Segment, Selection, Tally, Usage, Vpc, World};
