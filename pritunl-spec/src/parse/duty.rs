//! What jobs, reactors and inhibitors say beside their machine, in Markdown and in manifests alike.

use std::time::Duration;

use super::code::Code;
use super::field::{Field, Table};
use super::form::{Key, Shape, optional, required, words};
use super::grammar::duration;
use crate::{
    Duty, EmptySelector, Inhibitor, Job, Missed, Overlap, Reactor, RunLimits, Selector, Timing,
    Triggers, UnitKind,
};

const MAX_HISTORY: u32 = 1000;
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
/// The schedule of an inhibitor that has none.
const ONCE: &str = "FREQ=DAILY;COUNT=1";

const SCHEDULE: Key =
    optional("schedule", Shape::Text, "A phrase such as `every 5 minutes`, or an RRULE.");
const START: Key = optional("startDate", Shape::Text, "When its schedule starts.");
const ZONE: Key = optional("timeZone", Shape::Text, "Whose clocks its schedule goes by.");
const HISTORY: Key = optional("history", Shape::Number, "How many runs are kept; 1 by default.");
const TIMEOUT: Key =
    optional("timeout", Shape::Duration, "How long a run may take; `1h` by default.");
const SELECTOR: Key =
    optional("unitSelector", Shape::Entries, "The labels of the jobs that it is for.");
#[rustfmt::skip]
const WHEN_EMPTY: Key =
    optional("emptySelectorBehavior", words::<EmptySelector>(), "What a selector with no labels selects.");
#[rustfmt::skip]
const JOB: &[Key] = &[
    SCHEDULE, START, ZONE,
    optional("overlap", words::<Overlap>(), "What becomes of an occurrence while a run is going."),
    optional("missed", words::<Missed>(), "What becomes of occurrences that nobody was there for."),
    HISTORY, TIMEOUT,
    optional("labels", Shape::Entries, "What reactors and inhibitors select it by."),
    optional("annotations", Shape::Entries, "More that its reactors are told."),
];
#[rustfmt::skip]
const REACTOR: &[Key] = &[
    SELECTOR, WHEN_EMPTY,
    optional("triggers", Shape::Table(TRIGGERS), "The results that it reacts to."),
    HISTORY, TIMEOUT,
];
#[rustfmt::skip]
const INHIBITOR: &[Key] = &[
    SCHEDULE, Key { is_required: true, ..START }, ZONE,
    required("duration", Shape::Text, "How long each window lasts, such as `2 hours`."),
    SELECTOR, WHEN_EMPTY,
];
const TRIGGERS: &[Key] = &[
    optional("success", Shape::Boolean, "Any run that succeeds; on by default."),
    optional("failure", Shape::Boolean, "Any run that fails; on by default."),
    optional("fixed", Shape::Boolean, "A success after a failure."),
    optional("regression", Shape::Boolean, "A failure after a success."),
    // One of Kubirds' tutorials has these spellings.
    optional("successful", Shape::Boolean, "The same as `success`."),
    optional("failed", Shape::Boolean, "The same as `failure`."),
];

pub(super) fn keys(kind: UnitKind) -> &'static [Key] {
    match kind {
        UnitKind::Job => JOB,
        UnitKind::Reactor => REACTOR,
        UnitKind::Inhibitor => INHIBITOR,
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
    let table = reactor.get("triggers").and_then(|it| it.form(TRIGGERS));
    let flag = |key| table.as_ref()?.boolean(key);
    Triggers {
        success: flag("success").or(flag("successful")).unwrap_or(true),
        failure: flag("failure").or(flag("failed")).unwrap_or(true),
        fixed: flag("fixed").unwrap_or(false),
        regression: flag("regression").unwrap_or(false),
    }
}
