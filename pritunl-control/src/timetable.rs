//! The state of jobs, reactors and inhibitors, and their runs.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use pritunl_spec::{Duty, Labels, Sensitive, Series, Timing};
use serde::{Deserialize, Serialize};

use crate::{Id, Unit, World};

/// How much of the end of a run's output is kept.
pub const KEPT_OUTPUT_BYTES: usize = 2048;

/// What is known of a job, a reactor or an inhibitor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timetable {
    /// The unit.
    pub unit: Id,
    /// Why it is rejected. With none, it is accepted.
    pub failure_reasons: Vec<String>,
    /// Where a schedule that names no start begins.
    pub start: Timestamp,
    /// A job's next occurrence.
    pub next: Option<Timestamp>,
    /// How many runs it has had.
    pub runs: u64,
    /// Whether its last complete run succeeded, and when that was seen. Cancelled ones do not count.
    pub last: Option<(bool, Timestamp)>,
    /// Whether a run is going.
    pub pending: bool,
    /// When that last changed.
    pub changed: Timestamp,
    /// What `start` was chosen for.
    pub(crate) timing: Option<Timing>,
    /// The last occurrence that has been dealt with. None up to it ever is again.
    pub(crate) passed: Option<Timestamp>,
    /// Like `last`, before the reactors have run.
    pub(crate) succeeded: Option<bool>,
    /// The names of the pods whose jobs it may select.
    pub(crate) watched: Vec<String>,
    #[serde(skip)]
    pub(crate) series: KeptSeries,
}

/// A `COUNT` takes long to walk, so a process does that once. It is no part of the record.
#[derive(Debug, Clone, Default)]
pub(crate) struct KeptSeries(Arc<OnceLock<Option<Series>>>);

impl PartialEq for KeptSeries {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for KeptSeries {}

impl From<Option<Series>> for KeptSeries {
    fn from(series: Option<Series>) -> Self {
        Self(Arc::new(series.into()))
    }
}

impl Timetable {
    pub(crate) fn series(&self, duty: &Duty) -> Option<&Series> {
        self.series.0.get_or_init(|| duty.series(self.start).ok().flatten()).as_ref()
    }
}

/// One run of a job or a reactor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// Its id.
    pub id: Id,
    /// Its unit.
    pub unit: Id,
    /// Its place among the unit's runs, from 1.
    pub number: u64,
    /// The commit that it runs.
    pub commit: Id,
    /// When it was asked for.
    pub created: Timestamp,
    /// The occurrence that it is for, if a schedule asked.
    pub occurrence: Option<Timestamp>,
    /// The run that it reacts to.
    pub trigger: Option<Trigger>,
    /// Its guest, which is gone by the time that it is complete.
    pub deployment: Option<Id>,
    /// Why it has none yet.
    pub waiting: Option<String>,
    /// When its guest was started. It is never given a second.
    pub started: Option<Timestamp>,
    /// How it ended.
    pub verdict: Option<Verdict>,
    /// The end of what its blocks printed.
    pub output: Sensitive,
    /// When its guest was gone and its reactors had run.
    pub completed: Option<Timestamp>,
    /// When it must have a guest, or else have ended.
    pub(crate) deadline: Option<Timestamp>,
    /// The runs that it has triggered, once it has.
    pub(crate) reactions: Option<Vec<Id>>,
}

/// The run of a job, as a reactor is told of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trigger {
    /// The job's name.
    pub name: String,
    /// Its pod's name.
    pub pod: String,
    /// The run's number.
    pub number: u64,
    pub(crate) unit: Id,
    pub(crate) exit_code: u8,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    pub(crate) output: Sensitive,
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every block succeeded.
    Succeeded,
    /// With this exit code, for this reason.
    Failed(u8, String),
    /// It was cut short for this reason, and says nothing about what it checks.
    Cancelled(String),
}

impl Verdict {
    /// It could not be started. The code is the one that `timeout` and `docker run` use for that.
    pub fn not_started(why: &str) -> Self {
        Self::Failed(125, format!("cannot start: {why}"))
    }

    /// What a reactor sees as `UNIT_STATE`. A run that was cancelled has none.
    pub fn exit_code(&self) -> Option<u8> {
        match self {
            Self::Succeeded => Some(0),
            Self::Failed(code, _) => Some(*code),
            Self::Cancelled(_) => None,
        }
    }
}

impl World {
    /// A unit's runs that are going or are kept, oldest first.
    pub fn runs_of(&self, unit: Id) -> impl Iterator<Item = &Run> {
        self.indexes.runs_of(unit).filter_map(|id| self.run(id))
    }

    pub(crate) fn open_runs(&self, unit: Id) -> impl Iterator<Item = &Run> {
        self.runs_of(unit).filter(|it| it.completed.is_none())
    }

    pub(crate) fn duty(&self, unit: &Unit) -> Option<&Duty> {
        self.commit(unit.newest)?.spec.duty.as_ref().filter(|_| !unit.removed)
    }

    /// The accepted reactors and inhibitors that select a job.
    pub(crate) fn watchers<'a>(
        &'a self,
        job: Id,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a Unit, &'a Duty, &'a Timetable)> {
        let ids = self.pod_of(job).into_iter().flat_map(|pod| self.indexes.watchers(pod));
        ids.filter_map(move |id| {
            let (unit, timetable) = (self.unit(id)?, self.timetable(id)?);
            let duty = self.duty(unit).filter(|_| timetable.failure_reasons.is_empty())?;
            duty.selector()?.picks(labels).then_some((unit, duty, timetable))
        })
    }

    /// An inhibitor that keeps a job from running at an instant.
    pub fn inhibitor(&self, job: &Unit, instant: Timestamp) -> Option<&Unit> {
        let Duty::Job(spec) = self.duty(job)? else { return None };
        self.watchers(job.id, &spec.labels).find_map(|(unit, duty, timetable)| {
            let Duty::Inhibitor(inhibitor) = duty else { return None };
            inhibitor.is_open(timetable.series(duty)?, instant).then_some(unit)
        })
    }
}
