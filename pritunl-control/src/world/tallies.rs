//! How many deployments are healthy, kept up to date so that a listing need not count.

use super::World;
use crate::records::{Key, Record, Table};
use crate::{Condition, Id};

/// The deployments of a pod, a unit or a commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Tally {
    /// All of them. Those that are counted in none of the rest have no known health.
    pub total: u32,
    /// Those that are healthy.
    pub healthy: u32,
    /// Those that are unhealthy.
    pub unhealthy: u32,
    /// Those that are archived, or about to be.
    pub archived: u32,
}

impl World {
    /// The deployments of the pod, unit or commit with this id.
    pub fn tally(&self, id: Id) -> Tally {
        self.indexes.tallies.get(&id).copied().unwrap_or_default()
    }

    /// The deployments whose health may change when this record is set.
    pub(super) fn counted_with(&self, (table, id): Key, new: Option<&Record>) -> Vec<Id> {
        let is_lost = |it: Option<&Record>| matches!(it, Some(Record::Node(it)) if it.lost);
        match table {
            Table::Deployment | Table::Report => vec![id],
            Table::Node if is_lost(new) != is_lost(self.record((table, id))) => {
                self.deployments_on(id).map(|it| it.id).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn count(&mut self, deployments: &[Id], present: bool) {
        for id in deployments {
            let Some(it) = self.deployment(*id) else { continue };
            let is_judged = it.run.is_none() && !it.archived && !it.destroying;
            let condition = if is_judged { self.condition(it) } else { Condition::Unknown };
            let (is_archived, pod) = (it.archived, self.unit(it.unit).map(|it| it.pod));
            for owner in [it.unit, it.commit].into_iter().chain(pod) {
                let tally = self.indexes.tallies.entry(owner).or_default();
                let part = match condition {
                    Condition::Unknown => is_archived.then_some(&mut tally.archived),
                    Condition::Healthy => Some(&mut tally.healthy),
                    _ => Some(&mut tally.unhealthy),
                };
                for count in part.into_iter().chain([&mut tally.total]) {
                    *count = count.saturating_add_signed(if present { 1 } else { -1 });
                }
                if tally.total == 0 {
                    self.indexes.tallies.remove(&owner);
                }
            }
        }
    }
}
