//! Decides when a plan's statements fire.

use std::time::Duration;

use pritunl_spec::{Facts, Statement};

const REFIRE: Duration = Duration::from_secs(60);

/// Follows one deployment under one plan. It reads no clock.
#[derive(Debug, Clone, Default)]
pub struct PlanWatch(Vec<Watched>);

#[derive(Debug, Clone)]
struct Watched {
    statement: Statement,
    true_since: Option<Duration>,
    fired: Option<Duration>,
}

impl PlanWatch {
    /// How often to [`look`](Self::look).
    pub const INTERVAL: Duration = Duration::from_secs(3);

    /// A watch that has seen nothing yet.
    pub fn new(statements: &[Statement]) -> Self {
        let watch =
            |it: &Statement| Watched { statement: it.clone(), true_since: None, fired: None };
        Self(statements.iter().map(watch).collect())
    }

    /// The first statement that has held for its time and has not fired in the last minute.
    /// `now` counts from any fixed moment.
    pub fn look(&mut self, facts: &Facts, now: Duration) -> Option<&Statement> {
        for watched in &mut self.0 {
            let holds = watched.statement.holds(facts);
            watched.true_since = holds.then(|| watched.true_since.unwrap_or(now));
        }
        let due = self.0.iter_mut().find(|it| {
            it.true_since.is_some_and(|since| now >= since + it.statement.duration())
                && it.fired.is_none_or(|fired| now >= fired + REFIRE)
        })?;
        due.fired = Some(now);
        Some(&due.statement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_must_hold_without_a_break_and_fires_once_a_minute() {
        let statement = "IF instance.last_heartbeat > 5 FOR 20 THEN 'restart'".parse().unwrap();
        let mut watch = PlanWatch::new(&[statement]);
        let fires = |second: &u64| {
            let mut facts = Facts::default();
            facts.last_heartbeat = if *second == 15 { 0 } else { 9 };
            watch.look(&facts, Duration::from_secs(*second)).is_some()
        };
        assert_eq!(Vec::from_iter((0..160).filter(fires)), [36, 96, 156]);
    }
}
