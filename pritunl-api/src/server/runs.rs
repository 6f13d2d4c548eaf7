//! The routes of jobs and reactors.

use axum::Json;
use axum::extract::{Path, Query};
use jiff::Timestamp;
use pritunl_control::{self as control, ControlError, Unit, Verdict, World};

use super::Context;
use super::paging::{Pager, numbered};
use super::reply::Refusal;
use super::requests::Named;
use super::status::Since;
use crate::{Admission, Condition, DutyStatus, Page, Run, RunState, Runs};

pub(super) async fn list(
    shared: Context,
    Path((organization, name)): Named,
    Query(since): Query<Since>,
    paging: Pager,
) -> Result<Json<Runs>, Refusal> {
    let world = since.world(&shared.control).await;
    let unit = world.select_unit(&organization, &name)?;
    let status = duty(&world, unit, shared.control.now()).ok_or_else(|| {
        ControlError::NotFound(format!("`{name}` is no job or reactor, so it has no runs"))
    })?;
    let page = paging.slice(world.runs_of(unit.id), |it| numbered(it.number));
    let Page { items: runs, next } = page.filter_map(|it| Some(describe(&world, it)));
    Ok(Json(Runs { revision: world.revision(), status, runs, next }))
}

pub(super) fn duty(world: &World, unit: &Unit, now: Timestamp) -> Option<DutyStatus> {
    let timetable = world.timetable(unit.id)?;
    let condition = |(name, holds): (&str, bool)| Condition {
        r#type: name.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        last_transition_time: timetable.changed,
    };
    let conditions = [("Pending", timetable.pending), ("Completed", !timetable.pending)];
    let is_accepted = timetable.failure_reasons.is_empty();
    Some(DutyStatus {
        phase: if is_accepted { Admission::Accepted } else { Admission::Rejected },
        failure_reasons: timetable.failure_reasons.clone(),
        last_state: match timetable.last {
            None => RunState::Unknown,
            Some((true, _)) => RunState::Succeeded,
            Some((false, _)) => RunState::Failed,
        },
        last_state_seen: timetable.last.map(|it| it.1),
        conditions: conditions.into_iter().filter(|_| timetable.runs > 0).map(condition).collect(),
        next_run: timetable.next,
        run_count: timetable.runs,
        inhibited_by: world.inhibitor(unit, now).map(|it| it.name.clone()),
    })
}

fn describe(world: &World, run: &control::Run) -> Run {
    let (state, detail) = match &run.verdict {
        Some(Verdict::Succeeded) => (RunState::Succeeded, None),
        Some(Verdict::Failed(_, why)) => (RunState::Failed, Some(why.clone())),
        Some(Verdict::Cancelled(why)) => (RunState::Cancelled, Some(why.clone())),
        _ if run.started.is_some() => (RunState::Running, None),
        _ => (RunState::Pending, run.waiting.clone()),
    };
    Run {
        number: run.number,
        state,
        exit_code: run.verdict.as_ref().and_then(Verdict::exit_code),
        detail,
        occurrence: run.occurrence,
        trigger: run.trigger.as_ref().map(|it| format!("{}:{}#{}", it.pod, it.name, it.number)),
        deployment: run.deployment.and_then(|it| Some(world.deployment(it)?.id.to_string())),
        created: run.created,
        started: run.started,
        completed: run.completed,
        output: run.output.expose().to_owned(),
    }
}
