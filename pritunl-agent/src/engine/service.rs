//! Keeps one `{service=NAME}` block running, and judges whether it is up.

use std::time::{Duration, Instant};

use pritunl_spec::Block;

use super::executor::Jobs;
use super::{Executor, Job, after};
use crate::ServiceStatus;

/// How long a process must live to count as up, and to be trusted with signals.
const WARM_UP: Duration = Duration::from_millis(250);
/// The least that it must live after a crash.
const MIN_PROBATION: Duration = Duration::from_secs(1);
/// A life this long ends a streak of crashes.
const STABLE: Duration = Duration::from_secs(10);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// What a request to restart or signal a service came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// It is being carried out.
    Accepted,
    /// The service is not running, so there was nothing to do. It will start in due course.
    NotRunning,
}

/// Why a service cannot be restarted or signalled.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ServiceError {
    /// No block declares it.
    #[error("no service is named `{0}`")]
    Unknown(String),
    /// Nothing starts any more.
    #[error("cannot restart `{0}` while the guest is stopping")]
    Stopping(String),
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// Its turn has not come, or the guest is stopping.
    Off,
    Alive {
        job: Job,
        since: Instant,
    },
    /// It was asked to end.
    Ending {
        job: Job,
        kill_at: Option<Instant>,
    },
    Backoff {
        until: Instant,
    },
}

#[derive(Debug)]
pub(super) struct Service {
    block: Block,
    state: State,
    /// How long it must live to count as up. After a crash that is longer than it managed
    /// before, so that a crash loop never looks healthy.
    probation: Duration,
    held_signals: Vec<i32>,
    retired: bool,
    pub status: ServiceStatus,
    /// Whether a retry waits to see it come up or crash.
    pub on_trial: bool,
}

impl Service {
    pub(super) fn new(block: &Block) -> Option<Self> {
        Some(Self {
            status: ServiceStatus::new(block.service.as_ref()?, block.line),
            block: block.clone(),
            state: State::Off,
            probation: WARM_UP,
            held_signals: Vec::new(),
            retired: false,
            on_trial: false,
        })
    }

    pub(super) fn job(&self) -> Option<Job> {
        match self.state {
            State::Alive { job, .. } | State::Ending { job, .. } => Some(job),
            State::Off | State::Backoff { .. } => None,
        }
    }

    pub(super) fn is_restarting(&self) -> bool {
        matches!(self.state, State::Ending { .. }) && !self.retired
    }

    pub(super) fn is_waiting_to_restart(&self) -> bool {
        matches!(self.state, State::Backoff { .. })
    }

    pub(super) fn start(&mut self, jobs: &mut Jobs<impl Executor>, now: Instant) {
        match jobs.start(&self.block) {
            Ok(job) => self.state = State::Alive { job, since: now },
            Err(reason) => self.crashed(&mut jobs.executor, reason, Duration::ZERO, now),
        }
    }

    pub(super) fn ended(&mut self, jobs: &mut Jobs<impl Executor>, reason: String, now: Instant) {
        self.held_signals.clear();
        match self.state {
            _ if self.retired => {
                self.state = State::Off;
                self.status.up = false;
            }
            State::Alive { since, .. } => {
                self.crashed(&mut jobs.executor, reason, now.duration_since(since), now);
            }
            // A deliberate restart leaves health alone: peers reload when health changes.
            _ => self.start(jobs, now),
        }
    }

    fn crashed(&mut self, log: &mut impl Executor, reason: String, life: Duration, now: Instant) {
        if life >= STABLE {
            self.status.restarts = 0;
            self.probation = MIN_PROBATION;
        } else {
            self.probation = self.probation.max(life * 2).clamp(MIN_PROBATION, STABLE);
        }
        let delay = (MIN_BACKOFF * (1 << self.status.restarts.min(16))).min(MAX_BACKOFF);
        log.note(&format!("service {} ended: {reason}; next try in {delay:?}", self.status.name));
        self.state = State::Backoff { until: now + delay };
        self.status.up = false;
        self.status.restarts = self.status.restarts.saturating_add(1);
        self.status.last_exit = Some(reason);
        self.on_trial = false;
    }

    pub(super) fn restart(
        &mut self,
        jobs: &mut Jobs<impl Executor>,
        kill_at: Instant,
        now: Instant,
    ) -> Delivery {
        match self.state {
            State::Off => return Delivery::NotRunning,
            State::Backoff { .. } => self.start(jobs, now),
            State::Alive { .. } | State::Ending { .. } => {
                self.terminate(&mut jobs.executor, kill_at);
            }
        }
        Delivery::Accepted
    }

    pub(super) fn retry(&mut self, jobs: &mut Jobs<impl Executor>, now: Instant) {
        self.on_trial = !self.status.up && !matches!(self.state, State::Off);
        if self.is_waiting_to_restart() {
            self.start(jobs, now);
        }
    }

    /// The signal waits out the warm-up: a server that has yet to install its handler would die.
    pub(super) fn signal(&mut self, signal: i32) -> Delivery {
        if !matches!(self.state, State::Alive { .. }) {
            return Delivery::NotRunning;
        }
        if !self.held_signals.contains(&signal) {
            self.held_signals.push(signal);
        }
        Delivery::Accepted
    }

    /// From now on it is not started again.
    pub(super) fn retire(&mut self) {
        self.retired = true;
        self.on_trial = false;
        if self.is_waiting_to_restart() {
            self.state = State::Off;
        }
    }

    pub(super) fn terminate(&mut self, executor: &mut impl Executor, kill_at: Instant) {
        if let State::Alive { job, .. } = self.state {
            executor.terminate(job);
            self.state = State::Ending { job, kill_at: Some(kill_at) };
        }
    }

    pub(super) fn advance(&mut self, jobs: &mut Jobs<impl Executor>, now: Instant) {
        match self.state {
            State::Alive { job, since } => {
                let life = now.duration_since(since);
                if life >= WARM_UP {
                    self.held_signals.drain(..).for_each(|it| jobs.executor.signal(job, it));
                }
                if life >= self.probation {
                    self.status.up = true;
                    self.on_trial = false;
                }
                if life >= STABLE {
                    self.status.restarts = 0;
                    self.probation = WARM_UP;
                }
            }
            State::Ending { job, kill_at: Some(at) } if at <= now => {
                jobs.executor.kill(job);
                self.state = State::Ending { job, kill_at: None };
            }
            State::Backoff { until } if until <= now => self.start(jobs, now),
            _ => {}
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Off => None,
            State::Alive { since, .. } => [
                (!self.held_signals.is_empty()).then_some(WARM_UP),
                (!self.status.up).then_some(self.probation),
                (self.status.restarts > 0).then_some(STABLE),
            ]
            .into_iter()
            .flatten()
            .min()
            .map(|life| after(since, life)),
            State::Ending { kill_at, .. } => kill_at,
            State::Backoff { until } => Some(until),
        }
    }
}
