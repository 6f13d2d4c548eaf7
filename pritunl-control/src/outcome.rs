//! What a request did, or would do, in the user's terms.

use pritunl_spec::{Diagnostic, Kind};

use crate::Id;

/// What a request did, or in a dry run would do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The world's revision afterwards.
    pub revision: u64,
    /// Each change, in order. Empty if all was as wanted already.
    pub changes: Vec<Change>,
    /// Warnings about the files that were applied.
    pub warnings: Vec<Finding>,
    /// Anything else that the user should know.
    pub notes: Vec<String>,
    /// The deployments that the request concerns, to wait for.
    pub deployments: Vec<Id>,
    /// The units that it concerns as a whole, with whatever deployments they come to have.
    pub units: Vec<Id>,
    /// Those of them whose rollout it began.
    pub rollouts: Vec<Id>,
    /// The number of the run that it asked for.
    pub run: Option<u64>,
}

/// One change.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// What happens.
    pub action: Action,
    /// What it happens to. A deployment is an [`Instance`](Kind::Instance).
    pub kind: Kind,
    /// Its name, such as `web` or `web/2`.
    pub name: String,
    /// The particulars, or nothing.
    pub detail: String,
}

/// What a [`Change`] does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Makes something new.
    Create,
    /// Changes what exists.
    Update,
    /// Stops and erases.
    Destroy,
    /// Stops a deployment, and boots it again.
    Reboot,
    /// Runs a deployment's failed blocks again.
    Retry,
    /// Moves a deployment to another commit.
    Migrate,
    /// Stops a deployment, and keeps its root.
    Archive,
    /// Boots an archived deployment.
    Restore,
}

impl Action {
    /// The verb, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Destroy => "destroy",
            Self::Reboot => "reboot",
            Self::Retry => "retry",
            Self::Migrate => "migrate",
            Self::Archive => "archive",
            Self::Restore => "restore",
        }
    }
}

/// A diagnostic, and the file that it is about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The path that the file was submitted with.
    pub path: String,
    /// The problem.
    pub diagnostic: Diagnostic,
}
