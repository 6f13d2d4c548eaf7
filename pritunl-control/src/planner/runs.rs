//! Takes each run through its life: a guest, a verdict, its reactors, and its unit's history.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use pritunl_spec::{Duty, Overlap};

use super::{Origin, Placement, Planner, Step};
use crate::control::refusal;
use crate::{Deployment, Id, Run, Timetable, Trigger, Unit, Verdict};

/// How long a run waits for room or for a disk.
const SEAT_PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// As with `timeout`.
const TIMED_OUT: u8 = 124;

/// The units whose runs have something to do. Jobs start reactors, and reactors complete jobs.
type Agenda = BTreeSet<Id>;

impl Planner {
    pub(super) fn keep_timetables(&mut self, first: Id) {
        let mut agenda = Agenda::from([first]);
        while let Some(id) = agenda.pop_first() {
            let world = self.world.clone();
            let Some(unit) = world.unit(id).filter(|_| world.timetable(id).is_some()) else {
                continue;
            };
            let Some(duty) = world.duty(unit) else {
                self.drop_timetable(id, &mut agenda);
                continue;
            };
            self.advance_runs(unit, duty, &mut agenda);
            if self.meet_occurrences(unit, duty).is_some() {
                self.advance_runs(unit, duty, &mut agenda);
            }
            self.sum_up(id, duty);
        }
    }

    fn drop_timetable(&mut self, unit: Id, agenda: &mut Agenda) {
        let world = self.world.clone();
        for guest in world.deployments_of(unit).filter(|it| it.run.is_some() && !it.destroying) {
            self.take(Step::Destroy(guest.id), "");
        }
        agenda.extend(world.open_runs(unit).filter_map(|it| Some(it.trigger.as_ref()?.unit)));
        self.take(Step::ForgetTimetable(unit), "");
    }

    fn advance_runs(&mut self, unit: &Unit, duty: &Duty, agenda: &mut Agenda) {
        let takes_turns = matches!(duty, Duty::Job(job) if job.overlap != Overlap::Allow);
        let (world, mut is_next) = (self.world.clone(), true);
        for old in world.open_runs(unit.id) {
            let mut run = old.clone();
            if run.verdict.is_none() {
                run.verdict = self.judge(&mut run, duty);
            }
            match run.verdict.is_none() && run.deployment.is_none() {
                true if is_next => run.verdict = self.seat(unit, &mut run).err(),
                // An edit of `overlap` can send it back to wait its turn.
                true => (run.deadline, run.waiting) = (None, None),
                false => {}
            }
            if run.verdict.is_some() {
                self.wind_up(unit, duty, &mut run, agenda);
            }
            is_next &= !takes_turns || run.completed.is_some();
            if run != *old {
                self.take(Step::Run(Box::new(run)), "");
            }
        }
    }

    /// The verdicts that no node will bring.
    fn judge(&mut self, run: &mut Run, duty: &Duty) -> Option<Verdict> {
        let cancelled = |why: &str| Some(Verdict::Cancelled(why.to_owned()));
        let guest = self.world.deployment(run.deployment?).filter(|it| it.should_run());
        let Some(guest) = guest else { return cancelled("its guest was stopped") };
        match self.world.is_lost(guest) {
            true if run.started.is_some() => cancelled("its node was lost"),
            // Its node cannot start it without asking, so another may.
            true => {
                self.take(Step::Destroy(run.deployment.take()?), "");
                None
            }
            false => {
                run.deadline.filter(|it| *it <= self.now)?;
                let own = self.world.commit(run.commit).and_then(|it| it.spec.duty.as_ref());
                let timeout = own.unwrap_or(duty).limits().map(|it| it.timeout).unwrap_or_default();
                Some(Verdict::Failed(TIMED_OUT, format!("timed out after {timeout:?}")))
            }
        }
    }

    /// Fails at once on what waiting cannot mend.
    fn seat(&mut self, unit: &Unit, run: &mut Run) -> Result<(), Verdict> {
        let explain = |blocked: Vec<_>| refusal(&blocked).to_string();
        Placement::of(&self.world, unit, run.commit)
            .map_err(|blocked| Verdict::not_started(&explain(blocked)))?;
        match self.grow(unit, run.commit, 1, Origin::Run(run.id), "").map_err(explain) {
            Ok(made) => {
                (run.deployment, run.waiting, run.deadline) = (made.first().copied(), None, None);
            }
            Err(why) if run.deadline.is_some_and(|it| it <= self.now) => {
                return Err(Verdict::not_started(&why));
            }
            Err(why) => {
                run.waiting = Some(why);
                run.deadline = run.deadline.or(self.now.checked_add(SEAT_PATIENCE).ok());
            }
        }
        Ok(())
    }

    /// Reactors start once the guest is gone, so that they can have its disks.
    fn wind_up(&mut self, unit: &Unit, duty: &Duty, run: &mut Run, agenda: &mut Agenda) {
        (run.deadline, run.waiting) = (None, None);
        let world = self.world.clone();
        if let Some(guest @ Deployment { id, destroying, .. }) =
            run.deployment.and_then(|it| world.deployment(it))
        {
            if !destroying {
                self.take(Step::Destroy(*id), "");
            }
            if !world.is_lost(guest) {
                return;
            }
        }
        if run.reactions.is_none() {
            run.reactions = Some(self.react(unit, duty, run, agenda).unwrap_or_default());
        }
        let is_over = |id: &Id| self.world.run(*id).is_none_or(|it| it.completed.is_some());
        if run.reactions.iter().flatten().all(is_over) {
            run.completed = Some(self.now);
            agenda.extend(run.trigger.as_ref().map(|it| it.unit));
            let code = run.verdict.as_ref().and_then(Verdict::exit_code);
            let last = code.map(|code| (code == 0, self.now));
            self.revise(unit.id, |it| it.last = last.or(it.last));
        }
    }

    fn react(
        &mut self,
        unit: &Unit,
        duty: &Duty,
        run: &Run,
        agenda: &mut Agenda,
    ) -> Option<Vec<Id>> {
        let (Duty::Job(job), world) = (duty, self.world.clone()) else { return None };
        let exit_code = run.verdict.as_ref()?.exit_code()?;
        let before = world.timetable(unit.id)?.succeeded;
        self.revise(unit.id, |it| it.succeeded = Some(exit_code == 0));
        let trigger = Trigger {
            name: unit.name.clone(),
            pod: world.pod(unit.pod)?.name.clone(),
            number: run.number,
            unit: unit.id,
            exit_code,
            labels: job.labels.clone(),
            annotations: job.annotations.clone(),
            output: run.output.clone(),
        };
        let mut reactions = Vec::new();
        for (reactor, duty, _) in world.watchers(unit.id, &job.labels) {
            if matches!(duty, Duty::Reactor(it) if it.triggers.fire(exit_code == 0, before)) {
                reactions.extend(self.add_run(reactor, None, Some(trigger.clone())).map(|it| it.0));
                agenda.insert(reactor.id);
            }
        }
        Some(reactions)
    }

    /// Prunes its history, and brings its conditions and what it waits for up to date.
    fn sum_up(&mut self, id: Id, duty: &Duty) {
        let (world, now) = (self.world.clone(), self.now);
        let (complete, open): (Vec<_>, Vec<_>) =
            world.runs_of(id).partition(|it| it.completed.is_some());
        let kept = duty.limits().map_or(0, |it| it.history as usize);
        for run in complete.iter().rev().skip(kept) {
            self.take(Step::ForgetRun(run.id), "");
        }
        self.revise(id, |it| {
            if it.pending == open.is_empty() {
                (it.pending, it.changed) = (!it.pending, now);
            }
        });
        let waiting = self.unseated(id);
        if let Some(unit) = world.unit(id).filter(|it| it.waiting != waiting) {
            self.take(Step::Update(Box::new(Unit { waiting, ..unit.clone() })), "");
        }
    }

    pub(super) fn unseated(&self, unit: Id) -> Option<String> {
        self.world.open_runs(unit).find_map(|it| it.waiting.clone())
    }

    fn revise(&mut self, unit: Id, change: impl FnOnce(&mut Timetable)) {
        let Some(mut timetable) = self.world.timetable(unit).cloned() else { return };
        change(&mut timetable);
        if self.world.timetable(unit) != Some(&timetable) {
            self.take(Step::Timetable(Box::new(timetable)), "");
        }
    }
}
