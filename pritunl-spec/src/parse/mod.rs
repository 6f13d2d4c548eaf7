//! From text to specs. Every reader goes on after a problem, so one pass reports them all.

#[cfg(feature = "appliance")]
mod appliance;
mod assist;
mod attributes;
mod blocks;
mod checks;
mod code;
mod commit;
mod dns;
mod domain;
mod duty;
mod fence;
mod field;
mod files;
mod firewall;
mod form;
mod grammar;
mod image;
mod journal;
mod machine;
mod machine_form;
mod manifest;
mod mounts;
mod network;
mod outline;
mod pod;
mod report;
mod resource_form;
mod resources;
mod schema;
mod secret;
mod supplies;
mod text;
mod tree;
mod unit;
mod unit_signs;
mod yaml;

#[cfg(feature = "appliance")]
pub use appliance::{ApplianceFile, parse_appliance, parse_values};

pub use assist::{Completion, CompletionKind, Cursor};
pub use grammar::duration as parse_duration;
pub use manifest::{ManifestFile, Namespace};
pub use pod::{PodFiles, parse_pod};
pub use resources::{ResourceFile, parse_resources};
pub use schema::{resource_schema, unit_schema};
pub use unit::{UnitFile, parse_unit};

/// How deep Markdown containers or YAML collections may nest.
const MAX_DEPTH: usize = 32;

/// A range of bytes in the normalised text of the file.
type At = std::ops::Range<usize>;
