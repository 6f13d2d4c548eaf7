//! A unit's move to a commit, a batch at a time.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Id;

/// How a rollout brings a deployment to its commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// Migrates it, and reboots it if a change waits for that.
    InPlace,
    /// Destroys it, and creates another.
    Replace,
}

/// What is asked of a rollout. The default goes to the newest commit, one deployment at a time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RolloutOptions {
    /// A commit's index, or the start of its id.
    pub commit: Option<String>,
    /// Without one, it replaces only if a change needs that.
    pub strategy: Option<Strategy>,
    /// How many deployments change together.
    pub batch: u32,
    /// How many replacements may start before those that they replace have stopped.
    pub surge: u32,
    /// How long a batch has to become healthy.
    pub timeout_seconds: u32,
}

impl Default for RolloutOptions {
    fn default() -> Self {
        Self { commit: None, strategy: None, batch: 1, surge: 1, timeout_seconds: 600 }
    }
}

/// How far a rollout has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RolloutState {
    /// On its way.
    Running,
    /// It failed, and is going back.
    Reverting,
    /// It arrived.
    Done,
    /// It failed, and has gone back.
    Reverted,
    /// It failed, and has stopped where it is.
    Halted,
}

impl RolloutState {
    /// Whether it has steps still to take.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Reverting)
    }
}

/// A unit's latest rollout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rollout {
    /// How far it has come.
    pub state: RolloutState,
    /// The commit that it is heading for, which changes if it reverts.
    pub target: Id,
    /// How it gets there.
    pub strategy: Strategy,
    /// What went wrong.
    pub failure: Option<String>,
    /// The commit that it came from, until it goes back there.
    pub(crate) origin: Option<Id>,
    /// Whether a failure sends it back.
    pub(crate) reverts: bool,
    /// Whether it is part of an appliance's patch.
    #[serde(default)]
    pub(crate) is_patch: bool,
    pub(crate) batch: u32,
    pub(crate) surge: u32,
    pub(crate) timeout: Duration,
    /// Deployments with a lower sequence are replaced even if they run the target.
    pub(crate) renew_below: u64,
    /// The batch that has yet to become healthy, and when it must have.
    pub(crate) watched: Vec<Id>,
    pub(crate) deadline: Option<Timestamp>,
}
