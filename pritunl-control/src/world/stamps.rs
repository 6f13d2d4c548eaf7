//! Tells the changes that views or the network can see from those that they cannot, so that a change
//! costs in proportion to what it touches.

use pritunl_spec::Kind;

use super::World;
use super::index::{Name, name};
use crate::records::{Key, Record, Table};
use crate::{Condition, Id, PublicAddress};

/// All that others see of a record.
#[derive(PartialEq)]
pub(super) enum Appearance {
    Hidden,
    /// It is missing, or any change to it counts: one to the given name, or else to everything.
    Whole(Option<Name>),
    /// And whether it is being deleted.
    Pod(Name, bool),
    Unit {
        pod: Name,
        listing: (u32, Option<Id>, bool),
        removed: bool,
    },
    Member {
        /// `None` for the guest of a run, which is in no view.
        pod: Option<Name>,
        standing: (bool, bool, Vec<PublicAddress>),
        commit: Id,
    },
}

impl World {
    pub(super) fn appearance(&self, key: Key) -> Appearance {
        let pod_of =
            |unit| self.pod_of(unit).map(|it| name(Some(&it.organization), Kind::Pod, &it.name));
        let seen = || match (key.0, self.record(key)) {
            (Table::Deployment | Table::Report, _) => {
                let deployment = self.deployment(key.1)?;
                Some(Appearance::Member {
                    pod: Some(pod_of(deployment.unit)?).filter(|_| deployment.run.is_none()),
                    standing: (
                        self.is_published(deployment),
                        self.condition(deployment) == Condition::Healthy,
                        deployment.public_addresses.clone(),
                    ),
                    commit: deployment.commit,
                })
            }
            (_, Some(Record::Unit(unit))) => {
                let listing = (unit.count, unit.primary, unit.patch_target().is_some());
                Some(Appearance::Unit { pod: pod_of(unit.id)?, listing, removed: unit.removed })
            }
            (_, Some(Record::Pod(pod))) => Some(Appearance::Pod(
                name(Some(&pod.organization), Kind::Pod, &pod.name),
                pod.removed,
            )),
            (_, Some(Record::Installation(it))) => {
                let pod = self.pod(it.pod)?;
                Some(Appearance::Whole(Some(name(Some(&pod.organization), Kind::Pod, &pod.name))))
            }
            (Table::Sealed, Some(Record::Resource(it))) => Some(Appearance::Whole(Some(name(
                it.organization.as_deref(),
                it.current.kind(),
                &it.current.name,
            )))),
            (_, Some(Record::Node(_) | Record::Resource(_))) => Some(Appearance::Whole(None)),
            _ => None,
        };
        seen().unwrap_or(Appearance::Hidden)
    }

    pub(super) fn stamp(&mut self, before: Appearance, after: Appearance) {
        use Appearance::{Hidden, Member, Pod, Unit, Whole};
        let (views, network) = match (&before, &after) {
            (Member { standing: a, .. }, Member { standing: b, .. }) => (a != b, before != after),
            (Unit { removed: a, listing: x, .. }, Unit { removed: b, listing: y, .. }) => {
                (before != after, a != b || x.1 != y.1)
            }
            (Whole(_), _) | (_, Whole(_)) => (true, false),
            (Pod(..), _) | (_, Pod(..)) => (before != after, false),
            _ => (before != after, before != after),
        };
        for appearance in [before, after].into_iter().filter(|_| views) {
            match appearance {
                Whole(name) => self.indexes.touch(name),
                Pod(pod, _) | Unit { pod, .. } | Member { pod: Some(pod), .. } => {
                    self.indexes.touch(Some(pod))
                }
                Member { pod: None, .. } | Hidden => {}
            }
        }
        if network {
            self.indexes.touch_network();
        }
    }
}
