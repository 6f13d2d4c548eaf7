//! Lookups that keep the cost of a question in proportion to its answer.

use std::net::{IpAddr, Ipv4Addr};

use imbl::{OrdMap, OrdSet};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use pritunl_spec::{Kind, Resource as Body, Transport};

use super::World;
use crate::Id;
use crate::records::Record;

/// An organisation (none for what is global), a kind and a name.
pub(super) type Name = (Option<String>, Kind, String);

type Port = (Transport, u16);

pub(super) fn name(organization: Option<&str>, kind: Kind, name: &str) -> Name {
    (organization.map(str::to_owned), kind, name.to_owned())
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Indexes {
    names: OrdSet<(Name, Id)>,
    /// A pod's units and resources, a unit's commits, a VPC's subnets, and a node's, subnet's
    /// or disk's deployments.
    children: OrdSet<(Id, Id)>,
    /// Unit, sequence, deployment.
    deployments: OrdSet<(Id, u64, Id)>,
    /// Unit, sequence, event.
    events: OrdSet<(Id, u64, Id)>,
    /// When each unit's rollout runs out of time.
    pub(crate) deadlines: OrdSet<(Timestamp, Id)>,
    pub(super) doomed_disks: OrdSet<Id>,
    /// By VPC.
    pub(crate) addresses: OrdSet<(Id, Ipv4Addr)>,
    pub(crate) public_addresses: OrdSet<IpAddr>,
    /// VPC, network, subnet.
    subnets: OrdSet<(Id, Ipv4Net, Id)>,
    /// By node.
    pub(crate) host_slots: OrdSet<(Id, u32)>,
    /// Node port, organisation, unit, and a deployment of it that listens there.
    ports: OrdSet<(Port, String, Id, Id)>,
    /// How many deployments each node has.
    loads: OrdMap<Id, u32>,
    /// How many deployments each node has in each of its VPCs.
    vpc_loads: OrdMap<Id, OrdMap<Id, u32>>,
    /// When each pod, secret and certificate last changed, by `changes`.
    stamps: OrdMap<Name, u64>,
    /// When anything else that views show last changed.
    general_stamp: u64,
    network_stamp: u64,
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

    /// The subnets of a VPC that share an address with `network`: those in it, then those around it.
    pub(crate) fn subnets_overlapping(
        &self,
        vpc: Id,
        network: Ipv4Net,
    ) -> impl Iterator<Item = (Ipv4Net, Id)> {
        let around = std::iter::successors(network.supernet(), Ipv4Net::supernet);
        std::iter::once((network, Ipv4Net::from(network.broadcast())))
            .chain(around.map(|outer| (outer, outer)))
            .flat_map(move |(from, to)| {
                self.subnets.range((vpc, from, Id::MIN)..=(vpc, to, Id::MAX))
            })
            .map(|(_, network, id)| (*network, *id))
    }

    /// Each unit that listens on a node port, once.
    pub(crate) fn port_users(&self, port: Port) -> impl Iterator<Item = Id> {
        let first = self.ports.get_next(&(port, String::new(), Id::MIN, Id::MIN));
        let units = std::iter::successors(first, |(port, organization, unit, _)| {
            self.ports.get_next(&(*port, organization.clone(), *unit, Id::MAX))
        });
        units.take_while(move |it| it.0 == port).map(|it| it.2)
    }

    /// Whether an organisation other than this one listens on a node port.
    pub(crate) fn port_is_foreign(&self, port: Port, organization: &str) -> bool {
        let first = self.ports.get_next(&(port, String::new(), Id::MIN, Id::MIN));
        let later = self.ports.get_next(&(port, organization.to_owned(), Id::MAX, Id::MAX));
        [first, later].into_iter().flatten().any(|it| it.0 == port && it.1 != organization)
    }

    pub(crate) fn load(&self, node: Id) -> u32 {
        self.loads.get(&node).copied().unwrap_or(0)
    }

    /// How many VPCs a node would have with a deployment in this one.
    pub(crate) fn vpcs_with(&self, node: Id, vpc: Id) -> usize {
        self.vpc_loads
            .get(&node)
            .map_or(1, |vpcs| vpcs.len() + usize::from(!vpcs.contains_key(&vpc)))
    }

    pub(crate) fn stamp(&self, organization: &str, kind: Kind, wanted: &str) -> u64 {
        let stamp = self.stamps.get(&name(Some(organization), kind, wanted)).copied();
        stamp.unwrap_or(0).max(self.general_stamp)
    }

    pub(super) fn network_stamp(&self) -> u64 {
        self.network_stamp.max(self.general_stamp)
    }

    /// Each event's sequence and id, oldest first.
    pub(crate) fn events_of(&self, unit: Id) -> impl DoubleEndedIterator<Item = (u64, Id)> {
        self.events.range((unit, 0, Id::MIN)..=(unit, u64::MAX, Id::MAX)).map(|it| (it.1, it.2))
    }

    pub(super) fn touch(&mut self, name: Option<Name>) {
        self.changes += 1;
        match name {
            Some(name) => drop(self.stamps.insert(name, self.changes)),
            None => self.general_stamp = self.changes,
        }
    }

    pub(super) fn touch_network(&mut self) {
        self.changes += 1;
        self.network_stamp = self.changes;
    }
}

fn mark<T: Ord + Clone>(set: &mut OrdSet<T>, item: T, present: bool) {
    if present {
        set.insert(item)
    } else {
        set.remove(&item)
    };
}

/// Counts one more or one fewer, and forgets a key at zero.
fn tally(counts: &mut OrdMap<Id, u32>, key: Id, present: bool) {
    match counts.get(&key).unwrap_or(&0).saturating_add_signed(if present { 1 } else { -1 }) {
        0 => counts.remove(&key),
        count => counts.insert(key, count),
    };
}

impl World {
    /// Adds a record to the indexes or takes it out.
    pub(super) fn reindex(&mut self, record: &Record, present: bool) {
        let pod = match record {
            Record::Pod(pod) => Some(&**pod),
            Record::Unit(unit) => self.pod(unit.pod),
            Record::Deployment(deployment) => self.pod_of(deployment.unit),
            _ => None,
        };
        let organization = pod.map(|pod| pod.organization.clone());
        let ports = match record {
            Record::Deployment(it) => {
                self.commit(it.commit).map(|it| it.spec.machine.node_ports.clone())
            }
            _ => None,
        };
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
                if let Some(deadline) = unit.rollout.as_ref().and_then(|it| it.deadline) {
                    mark(&mut indexes.deadlines, (deadline, unit.id), present);
                }
            }
            Record::Commit(commit) => {
                mark(&mut indexes.children, (commit.unit, commit.id), present);
            }
            Record::Deployment(it) => {
                mark(&mut indexes.deployments, (it.unit, it.sequence, it.id), present);
                for parent in [it.node, it.subnet].iter().chain(&it.disks) {
                    mark(&mut indexes.children, (*parent, it.id), present);
                }
                for port in ports.into_iter().flatten() {
                    let port = (port.protocol, port.external_port);
                    let user = (port, organization.clone().unwrap_or_default(), it.unit, it.id);
                    mark(&mut indexes.ports, user, present);
                }
                mark(&mut indexes.addresses, (it.vpc, it.address), present);
                for address in &it.public_addresses {
                    mark(&mut indexes.public_addresses, *address, present);
                }
                if let Some(slot) = it.host_slot {
                    mark(&mut indexes.host_slots, (it.node, slot), present);
                }
                tally(&mut indexes.loads, it.node, present);
                tally(indexes.vpc_loads.entry(it.node).or_default(), it.vpc, present);
            }
            Record::Report(_) => {}
            Record::Event(it) => mark(&mut indexes.events, (it.unit, it.sequence, it.id), present),
            Record::Disk(disk) => {
                let name = name(Some(&disk.organization), Kind::Disk, &disk.name);
                mark(&mut indexes.names, (name, disk.id), present);
                mark(&mut indexes.doomed_disks, disk.id, present && disk.destroying);
            }
            Record::Resource(resource) => {
                let kind = resource.current.kind();
                let name = name(resource.organization.as_deref(), kind, &resource.current.name);
                mark(&mut indexes.names, (name, resource.id), present);
                if let (Body::Subnet { network, .. }, Some(vpc)) =
                    (&resource.current.resource, resource.parent)
                {
                    mark(&mut indexes.subnets, (vpc, *network, resource.id), present);
                }
                for parent in resource.pod.into_iter().chain(resource.parent) {
                    mark(&mut indexes.children, (parent, resource.id), present);
                }
            }
        }
    }
}
