//! Markdown service descriptions as typed specs and diagnostics.

mod block;
mod commit;
mod diagnostic;
mod domain;
mod firewall;
mod journal;
mod keyword;
mod limits;
mod reference;
mod resource;
mod source_file;
mod suggest;
mod unit;

pub use block::{Block, Language, Phase};
pub use commit::CommitId;
pub use diagnostic::{Diagnostic, Severity, Span};
pub use domain::{Domain, Record, Select};
pub use firewall::{AddressKind, Firewall, PortRange, Protocol, Rule, Source};
pub use journal::{Input, InputSource, Journal};
pub use limits::{MAX_RESOURCES_BYTES, MAX_SECRET_BYTES, MAX_UNIT_BYTES};
pub use reference::{Kind, Query, Reference, ReferenceError, is_valid_name};
pub use resource::{Declaration, Filesystem, Resource, Sensitive};
pub use source_file::SourceFile;
pub use unit::{
    CloudType, Failover, Machine, Mount, MountSource, NodePort, Transport, UnitKind, UnitSpec,
};
