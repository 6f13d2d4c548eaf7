//! Tells the changes that views or the network can see from those that they cannot, so that a change
//! costs in proportion to what it touches.

use pritunl_spec::{Kind, NodePort, Rule};

use super::World;
use super::index::{Name, name};
use crate::records::{Key, Record, Table};
use crate::{Condition, Id};

/// All that others see of a record.
#[derive(PartialEq)]
pub(super) enum Appearance {
    Hidden,
    /// It is missing, or any change to it counts: one to the given name, or else to everything.
    Whole(Option<Name>),
    Unit {
        pod: Name,
        listing: (u32, Option<Id>),
        removed: bool,
    },
    Member {
        pod: Name,
        standing: (bool, bool),
        wiring: Wiring,
    },
}

/// Its rules, roles, node ports and source check.
type Wiring = (Vec<Rule>, Vec<String>, Vec<NodePort>, Option<bool>);

impl World {
    pub(super) fn appearance(&self, key: Key) -> Appearance {
        let pod_of =
            |unit| self.pod_of(unit).map(|it| name(Some(&it.organization), Kind::Pod, &it.name));
        let seen = || match (key.0, self.record(key)) {
            (Table::Deployment | Table::Report, _) => {
                let deployment = self.deployment(key.1)?;
                let spec = &self.commit(deployment.commit)?.spec;
                let machine = &spec.machine;
                let rules = spec.firewall.iter().flat_map(|it| it.ingress.clone()).collect();
                Some(Appearance::Member {
                    pod: pod_of(deployment.unit)?,
                    standing: (
                        self.is_published(deployment),
                        self.condition(deployment) == Condition::Healthy,
                    ),
                    wiring: (
                        rules,
                        machine.roles.clone(),
                        machine.node_ports.clone(),
                        machine.skip_source_dest_check,
                    ),
                })
            }
            (_, Some(Record::Unit(unit))) => {
                let listing = (unit.count, unit.primary);
                Some(Appearance::Unit { pod: pod_of(unit.id)?, listing, removed: unit.removed })
            }
            (_, Some(Record::Pod(pod))) => {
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
        use Appearance::{Hidden, Member, Unit, Whole};
        let (views, network) = match (&before, &after) {
            (Member { standing: a, wiring: x, .. }, Member { standing: b, wiring: y, .. }) => {
                let has_node_ports = !y.2.is_empty();
                (a != b, x != y || (a != b && has_node_ports))
            }
            (Unit { removed: a, .. }, Unit { removed: b, .. }) => (before != after, a != b),
            (Whole(_), _) | (_, Whole(_)) => (true, false),
            _ => (before != after, before != after),
        };
        for appearance in [before, after].into_iter().filter(|_| views) {
            match appearance {
                Whole(name) => self.indexes.touch(name),
                Unit { pod, .. } | Member { pod, .. } => self.indexes.touch(Some(pod)),
                Hidden => {}
            }
        }
        if network {
            self.indexes.touch_network();
        }
    }
}
