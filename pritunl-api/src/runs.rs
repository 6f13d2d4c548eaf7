//! Jobs, reactors and inhibitors. What Kubirds has too is spelt as it is there.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::Time;

/// What is known of a job, a reactor or an inhibitor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DutyStatus {
    /// Whether it takes effect.
    pub phase: Admission,
    /// Why it does not.
    pub failure_reasons: Vec<String>,
    /// The result of its last complete run. Cancelled runs do not count.
    pub last_state: RunState,
    /// When that was seen.
    #[schemars(with = "Option<Time>")]
    pub last_state_seen: Option<Timestamp>,
    /// `Pending` and `Completed`, once it has had a run.
    pub conditions: Vec<Condition>,
    /// A job's next occurrence.
    #[schemars(with = "Option<Time>")]
    pub next_run: Option<Timestamp>,
    /// How many runs it has had.
    pub run_count: u64,
    /// An inhibitor whose window holds a job back just now.
    pub inhibited_by: Option<String>,
}

/// Whether a job, a reactor or an inhibitor takes effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Admission {
    /// It does.
    Accepted,
    /// It does not, for the reasons that are given.
    Rejected,
}

/// How a run is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RunState {
    /// There has been none with a result.
    Unknown,
    /// Its guest has not started.
    Pending,
    /// Its blocks are running.
    Running,
    /// Every block succeeded.
    Succeeded,
    /// A block failed, its time ran out or it could not start.
    Failed,
    /// It was cut short, and has no result.
    Cancelled,
}

/// Something that a client can wait for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// `Pending` or `Completed`.
    pub r#type: String,
    /// `True` or `False`.
    pub status: String,
    /// When that last changed.
    #[schemars(with = "Time")]
    pub last_transition_time: Timestamp,
}

/// A job or a reactor at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Runs {
    /// Rises with every change.
    pub revision: u64,
    /// What is known of it.
    #[serde(flatten)]
    pub status: DutyStatus,
    /// Those that are going or are kept, oldest first.
    pub runs: Vec<Run>,
    /// The `cursor` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// One run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Run {
    /// Its place among its unit's runs, from 1.
    pub number: u64,
    /// How it is doing.
    pub state: RunState,
    /// What reactors see as `UNIT_STATE`.
    pub exit_code: Option<u8>,
    /// What it waits for, or why it did not succeed.
    pub detail: Option<String>,
    /// The occurrence that it is for, if a schedule asked.
    #[schemars(with = "Option<Time>")]
    pub occurrence: Option<Timestamp>,
    /// The run that it reacts to, as `POD:UNIT#NUMBER`.
    pub trigger: Option<String>,
    /// The id of its guest, while there is one.
    pub deployment: Option<String>,
    /// When it was asked for.
    #[schemars(with = "Time")]
    pub created: Timestamp,
    /// When its guest was started.
    #[schemars(with = "Option<Time>")]
    pub started: Option<Timestamp>,
    /// When its guest was gone and its reactors had run.
    #[schemars(with = "Option<Time>")]
    pub completed: Option<Timestamp>,
    /// The last 2,048 bytes that its blocks printed, once it has ended.
    pub output: String,
}

impl fmt::Display for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
