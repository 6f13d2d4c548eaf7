//! Decides which block runs when. It owns no thread and reads no clock.

mod checks;
mod executor;
mod progress;
mod run;
mod service;
mod stop;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use pritunl_resolve::View;
use pritunl_spec::{GuestFile, Phase, Sensitive};

use self::checks::Check;
use self::executor::Jobs;
pub use self::executor::{Executor, Job, MemoryExecutor, Outcome};
pub use self::progress::Progress;
use self::progress::{Key, Step};
use self::run::{Current, Run, Verdict};
use self::service::Service;
pub use self::service::{Delivery, ServiceError};
use self::stop::Stop;
use self::upkeep::Follower;
use crate::status::outputs_fit;
use crate::{Assignment, Failure, Stage, Status};

/// Runs one boot of a deployment: its phases, its services and its stop.
///
/// Call [`advance`](Self::advance) whenever a job has ended or the [`deadline`](Self::deadline)
/// has come.
///
/// ```
/// use std::time::Instant;
///
/// use pritunl_agent::{Assignment, Engine, MemoryExecutor};
/// use pritunl_spec::{Block, Language, Phase};
///
/// let blocks = vec![Block::new(Language::Shell, Phase::Initial, "make install").with_line(9)];
/// let assignment = Assignment::new(1, "c0ffee", blocks, Default::default());
/// let mut engine = Engine::boot(MemoryExecutor::default(), None, assignment, Instant::now());
/// assert_eq!(engine.status().running, Some((Phase::Initial, 9)));
///
/// let (job, _) = engine.executor().running[0];
/// engine.executor_mut().end(job, Ok(()));
/// engine.advance(Instant::now());
/// assert!(engine.status().is_healthy());
/// ```
#[derive(Debug)]
pub struct Engine<E> {
    jobs: Jobs<E>,

    generation: u64,
    commit: String,
    steps: Vec<Step>,
    files: Vec<GuestFile>,
    view: View,
    /// Whether the executor has the view's provisions.
    provided: bool,
    is_run: bool,
    outputs: BTreeMap<String, Sensitive>,
    stop_timeout: Duration,
    retries_asked: u64,

    progress: Progress,
    saved: Option<Progress>,
    /// The failures that a reboot forgets.
    failed: BTreeMap<Key, String>,
    /// Likewise, the milliseconds that blocks took.
    took: BTreeMap<Key, u64>,
    test_queued: Option<u64>,
    tests_done: u64,
    services: Vec<Service>,
    checks: Vec<Check>,
    followers: Vec<Follower>,
    fault: Option<String>,
    /// The newest commit whose run has finished.
    applied: Option<String>,
    judged: Option<String>,

    run: Option<Run>,
    current: Option<Current>,
    reload_queued: bool,
    retry_queued: bool,
    /// The newest generation that needs nothing beyond the run in progress.
    covered: u64,
    settled: u64,
    retries_done: u64,
    booted: bool,
    finish_by: Option<Instant>,
    stop: Option<Stop>,
}

impl<E: Executor> Engine<E> {
    /// Starts the boot run. `saved` is what [`Executor::save`] last stored for this deployment,
    /// and `None` makes this its first boot.
    pub fn boot(executor: E, saved: Option<Progress>, given: Assignment, now: Instant) -> Self {
        let services = given.blocks.iter().filter_map(Service::new).collect();
        let steps = progress::steps(given.blocks);
        let progress = saved.clone().unwrap_or_else(|| Progress::first_boot(&steps, given.retries));
        let mut engine = Self {
            jobs: Jobs::new(executor),
            generation: given.generation,
            commit: given.commit,
            steps,
            files: given.files,
            view: given.view,
            provided: false,
            is_run: given.is_run,
            outputs: BTreeMap::new(),
            stop_timeout: given.stop_timeout,
            retries_asked: given.retries.max(progress.retries),
            retries_done: progress.retries,
            progress,
            saved,
            failed: BTreeMap::new(),
            took: BTreeMap::new(),
            test_queued: None,
            tests_done: 0,
            services,
            checks: Vec::new(),
            followers: Vec::new(),
            fault: None,
            applied: None,
            judged: None,
            run: None,
            current: None,
            reload_queued: false,
            retry_queued: false,
            covered: given.generation,
            settled: 0,
            booted: false,
            finish_by: None,
            stop: None,
        };
        engine.forget_removed_blocks();
        engine.ship_files();
        engine.set_checks(given.checks);
        engine.set_inputs(given.inputs, now);
        engine.run = Some(engine.boot_run(given.retries));
        engine.advance(now);
        engine
    }

    /// Takes a newer assignment, and queues a reload or a retry if it calls for one.
    pub fn assign(&mut self, given: Assignment, now: Instant) {
        let migrated = given.commit != self.commit;
        if self.stop.is_none() && !self.is_run {
            self.reload_queued |= migrated || given.view.calls_for_reload(&self.view);
            self.retry_queued |= given.retries > self.retries_asked;
        }
        self.generation = given.generation;
        self.provided &= given.view.provisions() == self.view.provisions();
        self.view = given.view;
        self.stop_timeout = given.stop_timeout;
        self.retries_asked = self.retries_asked.max(given.retries);
        if migrated {
            self.commit = given.commit;
            self.steps = progress::steps(given.blocks);
            self.files = given.files;
            self.set_checks(given.checks);
            self.set_inputs(given.inputs, now);
            self.forget_removed_blocks();
        } else if given.files != self.files {
            self.files = given.files;
            self.ship_files();
        }
        if self.stop.is_none() {
            self.cover_generation();
            if self.run.is_none() {
                self.settled = self.covered;
            }
        }
        self.advance(now);
    }

    /// Queues a run of the `test` blocks, after which [`Status::tests`] is at least `number`.
    pub fn test(&mut self, number: u64, now: Instant) {
        if self.stop.is_none() {
            self.test_queued = self.test_queued.max(Some(number));
        }
        self.advance(now);
    }

    /// Takes in the jobs that have ended, acts on what is due, and starts what comes next.
    pub fn advance(&mut self, now: Instant) {
        loop {
            self.take_ended(now);
            if let Some(current) = &mut self.current
                && let Some((_, reason)) = current.limit.take_if(|(at, _)| *at <= now)
            {
                if current.verdict == Verdict::Open {
                    current.verdict = Verdict::Failed(reason);
                }
                self.jobs.executor.kill(current.job);
            }
            self.forget_removed_services();
            self.services.iter_mut().for_each(|service| service.advance(&mut self.jobs, now));
            self.advance_upkeep(now);
            match self.stop {
                Some(_) => self.advance_stop(now),
                None if self.finish_by.is_none() => self.start_next_block(now),
                None => {}
            }
            if !self.take_ended(now) {
                break;
            }
        }
        if self.judged != self.applied && self.checks.iter().all(|check| check.fresh) {
            self.judged.clone_from(&self.applied);
        }
        if !self.services.iter().any(|service| service.on_trial) {
            self.retries_done = self.progress.retries;
        }
    }

    /// When [`advance`](Self::advance) must next be called. An idle engine has no deadline.
    pub fn deadline(&self) -> Option<Instant> {
        let block = self.current.as_ref().and_then(|current| Some(current.limit.as_ref()?.0));
        let interrupt = if let Some(Stop::Interrupt { at }) = self.stop { at } else { None };
        let others = self.services.iter().map(Service::deadline).chain(self.upkeep_deadlines());
        others.chain([block, interrupt]).flatten().min()
    }

    /// The state of the blocks and services.
    pub fn status(&self) -> Status {
        let failure = |step: &Step| {
            Some(Failure::new(step.block.phase, step.block.line, self.failure(step)?))
        };
        let (test_failures, failures) =
            self.steps.iter().filter_map(failure).partition(|it| it.phase == Phase::Test);
        let duration = |step: &Step| {
            Some((
                step.block.line,
                *self.took.get(&step.key).or(self.progress.took.get(&step.key))?,
            ))
        };
        Status {
            stage: match (self.stop, self.booted) {
                (Some(_), _) => Stage::Stopping,
                (None, true) => Stage::Running,
                (None, false) => Stage::Booting,
            },
            busy: self.run.is_some() || self.current.is_some() || self.is_run_queued(),
            settled: self.settled,
            retries: self.retries_done,
            running: self.current.as_ref().map(|it| (it.step.block.phase, it.step.block.line)),
            failures,
            test_failures,
            tests: self.tests_done,
            durations: self.steps.iter().filter_map(duration).collect(),
            services: self.services.iter().map(|service| service.status.clone()).collect(),
            checks: self.checks.iter().map(Check::status).collect(),
            fault: self.fault.clone(),
            judged: self.judged.clone(),
            outputs: self.outputs.clone(),
        }
    }

    /// Adds an output to the status, as JSON text. It returns false, and does nothing, unless the
    /// name is letters, digits and `_` and all outputs together have at most 64 KiB.
    #[must_use]
    pub fn set_output(&mut self, name: &str, json: Sensitive) -> bool {
        let mut outputs = self.outputs.clone();
        outputs.insert(name.to_owned(), json);
        outputs_fit(&outputs).then(|| self.outputs = outputs).is_some()
    }

    /// The newest view.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The executor that runs the jobs.
    pub fn executor(&self) -> &E {
        &self.jobs.executor
    }

    /// The executor that runs the jobs.
    pub fn executor_mut(&mut self) -> &mut E {
        &mut self.jobs.executor
    }

    /// Ends a service gracefully and starts it again, without counting that against its health.
    pub fn restart_service(&mut self, name: &str, now: Instant) -> Result<Delivery, ServiceError> {
        let Some(index) = self.find_service(name)? else { return Ok(Delivery::NotRunning) };
        if self.stop.is_some() {
            return Err(ServiceError::Stopping(name.to_owned()));
        }
        Ok(self.services[index].restart(&mut self.jobs, after(now, self.stop_timeout), now))
    }

    /// Whether a restart still waits for the service's old processes to end.
    pub fn is_restarting(&self, name: &str) -> bool {
        self.services.iter().any(|service| service.status.name == name && service.is_restarting())
    }

    /// Sends a service the signal with this number, as soon as it has warmed up.
    pub fn signal_service(
        &mut self,
        name: &str,
        signal: i32,
        now: Instant,
    ) -> Result<Delivery, ServiceError> {
        let Some(index) = self.find_service(name)? else { return Ok(Delivery::NotRunning) };
        let delivery = self.services[index].signal(signal);
        self.services[index].advance(&mut self.jobs, now);
        Ok(delivery)
    }

    /// `None` is a service that a migration brought, which starts at the next boot.
    fn find_service(&self, name: &str) -> Result<Option<usize>, ServiceError> {
        let index = self.services.iter().position(|service| service.status.name == name);
        if index.is_none() && !declares(&self.steps, name) {
            return Err(ServiceError::Unknown(name.to_owned()));
        }
        Ok(index)
    }

    fn take_ended(&mut self, now: Instant) -> bool {
        let mut any = false;
        while let Some((job, outcome)) = self.jobs.executor.next_ended() {
            any = true;
            if let Some(ended) = self.current.take_if(|current| current.job == job) {
                self.block_ended(ended, outcome, now);
            } else if let Some(service) = self.services.iter_mut().find(|it| it.job() == Some(job))
            {
                let reason = outcome.err().unwrap_or_else(|| "exit status 0".to_owned());
                service.ended(&mut self.jobs, reason, now);
            } else {
                self.upkeep_ended(job, outcome, now);
            }
        }
        any
    }

    fn is_run_queued(&self) -> bool {
        self.reload_queued || self.retry_queued
    }

    fn cover_generation(&mut self) {
        if !self.is_run_queued() {
            self.covered = self.generation;
        }
    }

    fn forget_removed_blocks(&mut self) {
        let keys: BTreeSet<_> = self.steps.iter().map(|step| step.key).collect();
        self.failed.retain(|key, _| keys.contains(key));
        self.progress.failed.retain(|key, _| keys.contains(key));
        self.took.retain(|key, _| keys.contains(key));
        self.progress.took.retain(|key, _| keys.contains(key));
    }

    /// A service that a migration removed runs on, but is not brought back once it ends.
    fn forget_removed_services(&mut self) {
        self.services.retain(|service| {
            !service.is_waiting_to_restart() || declares(&self.steps, &service.status.name)
        });
    }
}

fn declares(steps: &[Step], service: &str) -> bool {
    steps.iter().any(|step| step.block.service.as_deref() == Some(service))
}

/// `now + wait`, for a wait that a user may have made absurdly long.
fn after(now: Instant, wait: Duration) -> Instant {
    now + wait.min(Duration::from_secs(u32::MAX.into()))
}
