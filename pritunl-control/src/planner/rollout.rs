//! Starts rollouts, and takes each batch once the last is healthy.

use std::time::Duration;

use pritunl_spec::Diagnostic;

use super::{Blocked, Origin, Placement, Planned, Planner, Step, disks, protected_by};
use crate::impact::Impact;
use crate::{
    Commit, Condition, Deployment, Id, Rollout, RolloutOptions, RolloutState, Strategy, Unit, World,
};

/// What a rollout has still to change. The sick come first, as they serve nobody.
fn outdated<'w>(world: &'w World, unit: &Unit, rollout: &Rollout) -> Vec<&'w Deployment> {
    let Some(target) = world.commit(rollout.target) else { return Vec::new() };
    let is_outdated = |it: &&Deployment| {
        world.commit(it.commit).is_none_or(|commit| commit.hash != target.hash)
            || it.sequence < rollout.renew_below
            || !world.reboot_impact(it, target).is_empty()
    };
    let members = world.deployments_of(unit.id).filter(|it| it.is_counted());
    let mut outdated: Vec<_> = members.filter(is_outdated).collect();
    outdated.sort_by_key(|it| world.is_serving(it));
    outdated
}

impl Planner {
    /// Refuses what is bound to fail. With nothing to change, it only makes `target` the default.
    pub(crate) fn begin_rollout(
        &mut self,
        unit: &Unit,
        target: &Commit,
        options: &RolloutOptions,
        reverts: bool,
    ) -> Planned<()> {
        let world = self.world.clone();
        let mut rollout = Rollout {
            state: RolloutState::Running,
            target: target.id,
            strategy: Strategy::InPlace,
            failure: None,
            origin: None,
            reverts,
            is_patch: false,
            batch: options.batch.max(1),
            surge: options.surge,
            timeout: Duration::from_secs(options.timeout_seconds.into()),
            renew_below: 0,
            watched: Vec::new(),
            deadline: None,
        };
        let is_current = outdated(&world, unit, &rollout).is_empty();
        if is_current && reverts && options.strategy == Some(Strategy::Replace) {
            rollout.renew_below =
                world.deployments_of(unit.id).last().map_or(0, |it| it.sequence + 1);
        }
        let outdated = outdated(&world, unit, &rollout);
        let Some(oldest) = outdated.iter().min_by_key(|it| it.sequence) else {
            let rollout = unit.rollout.clone().filter(|it| !it.state.is_active());
            self.take(
                Step::Update(Box::new(Unit { commit: target.id, rollout, ..unit.clone() })),
                "",
            );
            return Ok(());
        };
        let booted =
            world.report(oldest.id).and_then(|it| it.booted).filter(|_| oldest.commit == target.id);
        rollout.origin = Some(booted.unwrap_or(oldest.commit));

        let commits = outdated.iter().filter_map(|it| world.commit(it.commit));
        let hardest = commits
            .map(|it| Impact::between(&it.spec, &target.spec))
            .find(Impact::needs_replacement);
        let usual = if hardest.is_some() { Strategy::Replace } else { Strategy::InPlace };
        rollout.strategy = options.strategy.unwrap_or(usual);
        Placement::of(&world, unit, target.id)?;
        let protected = outdated.iter().filter(|it| world.is_protected(it)).count();
        let way = match (rollout.strategy, hardest) {
            (Strategy::Replace, _) if protected > 0 => {
                return Err(vec![protected_by(unit, protected)]);
            }
            (Strategy::Replace, Some(impact)) => format!("by replacement ({impact})"),
            (Strategy::Replace, None) => "by replacement".to_owned(),
            (Strategy::InPlace, Some(impact)) if !impact.impossible.is_empty() => {
                let message = format!(
                    "`{}` cannot be rolled out in place, as {} would change",
                    unit.name,
                    impact.impossible.join(" and ")
                );
                return Err(vec![Blocked::new(
                    unit,
                    "machine",
                    Diagnostic::error("migration_impossible", message),
                )]);
            }
            (Strategy::InPlace, _) => "in place".to_owned(),
        };
        let why = format!("rollout to commit {} {way}, {} at a time", target.index, rollout.batch);
        let unit = Unit { commit: target.id, rollout: Some(rollout), ..unit.clone() };
        self.take(Step::Update(Box::new(unit)), why);
        Ok(())
    }

    /// Returns whether a rollout is in charge of the unit's count for now.
    pub(super) fn roll(&mut self, id: Id) -> bool {
        loop {
            let world = self.world.clone();
            let Some(unit) = world.unit(id).filter(|it| !it.removed) else { return false };
            let Some(old) = unit.rollout.as_ref().filter(|it| it.state.is_active()) else {
                return false;
            };
            let (mut rollout, mut commit) = (old.clone(), unit.commit);
            let news = match self.next_batch(&world, unit, &mut rollout) {
                Ok(false) => String::new(),
                Ok(true) => finish(&world, &mut rollout),
                Err(why) => {
                    let news = turn_back(&world, &mut rollout, why);
                    commit = if commit == old.target { rollout.target } else { commit };
                    news
                }
            };
            if rollout == *old {
                return rollout.strategy == Strategy::Replace;
            }
            // A batch may have nothing to wait for, and no report would then move it on.
            let unit = Unit { commit, rollout: Some(rollout), ..unit.clone() };
            self.take(Step::Update(Box::new(unit)), news);
        }
    }

    /// Returns whether the rollout has arrived, or why it cannot.
    fn next_batch(
        &mut self,
        world: &World,
        unit: &Unit,
        rollout: &mut Rollout,
    ) -> Result<bool, String> {
        if self.is_waiting(world, rollout)? {
            return Ok(false);
        }
        (rollout.watched, rollout.deadline) = (Vec::new(), None);
        let outdated = outdated(world, unit, rollout);
        let started = match rollout.strategy {
            Strategy::InPlace if outdated.is_empty() => Ok(None),
            Strategy::InPlace => self.migrate_batch(world, unit, rollout, &outdated).map(Some),
            Strategy::Replace => self.replace_batch(world, unit, rollout, &outdated),
        };
        let Some(batch) = started.map_err(|it| crate::control::refusal(&it).to_string())? else {
            return Ok(true);
        };
        rollout.deadline = self.now.checked_add(rollout.timeout).ok().filter(|_| !batch.is_empty());
        rollout.watched = batch;
        Ok(false)
    }

    fn is_waiting(&self, world: &World, rollout: &Rollout) -> Result<bool, String> {
        let watched = rollout.watched.iter().filter_map(|id| world.deployment(*id));
        let mut waiting = None;
        for deployment in watched.filter(|it| it.should_run()) {
            let detail = world.report(deployment.id).and_then(|it| it.detail.as_deref());
            let described = || (world.label(deployment), detail.unwrap_or("it has not answered"));
            match world.condition(deployment) {
                _ if world.is_migrating(deployment) => waiting = Some(described()),
                Condition::Healthy => {}
                Condition::Failing | Condition::Failed => {
                    let (label, detail) = described();
                    return Err(format!("{label} is unhealthy: {detail}"));
                }
                _ => waiting = Some(described()),
            }
        }
        match waiting {
            Some((label, detail)) if rollout.deadline.is_some_and(|it| it <= self.now) => {
                Err(format!("{label} was not healthy within {:?}: {detail}", rollout.timeout))
            }
            waiting => Ok(waiting.is_some()),
        }
    }

    fn migrate_batch(
        &mut self,
        world: &World,
        unit: &Unit,
        rollout: &Rollout,
        outdated: &[&Deployment],
    ) -> Planned<Vec<Id>> {
        let batch = &outdated[..outdated.len().min(rollout.batch as usize)];
        for (deployment, target) in
            batch.iter().filter_map(|it| Some((it, world.commit(rollout.target)?)))
        {
            self.migrate(unit, deployment, target)?;
            let waiting = world.reboot_impact(deployment, target);
            let is_down = world.is_known_stopped(deployment) && !deployment.halted;
            let is_booting = world
                .report(deployment.id)
                .is_none_or(|it| it.booted.is_none() || it.reboots < deployment.reboots);
            if !waiting.is_empty() {
                self.take(Step::Reboot(deployment.id), format!("for {}", waiting.join(" and ")));
            } else if is_down || (is_booting && !deployment.halted) {
                self.take(Step::Reboot(deployment.id), "it is not running");
            }
        }
        Ok(batch.iter().map(|it| it.id).collect())
    }

    /// Returns the deployments that it made, or `None` once nothing is left to do.
    fn replace_batch(
        &mut self,
        world: &World,
        unit: &Unit,
        rollout: &Rollout,
        outdated: &[&Deployment],
    ) -> Planned<Option<Vec<Id>>> {
        let all = || world.deployments_of(unit.id);
        let (members, wanted) = (all().filter(|it| it.is_counted()).count(), unit.count as usize);
        let index = world.commit(rollout.target).map_or(0, |it| it.index);
        let why = format!("rollout to commit {index}");
        let retire = |planner: &mut Self, count: usize, why: &str| {
            outdated.iter().take(count).for_each(|it| planner.retire(it, why));
        };
        if members > wanted && !outdated.is_empty() {
            retire(self, members - wanted, &format!("{why}: its place is taken"));
            return Ok(Some(Vec::new()));
        }
        let is_leaving = |it: &Deployment| it.destroying || (it.archived && !world.is_archived(it));
        // A lost node may never say that it has stopped one.
        if all().any(|it| is_leaving(it) && !world.is_lost(it)) {
            return Ok(Some(Vec::new()));
        }
        if members < wanted {
            return self
                .grow(unit, rollout.target, wanted - members, Origin::Count, &why)
                .map(Some);
        }
        let batch = &outdated[..outdated.len().min(rollout.batch as usize)];
        let has_disks = |it: &&Deployment| {
            !it.disks.is_empty()
                && world.commit(rollout.target).is_some_and(|it| disks::paths(it).next().is_some())
        };
        let (surge, first) = match batch.iter().any(has_disks) {
            true => (0, "it must stop before its disk can move"),
            false => (batch.len().min(rollout.surge as usize), "there is no surge left for it"),
        };
        let made = self.grow(unit, rollout.target, surge, Origin::Count, &why)?;
        retire(self, batch.len() - surge, &format!("{why}: {first}"));
        Ok((!batch.is_empty()).then_some(made))
    }
}

fn finish(world: &World, rollout: &mut Rollout) -> String {
    let index = world.commit(rollout.target).map_or(0, |it| it.index);
    let (state, news) = match rollout.state {
        RolloutState::Reverting => {
            (RolloutState::Reverted, format!("rolled back to commit {index}"))
        }
        _ => (RolloutState::Done, format!("rollout to commit {index} is done")),
    };
    rollout.state = state;
    news
}

fn turn_back(world: &World, rollout: &mut Rollout, why: String) -> String {
    (rollout.watched, rollout.deadline) = (Vec::new(), None);
    let origin = rollout.origin.filter(|it| rollout.reverts && *it != rollout.target);
    let news = match origin.and_then(|it| world.commit(it)) {
        Some(origin) => {
            (rollout.state, rollout.target, rollout.origin) =
                (RolloutState::Reverting, origin.id, None);
            format!("rolling back to commit {}: {why}", origin.index)
        }
        None => {
            rollout.state = RolloutState::Halted;
            format!("rollout halted: {why}")
        }
    };
    rollout.failure =
        Some(rollout.failure.take().map_or(why.clone(), |it| format!("{it}; then {why}")));
    news
}
