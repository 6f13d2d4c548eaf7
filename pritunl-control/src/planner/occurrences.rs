//! Turns a job's occurrences into runs.

use std::iter::successors;

use jiff::{SignedDuration, Timestamp};
use pritunl_spec::{Duty, Missed, Overlap, Sensitive};

use super::{Planner, Step};
use crate::{Id, Run, Timetable, Trigger, Unit, Verdict};

/// An occurrence that is later than this has been missed.
const GRACE: SignedDuration = SignedDuration::from_mins(1);
/// How many missed occurrences are searched for one outside every window.
const MISSED_SEARCH: usize = 1000;
pub(crate) const MAX_OPEN_RUNS: usize = 16;

impl Planner {
    /// However many occurrences are due, they make at most one run.
    pub(super) fn meet_occurrences(&mut self, unit: &Unit, duty: &Duty) -> Option<()> {
        let (world, now) = (self.world.clone(), self.now);
        let timetable = world.timetable(unit.id)?;
        let first = timetable.next.filter(|it| *it <= now)?;
        let series = timetable.series(duty);
        let next = series.and_then(|it| it.after(now));
        let passed = Timetable { next, passed: Some(now), ..timetable.clone() };
        self.take(Step::Timetable(Box::new(passed)), "");

        let (Duty::Job(job), series) = (duty, series?) else { return None };
        let due = |from| successors(from, |it| series.after(*it)).take_while(|it| *it <= now);
        let is_allowed = |it: &Timestamp| world.inhibitor(unit, *it).is_none();
        let recent = due(series.after(now.checked_sub(GRACE).ok()?).map(|it| it.max(first))).last();
        let missed = || due(Some(first)).take(MISSED_SEARCH).find(is_allowed);
        let occurrence = match (recent.filter(is_allowed), job.missed) {
            (None, Missed::Once) => missed(),
            (recent, _) => recent,
        };
        let occurrence = occurrence.filter(|_| is_allowed(&now))?;

        let open = Vec::from_iter(world.open_runs(unit.id));
        if open.len() >= if job.overlap == Overlap::Skip { 1 } else { MAX_OPEN_RUNS } {
            return None;
        }
        for run in
            open.into_iter().filter(|it| job.overlap == Overlap::Replace && it.verdict.is_none())
        {
            let verdict = Some(Verdict::Cancelled("the next occurrence replaced it".to_owned()));
            self.take(Step::Run(Box::new(Run { verdict, ..run.clone() })), "");
        }
        self.add_run(unit, Some(occurrence), None).map(drop)
    }

    pub(crate) fn add_run(
        &mut self,
        unit: &Unit,
        occurrence: Option<Timestamp>,
        trigger: Option<Trigger>,
    ) -> Option<(Id, u64)> {
        let mut timetable = self.world.timetable(unit.id)?.clone();
        timetable.runs += 1;
        let (id, number) = (self.ids.draw(), timetable.runs);
        let run = Run {
            id,
            unit: unit.id,
            number,
            commit: unit.newest,
            created: self.now,
            occurrence,
            trigger,
            deployment: None,
            waiting: None,
            started: None,
            verdict: None,
            output: Sensitive::new(""),
            completed: None,
            deadline: None,
            reactions: None,
        };
        self.take(Step::Timetable(Box::new(timetable)), "");
        self.take(Step::Run(Box::new(run)), "");
        Some((id, number))
    }
}
