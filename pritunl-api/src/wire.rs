//! The bodies of requests and replies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pritunl_control::{RolloutOptions, Settings};
use pritunl_spec::{Attachment, Diagnostic, GuestFile, SourceFile};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A pod's files, to apply or to plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PodUpload {
    /// Its Markdown files, `resources.yaml`, `appliance.yaml` and manifests.
    pub files: Vec<SourceFile>,
    /// These are only some of its files, so what they leave out is kept.
    #[serde(default)]
    pub partial: bool,
    /// The other files that its units ship.
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// Rolls each unit that has changed out to its newest commit, in this way.
    pub rollout: Option<RolloutOptions>,
    /// What an appliance is deployed with.
    #[serde(default)]
    pub settings: Settings,
    /// Where an appliance's files come from, for people to read.
    pub origin: Option<String>,
}

impl PodUpload {
    /// A whole pod.
    pub fn new(files: Vec<SourceFile>) -> Self {
        let (partial, attachments, rollout, settings, origin) = Default::default();
        Self { files, partial, attachments, rollout, settings, origin }
    }
}

/// A unit's file as it was last applied, to edit and to apply again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UnitSource {
    /// Its pod.
    pub pod: String,
    /// That pod's [revision](crate::PodStatus::revision).
    pub revision: u64,
    /// Its one file, and those that it ships.
    pub upload: PodUpload,
}

/// What a request did, or in a plan would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// Each change, in order. Empty if all was as wanted already.
    pub changes: Vec<Change>,
    /// Warnings about the files.
    pub warnings: Vec<Finding>,
    /// Anything else that the user should know.
    pub notes: Vec<String>,
    /// The ids of the deployments that the request concerns, to wait for.
    pub deployments: Vec<String>,
    /// The ids of the units that it concerns as a whole, with whatever deployments they come to have.
    pub units: Vec<String>,
    /// Those of them whose rollout it began.
    pub rollouts: Vec<String>,
    /// The number of the run that it asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
}

/// One change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// `create`, `update`, `destroy`, `reboot`, `retry`, `migrate`, `archive` or `restore`.
    pub action: String,
    /// `pod`, `unit`, `deployment`, or the kind of a resource.
    pub kind: String,
    /// Its name, such as `web` or `web/2`.
    pub name: String,
    /// The particulars, or nothing.
    pub detail: String,
}

/// A diagnostic, and the file that it is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// The path that the file was sent with.
    pub path: String,
    /// The problem.
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

/// The body of every reply that is an error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Problem {
    /// A stable name for the reason.
    #[serde(rename = "error")]
    pub code: String,
    /// The reason.
    pub message: String,
    /// The errors and warnings in a pod's files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// What is wrong with each of an appliance's parameters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
}

impl Problem {
    /// A problem that is about no file.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        let (findings, parameters) = Default::default();
        Self { code: code.into(), message: message.into(), findings, parameters }
    }

    #[cfg(any(feature = "client", feature = "server"))]
    pub(crate) fn too_large() -> Self {
        let limit = crate::MAX_REQUEST_BYTES >> 20;
        Self::new("too_large", format!("a request is limited to {limit} MiB"))
    }
}

/// A unit's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Commits {
    /// Oldest first.
    pub commits: Vec<Commit>,
    /// The `cursor` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// One version of a unit's file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Commit {
    /// The commit id.
    pub id: String,
    /// Its place in the history, from 1.
    pub index: u32,
    /// When it was applied.
    #[schemars(with = "Time")]
    pub created: Timestamp,
    /// Whether it is the one that new deployments get.
    pub default: bool,
    /// How many deployments run it.
    pub deployments: usize,
}

/// All that is in a commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CommitContents {
    /// The commit id.
    pub id: String,
    /// Its place in the history, from 1.
    pub index: u32,
    /// The Markdown.
    pub text: String,
    /// The files that it ships.
    pub files: Vec<GuestFile>,
}

/// One line of a unit's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// Its unit's pod.
    pub pod: String,
    /// The unit, or what its deployment was called then.
    pub subject: String,
    /// The id of that deployment.
    pub deployment: Option<String>,
    /// What happened, and why.
    pub text: String,
}

/// Which of a deployment's logs to read. The default is all that there are now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Keep sending lines as they are printed.
    pub follow: bool,
    /// Start this many lines before the end.
    pub tail: Option<usize>,
    /// Only the lines of this source: a journal input's key, a service or a block.
    pub source: Option<String>,
}

/// One line that a deployment printed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LogLine {
    /// When its node received it.
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// What printed it: a block such as `initial:12`, a service, a journal input, `pci` or `node`.
    pub source: String,
    /// The line, without its end.
    pub text: String,
}

impl LogLine {
    /// A line from its parts.
    pub fn new(time: Timestamp, source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { time, source: source.into(), text: text.into() }
    }
}

/// The schema of a [`Timestamp`].
pub(crate) struct Time;

impl JsonSchema for Time {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "format": "date-time"})
    }
}
