//! Lookups that keep the cost of a question in proportion to its answer.

use std::net::Ipv4Addr;

use imbl::{OrdMap, OrdSet};
use pritunl_spec::{Kind, Transport};

use super::World;
use crate::Id;
use crate::records::Record;

/// An organisation (none for what is global), a kind and a name.
type Name = (Option<String>, Kind, String);

fn name(organization: Option<&str>, kind: Kind, name: &str) -> Name {
    (organization.map(str::to_owned), kind, name.to_owned())
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Indexes {
    names: OrdSet<(Name, Id)>,
    /// A pod's units and resources, a unit's commits, a node's deployments, a VPC's subnets.
    children: OrdSet<(Id, Id)>,
    /// Unit, sequence, deployment.
    deployments: OrdSet<(Id, u64, Id)>,
    /// By VPC.
    pub(crate) addresses: OrdSet<(Id, Ipv4Addr)>,
    /// By node.
    pub(crate) host_slots: OrdSet<(Id, u32)>,
    /// The commits that ask for each node port.
    ports: OrdSet<(Transport, u16, Id)>,
    /// How many deployments each node has.
    loads: OrdMap<Id, u32>,
    /// When each pod, secret and certificate last changed, by `changes`.
    stamps: OrdMap<Name, u64>,
    /// When anything else that views show last changed.
    general_stamp: u64,
    changes: u64,
}

impl Indexes {
    pub(crate) fn emptied(&self) -> Self {
        Self { changes: self.changes + 1, general_stamp: self.changes + 1, ..Self::default() }
    }

    pub(crate) fn named<'a>(
        &'a self,
        organization: Option<&str>,
        kind: Kind,
        wanted: &str,
    ) -> impl Iterator<Item = Id> + use<'a> {
        let name = name(organization, kind, wanted);
        self.names.range((name.clone(), Id::MIN)..=(name, Id::MAX)).map(|(_, id)| *id)
    }

    pub(crate) fn of_kind<'a>(
        &'a self,
        organization: Option<&str>,
        kind: Kind,
    ) -> impl Iterator<Item = (&'a str, Id)> + use<'a> {
        let first = name(organization, kind, "");
        self.names
            .range((first.clone(), Id::MIN)..)
            .take_while(move |(name, _)| (&name.0, name.1) == (&first.0, first.1))
            .map(|(name, id)| (name.2.as_str(), *id))
    }

    pub(crate) fn children(&self, parent: Id) -> impl Iterator<Item = Id> {
        self.children.range((parent, Id::MIN)..=(parent, Id::MAX)).map(|(_, id)| *id)
    }

    pub(crate) fn deployments_of(&self, unit: Id) -> impl Iterator<Item = Id> {
        self.deployments.range((unit, 0, Id::MIN)..=(unit, u64::MAX, Id::MAX)).map(|it| it.2)
    }

    pub(crate) fn addresses_in(&self, vpc: Id) -> impl Iterator<Item = Ipv4Addr> {
        let all = (vpc, Ipv4Addr::UNSPECIFIED)..=(vpc, Ipv4Addr::BROADCAST);
        self.addresses.range(all).map(|(_, address)| *address)
    }

    pub(crate) fn port_users(&self, transport: Transport, port: u16) -> impl Iterator<Item = Id> {
        self.ports.range((transport, port, Id::MIN)..=(transport, port, Id::MAX)).map(|it| it.2)
    }

    pub(crate) fn load(&self, node: Id) -> u32 {
        self.loads.get(&node).copied().unwrap_or(0)
    }

    pub(crate) fn stamp(&self, organization: &str, kind: Kind, wanted: &str) -> u64 {
        let stamp = self.stamps.get(&name(Some(organization), kind, wanted)).copied();
        stamp.unwrap_or(0).max(self.general_stamp)
    }

    fn touch(&mut self, name: Option<Name>) {
        self.changes += 1;
        match name {
            Some(name) => drop(self.stamps.insert(name, self.changes)),
            None => self.general_stamp = self.changes,
        }
    }
}

fn mark<T: Ord + Clone>(set: &mut OrdSet<T>, item: T, present: bool) {
    if present {
        set.insert(item)
    } else {
        set.remove(&item)
    };
}

impl World {
    /// Adds a record to the indexes or takes it out, and stamps what shows it.
    pub(super) fn reindex(&mut self, record: &Record, present: bool) {
        let pod = match record {
            Record::Pod(pod) => Some(&**pod),
            Record::Unit(unit) => self.pod(unit.pod),
            Record::Commit(commit) => self.pod_of(commit.unit),
            Record::Deployment(deployment) => self.pod_of(deployment.unit),
            Record::Report(it) => {
                self.deployment(it.deployment).and_then(|it| self.pod_of(it.unit))
            }
            Record::Node(_) | Record::Resource(_) => None,
        };
        let mut stamped = pod.map(|pod| name(Some(&pod.organization), Kind::Pod, &pod.name));
        let organization = pod.map(|pod| pod.organization.clone());
        let indexes = &mut self.indexes;
        match record {
            Record::Node(node) => {
                let name = name(None, Kind::Node, &node.offer.name);
                mark(&mut indexes.names, (name, node.id), present);
            }
            Record::Pod(pod) => {
                let name = (organization, Kind::Pod, pod.name.clone());
                mark(&mut indexes.names, (name, pod.id), present);
            }
            Record::Unit(unit) => {
                let name = (organization, Kind::Unit, unit.name.clone());
                mark(&mut indexes.names, (name, unit.id), present);
                mark(&mut indexes.children, (unit.pod, unit.id), present);
            }
            Record::Commit(commit) => {
                mark(&mut indexes.children, (commit.unit, commit.id), present);
                for port in &commit.spec.machine.node_ports {
                    let user = (port.protocol, port.external_port, commit.id);
                    mark(&mut indexes.ports, user, present);
                }
            }
            Record::Deployment(it) => {
                mark(&mut indexes.deployments, (it.unit, it.sequence, it.id), present);
                mark(&mut indexes.children, (it.node, it.id), present);
                mark(&mut indexes.addresses, (it.vpc, it.address), present);
                if let Some(slot) = it.host_slot {
                    mark(&mut indexes.host_slots, (it.node, slot), present);
                }
                let load = indexes.loads.entry(it.node).or_default();
                *load = load.saturating_add_signed(if present { 1 } else { -1 });
            }
            Record::Report(_) => {}
            Record::Resource(resource) => {
                let kind = resource.current.kind();
                let name = name(resource.organization.as_deref(), kind, &resource.current.name);
                stamped = matches!(kind, Kind::Secret | Kind::Certificate).then(|| name.clone());
                mark(&mut indexes.names, (name, resource.id), present);
                for parent in resource.pod.into_iter().chain(resource.parent) {
                    mark(&mut indexes.children, (parent, resource.id), present);
                }
            }
        }
        indexes.touch(stamped);
    }
}
