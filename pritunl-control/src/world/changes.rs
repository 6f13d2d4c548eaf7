//! What differs between two worlds, for those who follow one organisation.

use std::collections::BTreeSet;

use imbl::ordmap::DiffItem;

use super::World;
use crate::records::Record;
use crate::{Event, Pod};

/// What an organisation can see of the step from one world to another.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// The names of the pods in which anything has changed.
    pub pods: BTreeSet<String>,
    /// What has been added to its units' histories, oldest first, each with the name of its pod.
    pub events: Vec<(String, Event)>,
    /// Whether anything outside its pods has: a disk, a template, a secret or a node.
    pub elsewhere: bool,
}

impl World {
    /// What has changed since an earlier world of the same [`Control`](crate::Control). It costs in
    /// proportion to that.
    pub fn changes_since(&self, earlier: &World, organization: &str) -> Changes {
        let mut changes = Changes::default();
        for difference in earlier.records.diff(&self.records) {
            let (world, record) = match difference {
                DiffItem::Add(_, new) | DiffItem::Update { new: (_, new), .. } => (self, new),
                DiffItem::Remove(_, old) => (earlier, old),
            };
            let Some(pod) = world.owner(record) else {
                changes.elsewhere |= world.is_shown(record, organization);
                continue;
            };
            if pod.organization == organization {
                changes.pods.insert(pod.name.clone());
                if let (DiffItem::Add(..), Record::Event(event)) = (difference, record) {
                    changes.events.push((pod.name.clone(), Event::clone(event)));
                }
            }
        }
        changes.events.sort_by_key(|(_, it)| (it.time, it.unit, it.sequence));
        changes
    }

    fn owner(&self, record: &Record) -> Option<&Pod> {
        match record {
            Record::Pod(it) => self.pod(it.id),
            Record::Unit(it) => self.pod(it.pod),
            Record::Outputs(it) => self.pod(it.pod),
            Record::Deployment(it) => self.pod_of(it.unit),
            Record::Report(it) => self.pod_of(self.deployment(it.deployment)?.unit),
            Record::Event(it) => self.pod_of(it.unit),
            Record::Timetable(it) => self.pod_of(it.unit),
            Record::Run(it) => self.pod_of(it.unit),
            _ => None,
        }
    }

    fn is_shown(&self, record: &Record, organization: &str) -> bool {
        let owner = match record {
            Record::Node(_) => return true,
            Record::Disk(it) => Some(&it.organization),
            Record::Template(it) => Some(&it.organization),
            Record::Resource(it) => it.organization.as_ref(),
            Record::Trouble(it) => {
                self.resource(it.resource).and_then(|it| it.organization.as_ref())
            }
            _ => None,
        };
        owner.is_some_and(|it| it == organization)
    }
}
