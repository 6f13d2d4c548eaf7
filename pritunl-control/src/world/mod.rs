//! The whole state at one revision.

mod blocks;
mod changes;
mod disks;
mod index;
mod inventory;
mod loads;
mod network;
mod pages;
pub(crate) mod provisions;
mod segments;
mod select;
mod stamps;
mod standing;
mod tallies;
mod view;

use std::collections::BTreeMap;

use imbl::OrdMap;
use pritunl_resolve::Resolver;
use pritunl_spec::Kind;

pub use self::changes::Changes;
use self::index::Indexes;
pub(crate) use self::loads::Crowding;
pub use self::loads::Usage;
pub(crate) use self::network::Firewall;
pub use self::network::Vpc;
pub use self::segments::Segment;
pub(crate) use self::segments::most_segments;
pub use self::select::Selection;
pub use self::standing::Awaited;
pub use self::tallies::Tally;
use crate::records::{Key, Record, Resource, Table};
use crate::{Commit, Deployment, Disk, Event, Id, Node, Pod, Report, Run, Timetable, Token, Unit};

/// The whole state at one revision. It never changes, and a clone costs nothing.
#[derive(Debug, Clone, Default)]
pub struct World {
    pub(crate) revision: u64,
    records: OrdMap<Key, Record>,
    pub(crate) indexes: Indexes,
}

macro_rules! getters {
    ($($(#[$doc:meta])* $getter:ident: $record:ident;)*) => {$(
        $(#[$doc])*
        pub fn $getter(&self, id: Id) -> Option<&$record> {
            match self.record((Table::$record, id)) {
                Some(Record::$record(record)) => Some(record),
                _ => None,
            }
        }
    )*};
}

impl World {
    /// The store's revision that this is the state at.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    getters! {
        /// The node with this id.
        node: Node;
        /// The pod with this id.
        pod: Pod;
        /// The unit with this id.
        unit: Unit;
        /// The commit with this record id.
        commit: Commit;
        /// The deployment with this id.
        deployment: Deployment;
        /// The last report on the deployment with this id.
        report: Report;
        /// The disk with this id.
        disk: Disk;
        /// The token with this id.
        token: Token;
        /// What is known of the job, reactor or inhibitor with this id.
        timetable: Timetable;
        /// The run with this id.
        run: Run;
    }

    /// Every node.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.ids(Table::Node).filter_map(|id| self.node(id))
    }

    /// What a node's deployments take.
    pub fn usage(&self, node: Id) -> Usage {
        self.indexes.loads.usage(node)
    }

    /// Every deployment.
    pub fn deployments(&self) -> impl Iterator<Item = &Deployment> {
        self.ids(Table::Deployment).filter_map(|id| self.deployment(id))
    }

    /// An organisation's pods, by name.
    pub fn pods_of<'a>(&'a self, organization: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.indexes.of_kind(Some(organization), Kind::Pod).filter_map(|(_, id)| self.pod(id))
    }

    /// A pod's units, by name.
    pub fn units_of(&self, pod: Id) -> Vec<&Unit> {
        self.units_after(pod, "").collect()
    }

    /// A unit's deployments, oldest first.
    pub fn deployments_of(&self, unit: Id) -> impl Iterator<Item = &Deployment> {
        self.indexes.deployments_of(unit).filter_map(|id| self.deployment(id))
    }

    /// The deployments that a node runs.
    pub fn deployments_on(&self, node: Id) -> impl Iterator<Item = &Deployment> {
        self.indexes.children(node).filter_map(|id| self.deployment(id))
    }

    /// A unit's history, oldest first.
    pub fn commits_of(&self, unit: Id) -> Vec<&Commit> {
        let mut commits: Vec<_> =
            self.indexes.children(unit).filter_map(|id| self.commit(id)).collect();
        commits.sort_by_key(|commit| commit.index);
        commits
    }

    /// What has happened to a unit and its deployments lately, oldest first.
    pub fn events_of(&self, unit: Id) -> impl Iterator<Item = &Event> {
        self.indexes.events_of(unit).filter_map(|(_, id)| {
            match self.record((Table::Event, id))? {
                Record::Event(event) => Some(&**event),
                _ => None,
            }
        })
    }

    /// A number that changes whenever addresses, names, firewalls or node ports may have. It means
    /// something only among the worlds of one [`Control`](crate::Control).
    pub fn network_stamp(&self) -> u64 {
        self.indexes.network_stamp()
    }

    /// The name that commands take for a deployment, such as `web/1`.
    pub fn label(&self, deployment: &Deployment) -> String {
        let unit = self.unit(deployment.unit).map_or("", |unit| &unit.name);
        let older = self.indexes.deployments_of(deployment.unit);
        format!("{unit}/{}", older.take_while(|id| *id != deployment.id).count())
    }

    /// The [label](Self::label) of each deployment of these units, in one pass.
    pub(crate) fn labels(&self, units: &[Id]) -> BTreeMap<Id, String> {
        let units = units.iter().filter_map(|id| self.unit(*id));
        units
            .flat_map(|unit| {
                let numbered = self.indexes.deployments_of(unit.id).enumerate();
                numbered.map(|(number, id)| (id, format!("{}/{number}", unit.name)))
            })
            .collect()
    }

    /// The deployments whose addresses come from a subnet.
    pub(crate) fn deployments_in(&self, subnet: Id) -> impl Iterator<Item = &Deployment> {
        self.indexes.children(subnet).filter_map(|id| self.deployment(id))
    }

    /// The pod that a unit is in.
    pub fn pod_of(&self, unit: Id) -> Option<&Pod> {
        self.pod(self.unit(unit)?.pod)
    }

    pub(crate) fn resolver<'a>(&'a self, pod: &'a Pod) -> Resolver<'a> {
        Resolver::new(self, &pod.organization).in_pod(&pod.name)
    }

    pub(crate) fn resource(&self, id: Id) -> Option<&Resource> {
        match self.record((Table::Resource, id)).or_else(|| self.record((Table::Sealed, id))) {
            Some(Record::Resource(resource)) => Some(resource),
            _ => None,
        }
    }

    /// The resources of this kind and name that an organisation owns, or with `None`, that none do.
    pub(crate) fn resources_named(
        &self,
        organization: Option<&str>,
        kind: Kind,
        name: &str,
    ) -> Vec<&Resource> {
        self.indexes.named(organization, kind, name).filter_map(|id| self.resource(id)).collect()
    }

    /// The resources that a pod declares, or that lie in a VPC or datacenter.
    pub(crate) fn resources_in(&self, parent: Id) -> impl Iterator<Item = &Resource> {
        self.indexes.children(parent).filter_map(|id| self.resource(id))
    }

    pub(crate) fn record(&self, key: Key) -> Option<&Record> {
        self.records.get(&key)
    }

    pub(crate) fn ids(&self, table: Table) -> impl Iterator<Item = Id> {
        self.records.range((table, Id::MIN)..=(table, Id::MAX)).map(|((_, id), _)| *id)
    }

    /// Puts or deletes one record.
    pub(crate) fn set(&mut self, key: Key, record: Option<Record>) {
        if self.record(key) == record.as_ref() {
            return;
        }
        let before = self.appearance(key);
        let counted = self.counted_with(key, record.as_ref());
        self.count(&counted, false);
        let old = match record.clone() {
            Some(record) => self.records.insert(key, record),
            None => self.records.remove(&key),
        };
        if let Some(old) = old {
            self.reindex(&old, false);
        }
        if let Some(new) = record {
            self.reindex(&new, true);
        }
        self.count(&counted, true);
        self.stamp(before, self.appearance(key));
    }

    /// Takes in a batch from the store. Indexing a record needs its owner, so owners are put first
    /// and deleted last.
    pub(crate) fn absorb(&mut self, revision: u64, mut changes: Vec<(Key, Option<Record>)>) {
        changes.sort_by_key(|(key, _)| *key);
        let (puts, deletes): (Vec<_>, Vec<_>) = changes.into_iter().partition(|it| it.1.is_some());
        for (key, record) in puts.into_iter().chain(deletes.into_iter().rev()) {
            self.set(key, record);
        }
        self.revision = revision;
    }

    /// A world with no records whose stamps carry on from this one's.
    pub(crate) fn emptied(&self) -> Self {
        Self { indexes: self.indexes.emptied(), ..Self::default() }
    }
}
