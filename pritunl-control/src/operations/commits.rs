//! Requests that move deployments between commits.

use super::each;
use crate::control::refusal;
use crate::draft::Draft;
use crate::{Commit, Control, ControlError, Outcome, RolloutOptions, Unit, World};

impl Control {
    /// Moves `[POD:]UNIT[/N]` to a commit, all at once and without rebooting. `commit` is an index
    /// or the start of an id; without one it is the newest.
    pub async fn migrate(
        &self,
        organization: &str,
        target: &str,
        commit: Option<&str>,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let world = draft.world.clone();
            let unit = world.select(organization, target)?.unit;
            refuse_while_rolling(unit)?;
            let commit = world.select_commit(unit, commit)?;
            each(draft, (organization, target), |planner, unit, it| {
                planner.migrate(unit, it, commit)
            })
            .map(drop)
        })
        .await
    }

    /// Moves `[POD:]UNIT` to a commit a batch at a time, and back again if one is not healthy.
    /// Archived deployments, and those made by hand, are left alone.
    pub async fn rollout(
        &self,
        organization: &str,
        unit: &str,
        options: &RolloutOptions,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let world = draft.world.clone();
            let unit = world.select_unit(organization, unit)?;
            refuse_while_rolling(unit)?;
            roll(draft, unit, world.select_commit(unit, options.commit.as_deref())?, options, true)
        })
        .await
    }

    /// Rolls `[POD:]UNIT` out to the commit that it ran before, in place of any rollout under way.
    pub async fn rollback(
        &self,
        organization: &str,
        unit: &str,
        options: &RolloutOptions,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let world = draft.world.clone();
            let unit = world.select_unit(organization, unit)?;
            let target = match options.commit.as_deref() {
                None => earlier_commit(&world, unit)?,
                named => world.select_commit(unit, named)?,
            };
            roll(draft, unit, target, options, false)
        })
        .await
    }
}

fn roll(
    draft: &mut Draft,
    unit: &Unit,
    target: &Commit,
    options: &RolloutOptions,
    reverts: bool,
) -> Result<(), ControlError> {
    draft.world.refuse_duty(unit)?;
    let begun = draft.decide(|planner| planner.begin_rollout(unit, target, options, reverts));
    begun.map_err(|blocked| refusal(&blocked))?;
    draft.claimants.insert(target.id);
    draft.note_rollouts(&[unit.id]);
    draft.settle_or_refuse(&[unit.id])?;
    draft.rehearse(&[unit.id]);
    draft.concern(&[unit.id]);
    Ok(())
}

impl Draft {
    /// Marks the rollouts that these units have just begun as ones to wait for.
    pub(crate) fn note_rollouts(&mut self, units: &[crate::Id]) {
        let is_rolling = |it: &&Unit| it.rollout.as_ref().is_some_and(|it| it.state.is_active());
        let rolling = units.iter().filter_map(|id| self.world.unit(*id)).filter(is_rolling);
        self.outcome.rollouts.extend(rolling.map(|unit| unit.id));
    }
}

pub(crate) fn refuse_while_rolling(unit: &Unit) -> Result<(), ControlError> {
    if unit.rollout.as_ref().is_some_and(|it| it.state.is_active()) {
        let name = &unit.name;
        let message =
            format!("`{name}` is being rolled out; wait for that, or run `pods rollback {name}`");
        return Err(ControlError::refused("rollout_active", message));
    }
    Ok(())
}

/// Where the last rollout came from, or else the commit before the default in the history.
fn earlier_commit<'w>(world: &'w World, unit: &Unit) -> Result<&'w Commit, ControlError> {
    let last = unit.rollout.as_ref().filter(|it| it.target == unit.commit);
    let origin = last.and_then(|it| it.origin).filter(|it| *it != unit.commit);
    let before =
        || world.commits_of(unit.id).into_iter().take_while(|it| it.id != unit.commit).last();
    origin.and_then(|id| world.commit(id)).or_else(before).ok_or_else(|| {
        ControlError::refused("commit_missing", format!("`{}` has no earlier commit", unit.name))
    })
}
