//! One transaction in the making: a private copy of the world, and what has been done to it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use pritunl_spec::Kind;

use crate::id::IdSource;
use crate::records::{Key, Record};
use crate::{Action, Blocked, Change, Id, Outcome, Step, World, plan};

/// A record to put, or with `None`, to delete.
pub(crate) type Edit = (Key, Option<Record>);

pub(crate) struct Draft {
    pub(crate) world: World,
    pub(crate) now: Timestamp,
    pub(crate) outcome: Outcome,
    /// Units whose node ports must be free for this transaction to go ahead.
    pub(crate) claimants: BTreeSet<Id>,
    ids: IdSource,
    seed: u64,
    touched: BTreeSet<Key>,
}

impl Draft {
    pub(crate) fn new(world: World, now: Timestamp, seed: u64) -> Self {
        Self {
            world,
            now,
            outcome: Outcome::default(),
            claimants: BTreeSet::new(),
            // The planner draws from `seed` itself.
            ids: IdSource::new(!seed),
            seed,
            touched: BTreeSet::new(),
        }
    }

    pub(crate) fn new_id(&mut self) -> Id {
        self.ids.draw()
    }

    pub(crate) fn put(&mut self, record: impl Into<Record>) {
        let record = record.into();
        self.edit((record.key(), Some(record)));
    }

    pub(crate) fn edit(&mut self, (key, record): Edit) {
        self.touched.insert(key);
        self.world.set(key, record);
    }

    pub(crate) fn tell(&mut self, action: Action, kind: Kind, name: &str, detail: impl ToString) {
        let change = Change { action, kind, name: name.to_owned(), detail: detail.to_string() };
        self.outcome.changes.push(change);
    }

    /// Runs the planner for these units and takes its steps. Call it once a transaction.
    pub(crate) fn settle(&mut self, units: &[Id]) -> Vec<Blocked> {
        let plan = plan(&self.world, units, self.now, self.seed);
        for step in &plan.steps {
            for edit in step.writes(&self.world) {
                self.edit(edit);
            }
        }
        let mut labels = self.world.labels(units);
        for step in &plan.steps {
            self.tell_of(step, &mut labels);
        }
        plan.blocked
    }

    fn tell_of(&mut self, step: &Step, labels: &mut BTreeMap<Id, String>) {
        let (action, id) = match step {
            Step::Create(deployment) => (Action::Create, deployment.id),
            Step::Destroy(id) => (Action::Destroy, *id),
            Step::Forget(_) | Step::ForgetUnit(_) => return,
        };
        let Some(deployment) = self.world.deployment(id) else { return };
        let node = self.world.node(deployment.node).map_or("", |node| &node.offer.name);
        let detail = format!("{} on {node} ({})", deployment.address, deployment.runtime);
        let label = labels.remove(&id).unwrap_or_default();
        if action == Action::Create {
            self.claimants.insert(deployment.unit);
        }
        self.tell(action, Kind::Instance, &label, detail);
    }

    /// Marks every deployment of these units as one to wait for.
    pub(crate) fn concern(&mut self, units: &[Id]) {
        let deployments = units.iter().flat_map(|unit| self.world.indexes.deployments_of(*unit));
        self.outcome.deployments.extend(deployments);
    }

    /// The records that differ from `base`.
    pub(crate) fn edits<'a>(
        &'a self,
        base: &'a World,
    ) -> impl Iterator<Item = (Key, Option<&'a Record>)> {
        let now = self.touched.iter().map(|key| (*key, self.world.record(*key)));
        now.filter(|(key, record)| base.record(*key) != *record)
    }
}
