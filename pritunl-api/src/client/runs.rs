//! Jobs and reactors.

use hyper::Method;

use super::{Client, ClientError};
use crate::{Admission, Outcome, Problem, Run, Runs};

impl Client {
    /// Asks for a run of a job now. The outcome has its number.
    pub async fn run(&self, unit: &str) -> Result<Outcome, ClientError> {
        self.act(unit, "run").receive().await
    }

    /// A job's or a reactor's runs, at a revision newer than `after` if there is one.
    pub async fn runs(&self, unit: &str, after: Option<u64>) -> Result<Runs, ClientError> {
        self.scoped(Method::GET, &["units", unit, "runs"]).query("after", after).receive().await
    }

    /// Waits until a run is complete, however it ends.
    pub async fn wait_for_run(&self, unit: &str, number: u64) -> Result<Run, ClientError> {
        let mut after = None;
        loop {
            let Runs { revision, runs, .. } = self.runs(unit, after).await?;
            let message =
                || format!("run {number} of `{unit}` is no longer kept; raise its `history`");
            let run = runs.into_iter().find(|it| it.number == number);
            match run.ok_or_else(|| ClientError::Refused(Problem::new("not_found", message())))? {
                run @ Run { completed: Some(_), .. } => return Ok(run),
                _ => after = Some(revision),
            }
        }
    }

    /// Waits until the condition `Pending` or `Completed` has this status, or has had it since
    /// this call. It fails at once for a unit that is rejected.
    pub async fn wait_for_condition(
        &self,
        unit: &str,
        condition: &str,
        status: bool,
    ) -> Result<Runs, ClientError> {
        let wants_pending = condition.eq_ignore_ascii_case("Pending") == status;
        // A run that is quick, or that follows at once, can come and go between two looks.
        let mark = |it: &Runs| match wants_pending {
            true => (it.status.run_count, None),
            false => (0, it.runs.iter().filter_map(|it| it.completed).max()),
        };
        let mut now = self.runs(unit, None).await?;
        let first = mark(&now);
        loop {
            let mut conditions = now.status.conditions.iter();
            let found = conditions.find(|it| it.r#type.eq_ignore_ascii_case(condition));
            if found.is_some_and(|it| (it.status == "True") == status || mark(&now) != first) {
                return Ok(now);
            }
            if now.status.phase == Admission::Rejected {
                let message =
                    format!("`{unit}` is rejected: {}", now.status.failure_reasons.join("; "));
                return Err(ClientError::Refused(Problem::new("unit_rejected", message)));
            }
            now = self.runs(unit, Some(now.revision)).await?;
        }
    }
}
