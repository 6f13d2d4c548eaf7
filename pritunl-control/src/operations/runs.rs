//! Requests about runs, from users and from nodes.

use pritunl_spec::{Duty, Kind, Sensitive};

use crate::draft::Draft;
use crate::planner::MAX_OPEN_RUNS;
use crate::{
    Action, Control, ControlError, Id, KEPT_OUTPUT_BYTES, Outcome, Run, Unit, Verdict, World,
};

impl Control {
    /// Runs the job `[POD:]UNIT` now, whatever its schedule and inhibitors say. Unless its runs may
    /// overlap, this one waits for those before it.
    pub async fn run(&self, organization: &str, unit: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let world = draft.world.clone();
            let job = world.select_unit(organization, unit)?;
            let timetable = world.timetable(job.id);
            let refuse =
                |code, why: &str| Err(ControlError::refused(code, format!("`{unit}` {why}")));
            let (Some(Duty::Job(_)), Some(timetable)) = (world.duty(job), timetable) else {
                return refuse("not_a_job", "is not of `kind: job`");
            };
            if let reasons @ [_, ..] = &timetable.failure_reasons[..] {
                return refuse("unit_rejected", &format!("is rejected: {}", reasons.join("; ")));
            }
            if world.open_runs(job.id).count() >= MAX_OPEN_RUNS {
                return refuse("too_many_runs", &format!("has {MAX_OPEN_RUNS} runs under way"));
            }
            let added = draft.decide(|planner| Ok(planner.add_run(job, None, None)));
            if let Ok(Some((_, number))) = added {
                draft.outcome.run = Some(number);
                draft.tell(Action::Update, Kind::Unit, &job.name, format!("run {number}"));
            }
            draft.settle(&[job.id]);
            Ok(())
        })
        .await
    }

    /// Records that a run's guest is about to be given its blocks, and returns whether it may be.
    /// From then on, the run is never given another guest.
    pub async fn run_begins(&self, deployment: Id) -> Result<bool, ControlError> {
        let begin = |draft: &mut Draft| {
            let run = draft.world.run_in(deployment).filter(|it| it.verdict.is_none()).cloned();
            let run = run.ok_or_else(|| ControlError::NotFound("the run is over".to_owned()))?;
            let limits =
                draft.world.commit(run.commit).and_then(|it| it.spec.duty.as_ref()?.limits());
            let deadline = limits.and_then(|it| draft.now.checked_add(it.timeout).ok());
            if run.started.is_none() {
                draft.put(Run { started: Some(draft.now), deadline, ..run });
            }
            Ok(())
        };
        match self.transact(begin).await {
            Err(ControlError::NotFound(_)) => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// Records how a run ended, unless it has a verdict already, and what it printed last.
    pub async fn run_ended(
        &self,
        deployment: Id,
        verdict: &Verdict,
        output: &str,
    ) -> Result<(), ControlError> {
        let end =
            &output[output.ceil_char_boundary(output.len().saturating_sub(KEPT_OUTPUT_BYTES))..];
        let outcome = self.transact(|draft| {
            if let Some(mut run) = draft.world.run_in(deployment).cloned() {
                run.verdict.get_or_insert_with(|| verdict.clone());
                let unit = run.unit;
                draft.put(Run { output: Sensitive::new(end), ..run });
                draft.settle(&[unit]);
            }
            Ok(())
        });
        outcome.await.map(drop)
    }
}

impl World {
    /// The run that a deployment is the guest of.
    pub fn run_in(&self, deployment: Id) -> Option<&Run> {
        self.run(self.deployment(deployment)?.run?).filter(|it| it.deployment == Some(deployment))
    }

    /// For requests that make or move deployments.
    pub(crate) fn refuse_duty(&self, unit: &Unit) -> Result<(), ControlError> {
        let Some(commit) = self.commit(unit.newest).filter(|it| it.spec.duty.is_some()) else {
            return Ok(());
        };
        let (name, kind) = (&unit.name, commit.spec.machine.kind);
        let message =
            format!("`{name}` is of `kind: {kind}`, and keeps no deployments; see `pods run`");
        Err(ControlError::refused("not_an_instance", message))
    }
}
