//! What a commit brings beside its blocks: files, health checks and log streams.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pritunl_spec::{GuestFile, HealthCheck, Input};

use super::checks::Check;
use super::progress::digest;
use super::{Engine, Executor, Job, Outcome};

const FOLLOW_AGAIN: Duration = Duration::from_secs(5);

/// Keeps one journal input flowing. It has no say in health.
#[derive(Debug)]
pub(super) struct Follower {
    input: Input,
    job: Option<Job>,
    due: Option<Instant>,
}

impl<E: Executor> Engine<E> {
    /// Writes only the files that differ from the last commit's, so a block's edits to others stay.
    pub(super) fn ship_files(&mut self) {
        let key = |it: &GuestFile| digest(&[&it.mode.to_be_bytes(), it.content.as_bytes()]);
        let wanted: BTreeMap<_, _> = self.files.iter().map(|it| (&it.path, it)).collect();
        let (executor, shipped) = (&mut self.jobs.executor, &mut self.progress.files);
        shipped.retain(|path, _| wanted.contains_key(path) || executor.remove_file(path).is_err());
        (self.fault, self.provided) = (None, false);
        for (path, file) in wanted {
            if shipped.get(path) != Some(&key(file)) {
                match executor.write_file(file) {
                    Ok(()) => drop(shipped.insert(path.clone(), key(file))),
                    Err(error) => self.fault = Some(format!("cannot write {path}: {error}")),
                }
            }
        }
        self.fault.as_ref().inspect(|fault| executor.note(fault));
    }

    /// Only between blocks, as one that ends hands on the variables that it began with.
    pub(super) fn provide(&mut self) {
        if !std::mem::replace(&mut self.provided, true)
            && let Err(error) = self.jobs.executor.provide(self.view.provisions())
        {
            self.jobs.executor.note(self.fault.insert(format!("cannot fill its volumes: {error}")));
        }
    }

    /// A check that a migration keeps, keeps its state, so that health does not flicker.
    pub(super) fn set_checks(&mut self, wanted: Vec<HealthCheck>) {
        let mut old = std::mem::take(&mut self.checks);
        for spec in wanted {
            let kept = old.iter().position(|it| it.spec == spec).map(|index| old.remove(index));
            self.checks.push(kept.unwrap_or_else(|| Check::new(spec)));
        }
        old.iter_mut().for_each(|check| check.cancel(&mut self.jobs.executor));
    }

    pub(super) fn set_inputs(&mut self, wanted: Vec<Input>, now: Instant) {
        let unwanted = self.followers.extract_if(.., |it| !wanted.contains(&it.input));
        unwanted.filter_map(|it| it.job).for_each(|job| self.jobs.executor.kill(job));
        for input in wanted {
            if self.followers.iter().all(|it| it.input != input) {
                self.followers.push(Follower { input, job: None, due: Some(now) });
            }
        }
    }

    pub(super) fn advance_upkeep(&mut self, now: Instant) {
        if self.stop.is_some() {
            self.followers.iter_mut().for_each(|follower| follower.due = None);
            return self.checks.iter_mut().for_each(|it| it.cancel(&mut self.jobs.executor));
        }
        self.checks.iter_mut().for_each(|check| check.advance(&mut self.jobs, now));
        for Follower { input, job, due } in &mut self.followers {
            if due.take_if(|due| *due <= now).is_some() {
                match self.jobs.begin(|executor, job| executor.follow(job, input)) {
                    Ok(started) => *job = Some(started),
                    Err(why) => {
                        self.jobs.executor.note(&format!("cannot follow {}: {why}", input.key))
                    }
                }
            }
        }
    }

    pub(super) fn upkeep_ended(&mut self, job: Job, outcome: Outcome, now: Instant) {
        if let Some(check) = self.checks.iter_mut().find(|it| it.job() == Some(job)) {
            check.ended(&mut self.jobs.executor, outcome, now);
        } else if let Some(follower) = self.followers.iter_mut().find(|it| it.job == Some(job)) {
            (follower.job, follower.due) = (None, Some(now + FOLLOW_AGAIN));
        }
    }

    pub(super) fn upkeep_deadlines(&self) -> impl Iterator<Item = Option<Instant>> {
        self.checks.iter().map(Check::deadline).chain(self.followers.iter().map(|it| it.due))
    }
}
