//! From what a guest says of itself to what the node reports.

use pritunl_agent::{self as agent, CheckState, ServiceStatus, Status};
use pritunl_control::{Condition, Stage};
use pritunl_spec::Phase;

/// After this many failures in a row, waiting for a service or a guest is given up.
pub(crate) const PATIENCE: u32 = 3;
const MAX_LISTED: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Health {
    pub(crate) stage: Stage,
    pub(crate) condition: Condition,
    pub(crate) detail: Option<String>,
}

impl Health {
    pub(crate) fn new(stage: Stage, condition: Condition, detail: impl Into<String>) -> Self {
        Self { stage, condition, detail: Some(detail.into()) }
    }

    pub(crate) fn starting() -> Self {
        Self::new(Stage::Starting, Condition::Unknown, "starting")
    }

    pub(crate) fn stopping(why: &str) -> Self {
        Self::new(Stage::Stopping, Condition::Unknown, format!("stopping{why}"))
    }

    pub(crate) fn of(status: &Status) -> Self {
        let stage = match status.stage {
            agent::Stage::Booting => Stage::Starting,
            agent::Stage::Running => Stage::Running,
            _ => return Self::stopping(""),
        };
        let down = || status.services.iter().filter(|service| !service.up);
        let failures = status.failures.iter().map(|failure| {
            format!("{} block at line {} failed: {}", failure.phase, failure.line, failure.reason)
        });
        let checks = status.checks.iter().filter_map(|check| match &check.state {
            CheckState::Failing(reason) => Some(format!("check {} fails: {reason}", check.name)),
            _ => None,
        });
        let others = status.fault.iter().cloned().chain(checks);
        let is_failing = others.clone().next().is_some() || !status.failures.is_empty();
        let troubles: Vec<_> =
            failures.chain(down().filter_map(trouble)).chain(others).take(MAX_LISTED).collect();

        // Only `reload` blocks run again without being asked to.
        let condition = if status.failures.iter().any(|failure| failure.phase != Phase::Reload) {
            Condition::Failed
        } else if is_failing || down().any(|it| it.restarts >= PATIENCE) {
            Condition::Failing
        } else if !troubles.is_empty() {
            Condition::Recovering
        } else if status.is_healthy() {
            return Self { stage, condition: Condition::Healthy, detail: None };
        } else {
            return Self::new(stage, Condition::Unknown, activity(status, stage));
        };
        Self::new(stage, condition, troubles.join("; "))
    }
}

fn trouble(service: &ServiceStatus) -> Option<String> {
    let ServiceStatus { name, line, .. } = service;
    let exit = service.last_exit.as_ref().filter(|_| service.restarts > 0)?;
    Some(format!("service `{name}` at line {line} is down: {exit}"))
}

fn activity(status: &Status, stage: Stage) -> String {
    match (status.running, status.services.iter().find(|service| !service.up)) {
        (Some((phase, line)), _) if stage == Stage::Starting => {
            format!("running the {phase} block at line {line}")
        }
        (_, Some(service)) => format!("starting service `{}`", service.name),
        _ => match status.checks.iter().find(|it| it.state == CheckState::Pending) {
            Some(check) if stage == Stage::Running => format!("waiting for check {}", check.name),
            _ => "starting".to_owned(),
        },
    }
}

#[cfg(test)]
mod tests {
    use pritunl_agent::Failure;

    use super::*;

    fn running(change: impl FnOnce(&mut Status)) -> (Condition, Option<String>) {
        let mut status = Status::new();
        status.stage = agent::Stage::Running;
        change(&mut status);
        let health = Health::of(&status);
        (health.condition, health.detail)
    }

    fn service(restarts: u32) -> ServiceStatus {
        let mut service = ServiceStatus::new("web", 9);
        service.restarts = restarts;
        service.last_exit = (restarts > 0).then(|| "exit status 1".to_owned());
        service
    }

    #[test]
    fn a_reload_in_progress_leaves_health_alone() {
        let health = running(|status| status.running = Some((Phase::Reload, 4)));
        assert_eq!(health, (Condition::Healthy, None));
    }

    #[test]
    fn only_a_failed_reload_can_mend_itself() {
        let failed =
            |phase| running(|it| it.failures.push(Failure::new(phase, 7, "exit status 3")));
        let detail = "initial block at line 7 failed: exit status 3".to_owned();
        assert_eq!(failed(Phase::Initial), (Condition::Failed, Some(detail)));
        assert_eq!(failed(Phase::Reboot).0, Condition::Failed);
        assert_eq!(failed(Phase::Reload).0, Condition::Failing);
    }

    #[test]
    fn a_service_is_given_up_on_after_three_crashes() {
        let after = |restarts| running(|status| status.services.push(service(restarts))).0;
        let expected = [Condition::Unknown, Condition::Recovering, Condition::Failing];
        assert_eq!([after(0), after(2), after(3)], expected);
    }
}
