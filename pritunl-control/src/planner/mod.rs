//! Decides, purely, how to bring each unit to its count and through its rollout.

mod addresses;
pub(crate) mod disks;
mod evacuation;
mod fit;
mod occurrences;
mod placement;
mod reservations;
mod rollout;
mod runs;
mod seats;
mod spread;
mod step;

use jiff::Timestamp;
use pritunl_spec::Diagnostic;

use self::addresses::Allocator;
pub(crate) use self::occurrences::MAX_OPEN_RUNS;
pub(crate) use self::placement::Placement;
use self::seats::{Lack, Refusal, Seating};
pub(crate) use self::step::Step;
use crate::control::refusal;
use crate::error::counted;
use crate::id::IdSource;
use crate::impact::Impact;
use crate::{Commit, Deployment, FullMachine, Id, Stage, Unit, World};

/// What to do next. A settled world plans to nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The steps in order, each with its reason, which may be empty.
    pub steps: Vec<(Step, String)>,
    /// Why some units cannot have what they ask for.
    pub blocked: Vec<Blocked>,
}

/// A reason why a unit cannot have what it asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blocked {
    /// The unit.
    pub unit: Id,
    /// The key of its file that is at fault, such as `machine.subnet`.
    pub path: String,
    /// The reason, not yet placed in the file.
    pub diagnostic: Diagnostic,
}

impl Blocked {
    pub(crate) fn new(unit: &Unit, path: impl Into<String>, diagnostic: Diagnostic) -> Self {
        Self { unit: unit.id, path: path.into(), diagnostic }
    }
}

/// Plans for the given units. The same arguments always give the same plan.
pub fn plan(world: &World, units: &[Id], now: Timestamp, seed: u64) -> Plan {
    let mut planner = Planner::new(world, now, seed);
    units.iter().for_each(|unit| planner.settle(*unit));
    planner.plan
}

pub(crate) struct Planner {
    /// Follows the plan, so that each step sees those before it.
    pub(crate) world: World,
    now: Timestamp,
    ids: IdSource,
    allocator: Allocator,
    pub(crate) plan: Plan,
}

type Planned<T> = Result<T, Vec<Blocked>>;

/// What new deployments are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Count,
    Hand,
    Run(Id),
}

impl Planner {
    pub(crate) fn new(world: &World, now: Timestamp, seed: u64) -> Self {
        let (ids, allocator) = (IdSource::new(seed), Allocator::default());
        Self { world: world.clone(), now, ids, allocator, plan: Plan::default() }
    }

    pub(crate) fn settle(&mut self, id: Id) {
        self.collect(id);
        self.keep_timetables(id);
        let current = |planner: &Self| planner.world.unit(id).cloned();
        // A unit that cannot leave a node still has its count, so no request is refused for it.
        let stranded =
            current(self).filter(|it| !it.removed).and_then(|it| self.evacuate(&it).err());
        let rollout_keeps_count = self.roll(id);
        let before = self.world.clone();
        let Some(unit) = before.unit(id) else { return };
        let mut short = None;
        if !rollout_keeps_count {
            short = self.keep_count(&before, unit).err();
            self.plan.blocked.extend(short.iter().flatten().cloned());
            // That may have taken away what a rollout was waiting for.
            self.roll(id);
        }
        let held = self.hand_out_addresses(unit);
        current(self).inspect(|it| self.fail_over(it));
        let waiting = short.or(stranded).map(|it| refusal(&it).to_string()).or(held);
        let waiting = waiting.or_else(|| self.unseated(id));
        if let Some(unit) = current(self).filter(|it| it.waiting != waiting) {
            let why = waiting.as_ref().map_or(String::new(), |it| format!("waiting: {it}"));
            self.take(Step::Update(Box::new(Unit { waiting, ..unit })), why);
        }
        if unit.removed && self.world.deployments_of(id).next().is_none() {
            self.take(Step::ForgetUnit(id), "");
        }
    }

    /// Takes back what stopped deployments held.
    fn collect(&mut self, unit: Id) {
        let before = self.world.clone();
        for deployment in before.deployments_of(unit).filter(|it| it.destroying || it.archived) {
            let is_erased =
                before.report(deployment.id).is_some_and(|it| it.stage == Stage::Destroyed);
            if !deployment.disks.is_empty() && (is_erased || before.is_archived(deployment)) {
                self.take(Step::Release(deployment.id), "");
            }
            let (own, reserved): (Vec<_>, Vec<_>) =
                deployment.public_addresses.iter().partition(|it| it.reservation.is_none());
            if is_erased && deployment.destroying {
                self.take(Step::Forget(deployment.id), "");
            } else if !reserved.is_empty() && before.is_archived(deployment) {
                self.take(Step::Readdress(deployment.id, own), "");
            }
        }
    }

    fn keep_count(&mut self, world: &World, unit: &Unit) -> Planned<()> {
        let all = world.deployments_of(unit.id).filter(|it| !it.destroying);
        let members: Vec<_> = all.filter(|it| unit.removed || it.is_counted()).collect();
        let why = if unit.removed {
            "its unit is removed".to_owned()
        } else {
            format!("the count is {}", unit.count)
        };
        match (unit.count as usize).checked_sub(members.len()) {
            Some(missing) => self.grow(unit, unit.commit, missing, Origin::Count, &why).map(drop),
            None => self.shrink(unit, &members, members.len() - unit.count as usize, &why),
        }
    }

    /// Makes fewer than `count` if their disks are about to be freed, and returns their ids.
    pub(crate) fn grow(
        &mut self,
        unit: &Unit,
        commit: Id,
        count: usize,
        origin: Origin,
        why: &str,
    ) -> Planned<Vec<Id>> {
        let mut made = Vec::new();
        self.grow_into(&mut made, unit, commit, count, origin, why).map(|()| made)
    }

    /// Those that are made before it fails stay.
    fn grow_into(
        &mut self,
        made: &mut Vec<Id>,
        unit: &Unit,
        commit: Id,
        count: usize,
        origin: Origin,
        why: &str,
    ) -> Planned<()> {
        if count == 0 {
            return Ok(());
        }
        let before = self.world.clone();
        let placement = Placement::of(&before, unit, commit)?;
        let first = before.deployments_of(unit.id).last().map_or(0, |last| last.sequence + 1);
        // The last one may be gone, and its successor must not be taken for it.
        let first = first.max(unit.rollout.as_ref().map_or(0, |it| it.renew_below));
        // Each deployment that is leaving stands for one that may wait for its disks.
        let leaving = before
            .deployments_of(unit.id)
            .filter(|it| !it.should_run() && !it.disks.is_empty())
            .count();
        let mut seating = Seating::new(&before, unit, &placement);
        for sequence in (first..).take(count) {
            let seat = match seating.next(&self.world, &mut self.allocator) {
                Ok(seat) => seat,
                Err(Refusal { lack, blocked }) => {
                    let can_wait = lack == Lack::DiskForNow
                        && origin == Origin::Count
                        && count - made.len() <= leaving;
                    return if can_wait { Ok(()) } else { Err(blocked) };
                }
            };
            let deployment = Deployment {
                id: self.ids.draw(),
                unit: unit.id,
                sequence,
                commit,
                created: self.now,
                node: seat.node.id,
                runtime: match placement.full_machine {
                    Some(_) => FullMachine::RUNTIME.to_owned(),
                    None => seat.node.offer.runtime.clone(),
                },
                full_machine: placement.full_machine,
                zone: seat.node.zone,
                shape: placement.shape,
                image: placement.image,
                wanted_image: placement.wanted_image.clone(),
                image_digest: placement.wanted_image.as_ref().and_then(|it| {
                    before.pinned_image(placement.commit, it).or_else(|| before.built(it))
                }),
                built: None,
                vpc: placement.vpc,
                subnet: placement.subnet,
                segment: seat.segment,
                address: seat.address,
                host_slot: seat.host_slot,
                public_addresses: seat.public_addresses,
                processors: placement.processors,
                memory: placement.memory,
                disk_size: placement.commit.spec.machine.disk_size,
                disks: seat.disks,
                former_disks: Vec::new(),
                tags: Vec::new(),
                by_hand: origin != Origin::Count,
                run: if let Origin::Run(run) = origin { Some(run) } else { None },
                successor: None,
                reboots: 0,
                retries: 0,
                halted: false,
                archived: false,
                destroying: false,
            };
            made.push(deployment.id);
            self.take(Step::Create(Box::new(deployment)), why);
            seating.taken(seat.node, &self.world);
        }
        Ok(())
    }

    /// The newest go first, so the numbers of those that stay do not change.
    fn shrink(
        &mut self,
        unit: &Unit,
        members: &[&Deployment],
        surplus: usize,
        why: &str,
    ) -> Planned<()> {
        let (protected, free): (Vec<&Deployment>, Vec<_>) =
            members.iter().partition(|deployment| self.world.is_protected(deployment));
        if free.len() < surplus {
            return Err(vec![protected_by(unit, protected.len())]);
        }
        for deployment in free.into_iter().rev().take(surplus) {
            self.take(Step::Destroy(deployment.id), why);
        }
        Ok(())
    }

    /// For what no operator has asked for by name: a protected deployment is archived instead.
    pub(crate) fn retire(&mut self, deployment: &Deployment, why: &str) {
        let step = if self.world.is_protected(deployment) { Step::Archive } else { Step::Destroy };
        self.take(step(deployment.id), why);
    }

    /// Moves a deployment to a commit, if it can stay where it is.
    pub(crate) fn migrate(
        &mut self,
        unit: &Unit,
        deployment: &Deployment,
        to: &Commit,
    ) -> Planned<()> {
        let before = self.world.clone();
        let Some(from) = before
            .commit(deployment.commit)
            .filter(|it| it.id != to.id && deployment.built.is_none())
        else {
            return Ok(());
        };
        let impact = Impact::between(&from.spec, &to.spec);
        if !impact.impossible.is_empty() {
            let (label, parts) = (before.label(deployment), impact.impossible.join(" and "));
            let message = format!(
                "{label} cannot be migrated to commit {}, which changes {parts}; `pods rollout {} --replace` can",
                to.index, unit.name
            );
            return Err(vec![Blocked::new(
                unit,
                "machine",
                Diagnostic::error("migration_impossible", message),
            )]);
        }
        let placement = Placement::on(&before, unit, to.id, deployment.node)?;
        let Placement { shape, processors, memory, .. } = placement;
        let FullMachine { tpm, vnc, .. } = placement.full_machine.unwrap_or_default();
        let full_machine = deployment.full_machine.map(|it| FullMachine { tpm, vnc, ..it });
        let migrated = Deployment {
            commit: to.id,
            shape,
            processors,
            memory,
            full_machine,
            ..deployment.clone()
        };
        self.take(
            Step::Migrate(Box::new(migrated)),
            format!("commit {} to {}; {impact}", from.index, to.index),
        );
        Ok(())
    }

    /// Two primaries are worse than none, so one that may still be running keeps its place.
    fn fail_over(&mut self, unit: &Unit) {
        let world = self.world.clone();
        let is_wanted =
            world.commit(unit.commit).is_some_and(|it| it.spec.machine.failover.is_some());
        let is_vacant = |id| world.deployment(id).is_none_or(|it| world.is_known_stopped(it));
        if is_wanted
            && unit.primary.is_some_and(is_vacant)
            && let Some(heir) = world.deployments_of(unit.id).find(|it| world.is_serving(it))
        {
            let why =
                format!("{} is now the primary, as the old one has stopped", world.label(heir));
            self.take(Step::Update(Box::new(Unit { primary: Some(heir.id), ..unit.clone() })), why);
        }
    }

    pub(crate) fn take(&mut self, step: Step, why: impl Into<String>) {
        for (key, record) in step.writes(&self.world) {
            self.world.set(key, record);
        }
        self.plan.steps.push((step, why.into()));
    }
}

pub(crate) fn protected_by(unit: &Unit, count: usize) -> Blocked {
    let message =
        format!("`{}` has {} with deleteProtection", unit.name, counted(count, "deployment"));
    let diagnostic = Diagnostic::error("delete_protected", message)
        .with_help("apply the unit with `deleteProtection: false` first");
    Blocked::new(unit, "machine.count", diagnostic)
}
