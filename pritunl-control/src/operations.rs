//! Requests about deployments and nodes.

use pritunl_spec::Kind;

use crate::control::refusal;
use crate::draft::Draft;
use crate::{
    Action, Control, ControlError, Deployment, Id, Node, NodeOffer, Outcome, Report, Stage, Unit,
    defaults,
};

impl Control {
    /// Sets how many deployments `[POD:]UNIT` keeps.
    pub async fn scale(
        &self,
        organization: &str,
        unit: &str,
        count: u32,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let unit = draft.world.select_unit(organization, unit)?.clone();
            let id = unit.id;
            recount(draft, unit, count)?;
            draft.concern(&[id]);
            Ok(())
        })
        .await
    }

    /// Stops `[POD:]UNIT[/N]` gracefully and boots it again.
    pub async fn reboot(&self, organization: &str, target: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            each(draft, organization, target, Action::Reboot, |it| it.reboots += 1).map(drop)
        })
        .await
    }

    /// Runs the failed blocks of `[POD:]UNIT[/N]` again.
    pub async fn retry(&self, organization: &str, target: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            each(draft, organization, target, Action::Retry, |it| it.retries += 1).map(drop)
        })
        .await
    }

    /// Stops and erases `[POD:]UNIT[/N]`, and lowers the unit's count to match.
    pub async fn destroy(&self, organization: &str, target: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let world = draft.world.clone();
            let selection = world.select(organization, target)?;
            if let Some(kept) = selection.deployments.iter().find(|it| world.is_protected(it)) {
                let message = format!(
                    "`{}` has deleteProtection: apply the unit with `deleteProtection: false` first",
                    world.label(kept)
                );
                return Err(ControlError::refused("delete_protected", message));
            }
            let count = each(draft, organization, target, Action::Destroy, |it| {
                it.destroying = true;
            })?;
            recount(draft, selection.unit.clone(), selection.unit.count.saturating_sub(count))
        })
        .await
    }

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
            let mut units = Vec::new();
            for report in reports {
                let Some(deployment) = draft.world.deployment(report.deployment) else { continue };
                units.extend((report.stage == Stage::Destroyed).then_some(deployment.unit));
                draft.put(report.clone());
            }
            units.sort();
            units.dedup();
            // A report is a fact, and stands even if a unit cannot reach its count.
            draft.settle(&units);
            Ok(())
        });
        Ok(outcome.await?.revision)
    }
}

fn recount(draft: &mut Draft, unit: Unit, count: u32) -> Result<(), ControlError> {
    if unit.count != count {
        draft.tell(
            Action::Update,
            Kind::Unit,
            &unit.name,
            format!("count {} to {count}", unit.count),
        );
    }
    let id = unit.id;
    draft.put(Unit { count, ..unit });
    match draft.settle(&[id]).as_slice() {
        [] => Ok(()),
        blocked => Err(refusal(blocked)),
    }
}

/// Changes each selected deployment that is not on its way out, and returns how many there were.
fn each(
    draft: &mut Draft,
    organization: &str,
    target: &str,
    action: Action,
    change: impl Fn(&mut Deployment),
) -> Result<u32, ControlError> {
    let world = draft.world.clone();
    let mut changed = 0;
    let selection = world.select(organization, target)?;
    let labels = world.labels(&[selection.unit.id]);
    for deployment in selection.deployments {
        draft.outcome.deployments.push(deployment.id);
        if !deployment.destroying {
            let mut updated = deployment.clone();
            change(&mut updated);
            draft.put(updated);
            draft.tell(action, Kind::Instance, &labels[&deployment.id], "");
            changed += 1;
        }
    }
    Ok(changed)
}
