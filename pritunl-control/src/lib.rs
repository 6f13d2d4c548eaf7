#![doc = include_str!("../README.md")]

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
mod deadlines;
mod defaults;
mod disk;
mod domains;
mod draft;
mod error;
mod feature;
mod follow;
mod full_machine;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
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
mod sealing;
mod store;
#[cfg(feature = "embedded")]
mod store_folder;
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
use planner::Blocked;
/// For this crate's tests. Not part of the API, which has [`Control::dry_run`].
#[doc(hidden)]
pub use planner::plan;
pub use plans::PlanWatch;
pub use ports::{PortProbe, PortRanges};
pub use records::{Commit, Condition, Deployment, Pod, PublicAddress, Report, Stage, Unit};
pub use rollout::{Rollout, RolloutOptions, RolloutState, Strategy};
pub use sealing::SealingKey;
#[cfg(feature = "embedded")]
pub use store::EmbeddedStore;
pub use store::{Batch, MemoryStore, Store, StoreError, Write};
#[cfg(feature = "etcd")]
pub use store::{EtcdStore, EtcdStoreBuilder};
#[cfg(feature = "embedded")]
pub use store_folder::StoreFolder;
pub use timetable::{KEPT_OUTPUT_BYTES, Run, Timetable, Trigger, Verdict};
pub use tokens::Token;
pub use troubles::Trouble;
pub use world::{Awaited, Changes, Segment, Selection, Tally, Usage, Vpc, World};
