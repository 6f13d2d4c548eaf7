//! A machine's `healthChecks`.

use std::time::Duration;

use super::code::Code;
use super::field::{Field, Table};
use super::form::{Key, Shape, optional, required, words};
use super::grammar::{DURATION_HELP, duration};
use crate::keyword::Keyword;
use crate::{HealthCheck, Probe};

const MAX_CHECKS: usize = 16;
const SHORTEST: Duration = Duration::from_millis(100);

#[rustfmt::skip]
pub(super) const CHECK: &[Key] = &[
    required("type", words::<CheckType>(), "`tcp` connects, `http` wants 2xx or 3xx, and `command` must exit 0."),
    optional("port", Shape::Number, "The guest's port, for `tcp` and `http`."),
    optional("path", Shape::Text, "What `http` asks for; `/` by default."),
    optional("command", Shape::Text, "Shell, with the variables that blocks have exported."),
    optional("interval", Shape::Duration, "The time between tries; `10s` by default."),
    optional("timeout", Shape::Duration, "How long a try may take; `5s` by default."),
    optional("failures", Shape::Number, "How many failures in a row make it unhealthy; 3 by default."),
    optional("startPeriod", Shape::Duration, "How long it has to pass at first; `60s` by default."),
];

#[derive(Clone, Copy, PartialEq)]
enum CheckType {
    Http,
    Tcp,
    Command,
}

impl Keyword for CheckType {
    const WORDS: &'static [(&'static str, Self)] =
        &[("http", Self::Http), ("tcp", Self::Tcp), ("command", Self::Command)];
}

pub(super) fn read(machine: &Table) -> Vec<HealthCheck> {
    let checks = machine.list("healthChecks", |item| check(&item.form(CHECK)?));
    if let Some(field) = machine.get("healthChecks").filter(|_| checks.len() > MAX_CHECKS) {
        let message = format!("a unit is limited to {MAX_CHECKS} health checks");
        field.complain(Code::HealthCheckInvalid, message, "join some in one command");
    }
    checks
}

fn check(table: &Table) -> Option<HealthCheck> {
    let time = |key, least: Duration, default| {
        let expected = format!("a duration of at least {least:?}");
        let parse = |text: &str| duration(text).filter(|it| *it >= least);
        let read = |it: Field| it.parse(Code::HealthCheckInvalid, &expected, DURATION_HELP, parse);
        table.get(key).and_then(read).unwrap_or(default)
    };
    let usual = HealthCheck::new(Probe::Tcp(0));
    let failures =
        table.get("failures").and_then(|it| it.number(Code::HealthCheckInvalid, 1..=1000));
    Some(HealthCheck {
        interval: time("interval", SHORTEST, usual.interval),
        timeout: time("timeout", SHORTEST, usual.timeout),
        start_period: time("startPeriod", Duration::ZERO, usual.start_period),
        failures: failures.unwrap_or(usual.failures),
        probe: probe(table)?,
    })
}

fn probe(table: &Table) -> Option<Probe> {
    const CODE: Code = Code::HealthCheckInvalid;
    let kind: CheckType = table.require("type", CODE, "http")?.keyword(CODE)?;
    if kind != CheckType::Http {
        table.only_for_type("path", "http");
    }
    if kind == CheckType::Command {
        table.only_for_type("port", "tcp");
        let script = |text: &str| (!text.contains('\0')).then(|| Probe::Command(text.to_owned()));
        let field = table.require("command", CODE, "pg_isready")?;
        return field.parse(CODE, "a shell command", "write one such as `pg_isready`", script);
    }
    table.only_for_type("command", "command");
    let path = table.get("path").map_or(Some("/".to_owned()), |field| {
        let is_valid =
            |it: &&str| it.starts_with('/') && it.bytes().all(|it| it.is_ascii_graphic());
        let help = "start with `/`, and percent-encode spaces and other letters";
        field.parse(CODE, "a URL's path", help, |it| Some(it).filter(is_valid).map(str::to_owned))
    });
    let port = table.require("port", CODE, "8080")?.number(CODE, 1..=u16::MAX.into())?;
    let port = port.try_into().ok()?;
    Some(if kind == CheckType::Http { Probe::Http(port, path?) } else { Probe::Tcp(port) })
}
