//! Picks the lowest free addresses for each new deployment.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use pritunl_spec::{AddressBlock, AddressKind, Diagnostic};

use super::Placement;
use crate::error::counted;
use crate::{Id, Node, PublicAddress, Unit, World};

/// Remembers where each search ended, so that one plan walks each segment, node and block once.
#[derive(Default)]
pub(super) struct Allocator {
    /// By the pool, and where in it the search began.
    searched: BTreeMap<(Id, u32), u32>,
}

impl Allocator {
    /// The node's segment of the subnet, and an address in it.
    pub(super) fn private(
        &mut self,
        world: &World,
        unit: &Unit,
        placement: &Placement<'_>,
        node: &Node,
    ) -> Result<(u32, Ipv4Addr), Diagnostic> {
        let subnet = || {
            let name = world.resource(placement.subnet).map_or("", |it| &it.current.name);
            format!("subnet `{name}` ({})", world.subnet(placement.subnet).unwrap_or_default())
        };
        let segment = world.segment(placement.subnet, node.id).ok_or_else(|| {
            let message =
                format!("{} has no segment left for node `{}`", subnet(), node.offer.name);
            Diagnostic::error("subnet_full", message)
                .with_help("raise its `min_networks`, or use a larger subnet")
        })?;
        let (first, last) = segment.addresses.into_inner();
        let taken =
            |bits| world.indexes.addresses.contains_key(&(placement.vpc, Ipv4Addr::from(bits)));
        let free = self.first_free(placement.subnet, first.to_bits(), last.to_bits(), taken);
        let free = free.ok_or_else(|| {
            let message = format!(
                "{} is full: it has no address for {} of `{}`",
                subnet(),
                counted(unit.count, "deployment"),
                unit.name
            );
            Diagnostic::error("subnet_full", message)
                .with_help("lower the count, or use a larger subnet")
        })?;
        Ok((segment.number, free.into()))
    }

    pub(super) fn host_slot(
        &mut self,
        world: &World,
        unit: &Unit,
        placement: &Placement<'_>,
        node: &Node,
    ) -> Result<Option<u32>, Diagnostic> {
        let Some(network) = node.offer.host_network.filter(|_| placement.wants_host_address) else {
            return Ok(None);
        };
        let taken = |slot| world.indexes.host_slots.contains_key(&(node.id, slot));
        let slot = self.first_free(node.id, 0, u32::MAX, taken);
        slot.filter(|slot| network.address(*slot).is_some()).map(Some).ok_or_else(|| {
            let message = format!(
                "no node has enough host addresses for {} of `{}`",
                counted(unit.count, "deployment"),
                unit.name
            );
            Diagnostic::error("node_full", message).with_help("lower the count")
        })
    }

    /// One of each kind that the node has a default block of, unless the unit declines, and then
    /// whatever else the unit asks for. Only an address that was asked for must be there.
    pub(super) fn public(
        &mut self,
        world: &World,
        placement: &Placement<'_>,
        node: &Node,
    ) -> Result<Vec<PublicAddress>, Diagnostic> {
        use AddressKind::{CloudPrivate, CloudPublic, CloudPublic6, Public, Public6};
        let machine = &placement.commit.spec.machine;
        let mut given = Vec::new();
        for (wish, kinds, version) in [
            (machine.public_address, &[Public, CloudPublic][..], 4),
            (machine.public_address6, &[Public6, CloudPublic6], 6),
            (None, &[CloudPrivate], 4),
        ] {
            let mut take = |kind: &AddressKind, only_default: bool| {
                let mut blocks = world.blocks_of(node).filter(|it| it.1.kind() == *kind);
                blocks.find_map(|(id, it)| {
                    (it.default || !only_default).then(|| self.take(world, id, it))?
                })
            };
            let defaults = kinds.iter().filter(|_| wish != Some(false));
            let mut found: Vec<_> = defaults.filter_map(|kind| take(kind, true)).collect();
            if found.is_empty() && wish == Some(true) {
                found.push(kinds.iter().find_map(|kind| take(kind, false)).ok_or_else(|| {
                    let name = &node.offer.name;
                    let message = format!("node `{name}` has no free public IPv{version} address");
                    Diagnostic::error("block_full", message)
                        .with_help("declare a `block` of addresses that lead to it")
                })?);
            }
            given.append(&mut found);
        }
        Ok(given)
    }

    fn take(&mut self, world: &World, id: Id, block: &AddressBlock) -> Option<PublicAddress> {
        let from = self.searched.entry((id, 0)).or_default();
        let found = world.free_address(block, *from);
        *from = found.map_or(u32::MAX, |it| it.0);
        Some(PublicAddress { kind: block.kind(), address: found?.1, reservation: None })
    }

    fn first_free(
        &mut self,
        pool: Id,
        first: u32,
        last: u32,
        taken: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        let from = self.searched.entry((pool, first)).or_insert(first);
        *from = (*from..=last).find(|candidate| !taken(*candidate))?;
        Some(*from)
    }
}
