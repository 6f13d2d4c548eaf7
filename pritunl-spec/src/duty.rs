//! Units that keep no machine running: jobs, reactors and inhibitors.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;

/// Labels or annotations.
pub type Labels = BTreeMap<String, String>;

/// When a unit's blocks run, if it keeps no deployments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Duty {
    /// On a schedule, or by hand.
    Job(Job),
    /// After the runs of jobs.
    Reactor(Reactor),
    /// Never. It keeps jobs from running.
    Inhibitor(Inhibitor),
}

impl Duty {
    /// When it recurs.
    pub fn timing(&self) -> Option<&Timing> {
        match self {
            Self::Job(job) => job.timing.as_ref(),
            Self::Reactor(_) => None,
            Self::Inhibitor(inhibitor) => Some(&inhibitor.timing),
        }
    }

    /// The jobs that it acts on.
    pub fn selector(&self) -> Option<&Selector> {
        match self {
            Self::Job(_) => None,
            Self::Reactor(Reactor { selector, .. })
            | Self::Inhibitor(Inhibitor { selector, .. }) => Some(selector),
        }
    }

    /// What bounds its runs, if it has any.
    pub fn limits(&self) -> Option<RunLimits> {
        match self {
            Self::Job(Job { limits, .. }) | Self::Reactor(Reactor { limits, .. }) => Some(*limits),
            Self::Inhibitor(_) => None,
        }
    }
}

/// A check or a chore. Each run gets a fresh guest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Without one, it runs only by hand.
    pub timing: Option<Timing>,
    /// What an occurrence does while an earlier run goes on.
    pub overlap: Overlap,
    /// What becomes of occurrences that passed unseen.
    pub missed: Missed,
    /// What bounds its runs.
    pub limits: RunLimits,
    /// What selectors look at.
    pub labels: Labels,
    /// What reactors are told beside those.
    pub annotations: Labels,
}

/// A schedule as it is written, which may not be valid: that rejects its unit, and no other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    /// A phrase, an RRULE or an iCalendar event.
    pub schedule: String,
    /// An ISO 8601 time; written as `startDate`.
    pub start: Option<String>,
    /// An IANA name.
    pub time_zone: Option<String>,
}

/// What bounds a unit's runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunLimits {
    /// How many complete runs are kept; at least 1.
    pub history: u32,
    /// How long one may take, from the start of its guest.
    pub timeout: Duration,
}

keywords! {
    /// What an occurrence does while an earlier run goes on.
    Overlap {
        /// Nothing.
        Skip = "skip",
        /// It cancels that run, and takes its place.
        Replace = "replace",
        /// It runs beside that one.
        Allow = "allow",
    }
}

keywords! {
    /// What becomes of occurrences that passed while no daemon could act on them.
    Missed {
        /// One run makes up for all of them.
        Once = "once",
        /// They are dropped.
        Skip = "skip",
    }
}

/// What runs after jobs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reactor {
    /// After which.
    pub selector: Selector,
    /// After which of their runs.
    pub triggers: Triggers,
    /// What bounds its own runs.
    pub limits: RunLimits,
}

/// The results that start a reactor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Triggers {
    /// Any success.
    pub success: bool,
    /// Any failure.
    pub failure: bool,
    /// A success directly after a failure.
    pub fixed: bool,
    /// A failure directly after a success.
    pub regression: bool,
}

impl Triggers {
    /// Whether one fires, given whether this run and the one before succeeded.
    pub fn fire(self, succeeded: bool, before: Option<bool>) -> bool {
        let (always, on_change) =
            if succeeded { (self.success, self.fixed) } else { (self.failure, self.regression) };
        always || (on_change && before == Some(!succeeded))
    }
}

/// Windows of time in which jobs do not run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inhibitor {
    /// Which jobs.
    pub selector: Selector,
    /// When each window opens.
    pub timing: Timing,
    /// How long it stays open, as written: `2 days`.
    pub duration: String,
}

/// Picks jobs by their labels.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selector {
    /// A job must have them all.
    pub labels: Labels,
    /// What it picks without any.
    pub when_empty: EmptySelector,
}

impl Selector {
    /// Whether it picks a job with these labels.
    pub fn picks(&self, labels: &Labels) -> bool {
        (!self.labels.is_empty() || self.when_empty == EmptySelector::MatchAll)
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

keywords! {
    /// What a selector with no labels picks.
    EmptySelector {
        /// Every job.
        MatchAll = "MatchAll",
        /// No job.
        MatchNone = "MatchNone",
    }
}
