//! Accepts or rejects each of a pod's jobs, reactors and inhibitors.

use jiff::{SignedDuration, Timestamp};
use pritunl_spec::{Diagnostic, Duty, Machine};

use crate::draft::Draft;
use crate::{Action, Blocked, Id, Pod, Timetable, Unit, World};

/// Returns the units whose schedules may have moved, and a warning for each reason to reject one.
pub(super) fn decide(draft: &mut Draft, pod: &Pod) -> (Vec<Id>, Vec<Blocked>) {
    let (world, mut changed, mut warnings) = (draft.world.clone(), Vec::new(), Vec::new());
    for unit in world.units_of(pod.id) {
        let (Some(duty), Some(commit)) = (world.duty(unit), world.commit(unit.newest)) else {
            continue;
        };
        let old = world.timetable(unit.id);
        let (new, faults) = admit(&world, pod, unit, (duty, &commit.spec.machine), draft.now);
        for (key, reason) in faults {
            let warning = Diagnostic::warning(
                "unit_rejected",
                format!("`{}` is rejected: {reason}", unit.name),
            );
            warnings.push(Blocked::new(unit, format!("machine.{key}"), warning));
        }
        if old.map_or(&[][..], |it| &it.failure_reasons) != new.failure_reasons {
            let news = match &new.failure_reasons[..] {
                [] => "accepted".to_owned(),
                reasons => format!("rejected: {}", reasons.join("; ")),
            };
            draft.tell_and_log(Action::Update, (unit.id, None), &unit.name, &news);
        }
        if old != Some(&new) {
            changed.push(unit.id);
        }
        draft.put(new);
    }
    (changed, warnings)
}

/// Each fault comes with the key that it is about.
fn admit(
    world: &World,
    pod: &Pod,
    unit: &Unit,
    (duty, machine): (&Duty, &Machine),
    now: Timestamp,
) -> (Timetable, Vec<(&'static str, String)>) {
    let old = world.timetable(unit.id);
    let second = Timestamp::from_second(now.as_second()).unwrap_or(now);
    // A `COUNT` goes on through edits, unless the schedule itself is edited or it has never run.
    let kept = old.filter(|it| {
        it.timing.as_ref() == duty.timing() && (it.failure_reasons.is_empty() || it.runs > 0)
    });
    let start = kept.map_or(second, |it| it.start);
    let series = duty.series(start);

    let mut faults = Vec::new();
    faults.extend(
        series.as_ref().err().map(|it| ("schedule", format!("{}; {}", it.problem, it.help))),
    );
    faults.extend(world.account(pod, machine).err().map(|it| ("serviceAccountName", it)));
    let forbidden =
        machine.supplies.sources().find_map(|it| world.forbids(pod, machine, &it.reference));
    faults.extend(forbidden.map(|it| ("serviceAccountName", it)));

    let (series, passed) = (series.ok().flatten(), old.and_then(|it| it.passed));
    let next = match (duty, kept) {
        (Duty::Job(_), Some(kept)) if kept.next.is_some() => kept.next,
        (Duty::Job(_), _) => {
            let just_before = second.checked_sub(SignedDuration::from_nanos(1)).ok();
            series.as_ref().zip(just_before.max(passed)).and_then(|(it, from)| it.after(from))
        }
        _ => None,
    };
    let granted = machine.pods.iter().map(|it| &it.name);
    let watched = granted.chain([&pod.name]).filter(|_| duty.selector().is_some());
    let timetable = Timetable {
        unit: unit.id,
        failure_reasons: faults.iter().map(|it| it.1.clone()).collect(),
        start,
        next: next.filter(|_| faults.is_empty()),
        runs: old.map_or(0, |it| it.runs),
        last: old.and_then(|it| it.last),
        pending: old.is_some_and(|it| it.pending),
        changed: old.map_or(now, |it| it.changed),
        timing: duty.timing().cloned(),
        passed,
        succeeded: old.and_then(|it| it.succeeded),
        watched: watched.cloned().collect(),
        series: series.into(),
    };
    (timetable, faults)
}
