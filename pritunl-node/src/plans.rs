//! Watches one deployment for its plan.

use pritunl_control::{Condition, Control, PlanWatch, Stage};
use pritunl_spec::Facts;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::board::Progress;
use crate::error::chain;
use crate::orders::Orders;

/// Never returns. Without a plan it has no timer, and its guest is never pinged.
pub(crate) async fn keep(
    control: Control,
    mut orders: watch::Receiver<Orders>,
    progress: watch::Receiver<Progress>,
) {
    let start = Instant::now();
    let (mut statements, mut plan) = (Vec::new(), PlanWatch::default());
    // A guest owes no answer for the time before it was first asked.
    let mut asked_since = None;
    while orders.wait_for(|it| !it.statements.is_empty()).await.is_ok() {
        let Orders { deployment, statements: wanted, .. } = orders.borrow().clone();
        if wanted != statements {
            (plan, statements, asked_since) = (PlanWatch::new(&wanted), wanted, None);
        }
        let Progress { agent, heard, .. } = progress.borrow().clone();
        asked_since = agent.as_ref().map(|_| asked_since.unwrap_or_else(Instant::now));
        let world = control.world();
        let mut facts = Facts::default();
        if let Some(unit) = world.unit(deployment.unit) {
            (facts.name, facts.count) = (unit.name.clone(), unit.count);
        }
        facts.state =
            match world.report(deployment.id).map(|it| (it.stage, it.condition, it.booted)) {
                None | Some((Stage::Starting, ..)) => "starting",
                Some((Stage::Running | Stage::Stopping, ..)) => "running",
                Some((_, Condition::Failed, None)) => "failed",
                Some(_) => "stopped",
            }
            .to_owned();
        facts.action = if deployment.should_run() { "start" } else { "stop" }.to_owned();
        (facts.processors, facts.memory) = (deployment.processors, deployment.memory);
        let silence =
            asked_since.map_or(0, |since| since.max(heard.unwrap_or(since)).elapsed().as_secs());
        facts.last_heartbeat = silence.try_into().unwrap_or(u32::MAX);

        agent.inspect(|(agent, _)| agent.ping());
        if let Some(statement) = plan.look(&facts, start.elapsed())
            && let Err(error) = control.obey(deployment.id, statement).await
        {
            tracing::error!("cannot follow the plan of {}: {}", deployment.id, chain(&error));
        }
        sleep(PlanWatch::INTERVAL).await;
    }
    std::future::pending().await
}
