//! Runs one health check again and again, and judges it.

use std::time::{Duration, Instant};

use pritunl_spec::HealthCheck;

use super::executor::Jobs;
use super::{Executor, Job, Outcome, after};
use crate::{CheckState, CheckStatus};

/// A check that has yet to pass is tried this soon, and then half as often each time.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Check {
    pub spec: HealthCheck,
    state: CheckState,
    /// When to start the next try, or to give up on the one that runs.
    due: Option<Instant>,
    job: Option<Job>,
    timed_out: bool,
    /// Failures do not count before this, unless it has passed.
    grace_until: Option<Instant>,
    failures: u32,
    retry: Duration,
    /// Whether its state rests on tries since it was last [renewed](Self::renew).
    pub fresh: bool,
}

impl Check {
    pub(super) fn new(spec: HealthCheck) -> Self {
        Self {
            spec,
            state: CheckState::Pending,
            due: None,
            job: None,
            timed_out: false,
            grace_until: None,
            failures: 0,
            retry: FIRST_RETRY,
            fresh: false,
        }
    }

    pub(super) fn status(&self) -> CheckStatus {
        CheckStatus::new(self.spec.probe.to_string(), self.state.clone())
    }

    /// Tries at once, because what it tests may have changed.
    pub(super) fn renew(&mut self, executor: &mut impl Executor, now: Instant) {
        self.cancel(executor);
        if self.state == CheckState::Pending {
            self.grace_until.get_or_insert(after(now, self.spec.start_period));
        }
        (self.due, self.fresh, self.failures, self.retry) = (Some(now), false, 0, FIRST_RETRY);
    }

    pub(super) fn cancel(&mut self, executor: &mut impl Executor) {
        self.job.take().inspect(|job| executor.kill(*job));
        (self.due, self.timed_out) = (None, false);
    }

    pub(super) fn job(&self) -> Option<Job> {
        self.job
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn advance(&mut self, jobs: &mut Jobs<impl Executor>, now: Instant) {
        if self.due.take_if(|due| *due <= now).is_none() {
            return;
        }
        if let Some(job) = self.job {
            self.timed_out = true;
            return jobs.executor.kill(job);
        }
        match jobs.begin(|executor, job| executor.probe(job, &self.spec.probe)) {
            Ok(job) => (self.job, self.due) = (Some(job), Some(after(now, self.spec.timeout))),
            Err(reason) => self.ended(&mut jobs.executor, Err(reason), now),
        }
    }

    pub(super) fn ended(&mut self, log: &mut impl Executor, outcome: Outcome, now: Instant) {
        let timed_out = std::mem::take(&mut self.timed_out);
        let mut wait = self.spec.interval;
        let verdict = match outcome {
            Ok(()) => {
                (self.failures, self.grace_until) = (0, None);
                Some(CheckState::Passing)
            }
            Err(_) if self.grace_until.is_some_and(|until| now < until) => {
                wait = wait.min(self.retry);
                self.retry = (self.retry * 2).min(SLOWEST_RETRY);
                None
            }
            Err(reason) => {
                self.failures = self.failures.saturating_add(1);
                let timeout = || format!("timed out after {:?}", self.spec.timeout);
                let reason = if timed_out { timeout() } else { reason };
                (self.failures >= self.spec.failures).then_some(CheckState::Failing(reason))
            }
        };
        (self.job, self.due) = (None, Some(after(now, wait)));
        let Some(verdict) = verdict else { return };
        self.fresh = true;
        match (&self.state, &verdict) {
            // The first reason stands, so that a changing message is no stream of reports.
            (CheckState::Failing(_), CheckState::Failing(_)) => return,
            (_, CheckState::Failing(why)) => {
                log.note(&format!("check {} fails: {why}", self.spec.probe))
            }
            (CheckState::Failing(_), _) => {
                log.note(&format!("check {} passes again", self.spec.probe))
            }
            _ => {}
        }
        self.state = verdict;
    }
}
