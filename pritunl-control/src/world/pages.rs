//! Listings that start part of the way through, at a cost that does not depend on what is before.

use pritunl_spec::Kind;

use super::World;
use super::index::name;
use crate::{Deployment, Id, Node, Pod, Unit};

impl World {
    /// The names of all organisations, in order.
    pub fn organizations(&self) -> impl Iterator<Item = &str> {
        self.indexes.of_kind(None, Kind::Organization).map(|it| it.0)
    }

    /// An organisation's pods whose names sort after this one, by name.
    pub fn pods_after(
        &self,
        organization: &str,
        after: &str,
    ) -> impl Iterator<Item = &Pod> + use<'_> {
        self.named_after(Some(organization), Kind::Pod, after).filter_map(|id| self.pod(id))
    }

    /// Likewise, the nodes.
    pub fn nodes_after(&self, after: &str) -> impl Iterator<Item = &Node> + use<'_> {
        self.named_after(None, Kind::Node, after).filter_map(|id| self.node(id))
    }

    /// Likewise, a pod's units.
    pub fn units_after(&self, pod: Id, after: &str) -> impl Iterator<Item = &Unit> + use<'_> {
        let from = self.indexes.units.range((pod, after.to_owned(), Id::MAX)..);
        from.take_while(move |it| it.0 == pod).filter_map(|it| self.unit(it.2))
    }

    /// A unit's deployments from this [sequence](Deployment::sequence) on, each with its `N`.
    pub fn deployments_from(
        &self,
        unit: Id,
        sequence: u64,
    ) -> impl Iterator<Item = (usize, &Deployment)> {
        let first = (unit, sequence, Id::MIN);
        let older = self.indexes.deployments.range((unit, 0, Id::MIN)..first).count();
        let rest = self.indexes.deployments.range(first..=(unit, u64::MAX, Id::MAX));
        (older..).zip(rest.filter_map(|it| self.deployment(it.2)))
    }

    fn named_after(
        &self,
        owner: Option<&str>,
        kind: Kind,
        after: &str,
    ) -> impl Iterator<Item = Id> + use<'_> {
        let last = name(owner, kind, after);
        let from = self.indexes.names.range((last.clone(), Id::MAX)..);
        from.take_while(move |(it, _)| (&it.0, it.1) == (&last.0, last.1)).map(|it| it.1)
    }
}
