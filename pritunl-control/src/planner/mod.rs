//! Decides, purely, how to bring each unit to its count.

mod addresses;
mod placement;

use jiff::Timestamp;
use pritunl_spec::Diagnostic;

use self::addresses::Allocator;
pub(crate) use self::placement::Placement;
use crate::draft::Edit;
use crate::id::IdSource;
use crate::records::Table;
use crate::{Deployment, Id, Stage, Unit, World};

/// What to do next. A settled world plans to nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The steps, in order.
    pub steps: Vec<Step>,
    /// Why some units cannot reach their count.
    pub blocked: Vec<Blocked>,
}

/// One decision, with every id, address and node settled.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Adds a deployment.
    Create(Box<Deployment>),
    /// Asks a deployment's node to stop and erase it.
    Destroy(Id),
    /// Frees the addresses of a deployment that its node has erased.
    Forget(Id),
    /// Deletes a removed unit that has no deployment left, and its history.
    ForgetUnit(Id),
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
    let mut planner = Planner {
        world: world.clone(),
        now,
        ids: IdSource::new(seed),
        allocator: Allocator::default(),
        plan: Plan::default(),
    };
    for unit in units.iter().filter_map(|id| world.unit(*id)) {
        planner.settle(unit);
    }
    planner.plan
}

struct Planner {
    /// Follows the plan, so that each step sees those before it.
    world: World,
    now: Timestamp,
    ids: IdSource,
    allocator: Allocator,
    plan: Plan,
}

impl Planner {
    fn settle(&mut self, unit: &Unit) {
        let before = self.world.clone();
        let (leaving, live): (Vec<_>, Vec<_>) =
            before.deployments_of(unit.id).partition(|deployment| deployment.destroying);
        for deployment in leaving {
            if before.report(deployment.id).is_some_and(|it| it.stage == Stage::Destroyed) {
                self.take(Step::Forget(deployment.id));
            }
        }
        let wanted = unit.count as usize;
        let result = match wanted.checked_sub(live.len()) {
            Some(0) => Ok(()),
            Some(missing) => self.grow(unit, missing),
            None => self.shrink(unit, &live, live.len() - wanted),
        };
        self.plan.blocked.extend(result.err().into_iter().flatten());
        if unit.removed && self.world.deployments_of(unit.id).next().is_none() {
            self.take(Step::ForgetUnit(unit.id));
        }
    }

    fn grow(&mut self, unit: &Unit, missing: usize) -> Result<(), Vec<Blocked>> {
        let before = self.world.clone();
        let placement = Placement::of(&before, unit)?;
        let first = before.deployments_of(unit.id).last().map_or(0, |last| last.sequence + 1);
        for sequence in (first..).take(missing) {
            let seat = self.allocator.seat(&self.world, unit, &placement);
            let seat = seat.map_err(|full| vec![Blocked::new(unit, "machine.count", full)])?;
            let deployment = Deployment {
                id: self.ids.draw(),
                unit: unit.id,
                sequence,
                commit: unit.commit,
                created: self.now,
                node: seat.node.id,
                runtime: seat.node.offer.runtime.clone(),
                zone: placement.zone,
                shape: placement.shape,
                image: placement.image,
                vpc: placement.vpc,
                subnet: placement.subnet,
                address: seat.address,
                host_slot: seat.host_slot,
                processors: placement.processors,
                memory: placement.memory,
                reboots: 0,
                retries: 0,
                destroying: false,
            };
            self.take(Step::Create(Box::new(deployment)));
        }
        Ok(())
    }

    /// The newest go first, so the numbers of those that stay do not change.
    fn shrink(
        &mut self,
        unit: &Unit,
        live: &[&Deployment],
        surplus: usize,
    ) -> Result<(), Vec<Blocked>> {
        let (protected, free): (Vec<&Deployment>, Vec<_>) =
            live.iter().partition(|deployment| self.world.is_protected(deployment));
        if free.len() < surplus {
            let message = format!(
                "`{}` has {} deployments with deleteProtection",
                unit.name,
                protected.len()
            );
            let diagnostic = Diagnostic::error("delete_protected", message)
                .with_help("apply the unit with `deleteProtection: false` first");
            return Err(vec![Blocked::new(unit, "machine.count", diagnostic)]);
        }
        for deployment in free.into_iter().rev().take(surplus) {
            self.take(Step::Destroy(deployment.id));
        }
        Ok(())
    }

    fn take(&mut self, step: Step) {
        step.carry_out(&mut self.world);
        self.plan.steps.push(step);
    }
}

impl Step {
    /// The writes that this step stands for.
    pub(crate) fn writes(&self, world: &World) -> Vec<Edit> {
        match self {
            Self::Create(deployment) => {
                vec![((Table::Deployment, deployment.id), Some((**deployment).clone().into()))]
            }
            Self::Destroy(id) => {
                let marked = |it: &Deployment| Deployment { destroying: true, ..it.clone() }.into();
                vec![((Table::Deployment, *id), world.deployment(*id).map(marked))]
            }
            Self::Forget(id) => {
                vec![((Table::Report, *id), None), ((Table::Deployment, *id), None)]
            }
            Self::ForgetUnit(id) => {
                let commits = world.commits_of(*id).into_iter().map(|it| (Table::Commit, it.id));
                commits.chain([(Table::Unit, *id)]).map(|key| (key, None)).collect()
            }
        }
    }

    fn carry_out(&self, world: &mut World) {
        for (key, record) in self.writes(world) {
            world.set(key, record);
        }
    }
}
