//! What nodes, their guests and the passing of time ask of the control plane.

use pritunl_spec::{Kind, PlanAction, Statement};

use super::deployments::promote;
use crate::{
    Action, Control, ControlError, Deployment, Id, Node, NodeOffer, Report, Stage, Step, defaults,
};

impl Control {
    /// Records what a node can run, and returns its id. A node is known by its name.
    pub async fn register_node(&self, offer: NodeOffer) -> Result<Id, ControlError> {
        defaults::check_name(Kind::Node, &offer.name)?;
        defaults::check_name(Kind::Zone, &offer.zone)?;
        let known =
            |world: &crate::World| world.indexes.named(None, Kind::Node, &offer.name).next();
        self.transact(|draft| {
            let id = known(&draft.world).unwrap_or_else(|| draft.new_id());
            let zone = defaults::zone(draft, &offer.zone);
            draft.put(Node { id, zone, offer: offer.clone() });
            Ok(())
        })
        .await?;
        known(&self.world()).ok_or_else(|| ControlError::NotFound("the node is gone".to_owned()))
    }

    /// Records what a node has observed, and returns the revision that holds it. Reports on
    /// deployments that no longer exist are dropped.
    pub async fn report(&self, reports: &[Report]) -> Result<u64, ControlError> {
        let outcome = self.transact(|draft| {
            let (world, mut units) = (draft.world.clone(), std::collections::BTreeSet::new());
            for report in reports {
                let Some(deployment) = world.deployment(report.deployment) else { continue };
                draft.log_report(deployment, report);
                draft.put(report.clone());
                // Planning looks at all of a unit's deployments, so it is done only when it may matter.
                let is_watched = world.unit(deployment.unit).is_some_and(|unit| {
                    unit.primary.is_some()
                        || unit.rollout.as_ref().is_some_and(|it| it.state.is_active())
                });
                if is_watched || matches!(report.stage, Stage::Destroyed | Stage::Archived) {
                    units.insert(deployment.unit);
                }
            }
            // A report is a fact, and stands even if a unit cannot reach its count.
            draft.settle(&Vec::from_iter(units));
            draft.claimants.clear();
            Ok(())
        });
        Ok(outcome.await?.revision)
    }

    /// Gives a deployment its unit's primary slot, as its guest asks. Returns the revision.
    pub async fn claim_primary(&self, deployment: Id) -> Result<u64, ControlError> {
        let outcome = self.transact(|draft| {
            let claimant = draft.world.deployment(deployment).filter(|it| it.should_run()).cloned();
            claimant.inspect(|it| promote(draft, it, "by `pci set-primary`"));
            Ok(())
        });
        Ok(outcome.await?.revision)
    }

    /// Does what a statement of a deployment's plan says, now that it is due.
    pub async fn obey(&self, deployment: Id, statement: &Statement) -> Result<(), ControlError> {
        let why = format!("its plan says `{statement}`");
        let outcome = self.transact(|draft| {
            let world = draft.world.clone();
            let Some(it) = world.deployment(deployment).filter(|it| !it.destroying && !it.archived)
            else {
                return Ok(());
            };
            if statement.action() == PlanAction::Stop && !it.halted {
                draft.put(Deployment { halted: true, ..it.clone() });
                draft.tell_and_log(
                    Action::Update,
                    (it.unit, Some(it.id)),
                    &world.label(it),
                    &format!("stop: {why}"),
                );
            }
            let _ = draft.decide(|planner| {
                match statement.action() {
                    PlanAction::Start if !it.halted && !world.is_known_stopped(it) => {}
                    PlanAction::Start | PlanAction::Restart => {
                        planner.take(Step::Reboot(it.id), &why)
                    }
                    PlanAction::Destroy => planner.retire(it, &why),
                    _ => {}
                }
                planner.settle(it.unit);
                Ok(())
            });
            draft.claimants.clear();
            Ok(())
        });
        outcome.await.map(drop)
    }

    /// Acts on the rollouts whose time is up. [`follow`](Self::follow) calls it when one is.
    pub async fn tick(&self) -> Result<(), ControlError> {
        let outcome = self.transact(|draft| {
            let deadlines = draft.world.indexes.deadlines.iter();
            let due: Vec<_> = deadlines.take_while(|it| it.0 <= draft.now).map(|it| it.1).collect();
            draft.settle(&due);
            draft.claimants.clear();
            Ok(())
        });
        outcome.await.map(drop)
    }
}
