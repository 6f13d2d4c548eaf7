//! What jobs, reactors and inhibitors say beside their machine, in Markdown and in manifests alike.

use std::time::Duration;

use super::code::Code;
use super::field::{Field, Table};
use super::grammar::duration;
use crate::{
    Duty, EmptySelector, Inhibitor, Job, Missed, Overlap, Reactor, RunLimits, Selector, Timing,
    Triggers, UnitKind,
};

const MAX_HISTORY: u32 = 1000;
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
/// The schedule of an inhibitor that has none.
const ONCE: &str = "FREQ=DAILY;COUNT=1";

#[rustfmt::skip]
pub(super) fn keys(kind: UnitKind) -> &'static [&'static str] {
    match kind {
        UnitKind::Job => &[
            "schedule", "startDate", "timeZone", "overlap", "missed", "history", "timeout",
            "labels", "annotations",
        ],
        UnitKind::Reactor => &[
            "unitSelector", "emptySelectorBehavior", "triggers", "history", "timeout",
        ],
        UnitKind::Inhibitor => &[
            "schedule", "startDate", "timeZone", "duration", "unitSelector", "emptySelectorBehavior",
        ],
        UnitKind::Instance | UnitKind::Image => &[],
    }
}

/// In a manifest, as in Kubirds, a schedule that is left out is one that cannot be read.
pub(super) fn read(table: &Table, kind: UnitKind, is_manifest: bool) -> Option<Duty> {
    let schedule = text(table, "schedule").or(is_manifest.then(String::new));
    let duty = match kind {
        UnitKind::Job => Duty::Job(Job {
            timing: job_timing(table, schedule),
            overlap: choice(table, "overlap").unwrap_or(Overlap::Skip),
            missed: choice(table, "missed").unwrap_or(Missed::Once),
            limits: limits(table),
            labels: table.texts("labels"),
            annotations: table.texts("annotations"),
        }),
        UnitKind::Reactor => Duty::Reactor(Reactor {
            selector: selector(table),
            triggers: triggers(table),
            limits: limits(table),
        }),
        UnitKind::Inhibitor => {
            let start = table.require("startDate", Code::KeyMissing, "2030-01-05T02:00:00Z");
            let (duration, selector) =
                (table.require("duration", Code::KeyMissing, "2 hours"), selector(table));
            let timing = timing(table, schedule.unwrap_or(ONCE.to_owned()));
            let duration = start.and(duration)?.text()?.trim().to_owned();
            Duty::Inhibitor(Inhibitor { selector, timing, duration })
        }
        UnitKind::Instance | UnitKind::Image => return None,
    };
    if let Err((key, error)) = duty.read(None) {
        let field = table.get(key).unwrap_or(table.0.clone());
        field.complain(Code::ScheduleInvalid, error.problem, error.help);
    }
    Some(duty)
}

fn text(table: &Table, key: &'static str) -> Option<String> {
    Some(table.get(key)?.text()?.trim().to_owned())
}

fn choice<K: crate::keyword::Keyword>(table: &Table, key: &'static str) -> Option<K> {
    table.get(key)?.keyword(Code::ValueInvalid)
}

fn timing(table: &Table, schedule: String) -> Timing {
    Timing { schedule, start: text(table, "startDate"), time_zone: text(table, "timeZone") }
}

fn job_timing(table: &Table, schedule: Option<String>) -> Option<Timing> {
    if schedule.is_none() {
        for field in ["startDate", "timeZone"].into_iter().filter_map(|it| table.get(it)) {
            let message = "without a `schedule`, this job runs only by `pods run`";
            field.complain(Code::KeyIgnored, message, "add one, or remove this key");
        }
    }
    Some(timing(table, schedule?))
}

fn limits(table: &Table) -> RunLimits {
    let history = |field: Field| match field.written().parse::<i64>() {
        Ok(..=0) => Some(1),
        _ => field.number(Code::ValueInvalid, 1..=MAX_HISTORY),
    };
    let timeout = |field: Field| {
        let help = "write one such as `30s`, `5m` or `1h30m`, up to `365d`";
        let positive = |text| duration(text).filter(|it| !it.is_zero());
        field.parse(Code::ValueInvalid, "a duration", help, positive)
    };
    RunLimits {
        history: table.get("history").and_then(history).unwrap_or(1),
        timeout: table.get("timeout").and_then(timeout).unwrap_or(DEFAULT_TIMEOUT),
    }
}

fn selector(table: &Table) -> Selector {
    let when_empty = choice(table, "emptySelectorBehavior").unwrap_or(EmptySelector::MatchAll);
    Selector { labels: table.texts("unitSelector"), when_empty }
}

fn triggers(reactor: &Table) -> Triggers {
    // One of Kubirds' tutorials has the last two spellings.
    const KEYS: &[&str] = &["success", "failure", "fixed", "regression", "successful", "failed"];
    let table = reactor.get("triggers").and_then(|it| it.table(KEYS));
    let flag = |key| table.as_ref()?.boolean(key);
    Triggers {
        success: flag("success").or(flag("successful")).unwrap_or(true),
        failure: flag("failure").or(flag("failed")).unwrap_or(true),
        fixed: flag("fixed").unwrap_or(false),
        regression: flag("regression").unwrap_or(false),
    }
}
