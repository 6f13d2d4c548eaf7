//! Picks a node and the lowest free addresses for each new deployment.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use pritunl_spec::{Diagnostic, Kind, Resource as Body};

use super::Placement;
use crate::{Id, Node, Unit, World};

pub(super) struct Seat<'w> {
    pub(super) node: &'w Node,
    pub(super) address: Ipv4Addr,
    pub(super) host_slot: Option<u32>,
    pub(super) public_addresses: Vec<IpAddr>,
}

/// Remembers where each search ended, so that one plan walks each subnet and node once.
#[derive(Default)]
pub(super) struct Allocator {
    searched: BTreeMap<Id, u32>,
}

impl Allocator {
    pub(super) fn seat<'w>(
        &mut self,
        world: &World,
        unit: &Unit,
        placement: &Placement<'w>,
        nodes: &[&'w Node],
    ) -> Result<Seat<'w>, Diagnostic> {
        let full = |code: &str, message: String, help: &str| {
            Diagnostic::error(code, message).with_help(help)
        };
        let address = self.address(world, placement).ok_or_else(|| {
            let name = world.resource(placement.subnet).map_or("", |it| &it.current.name);
            let network = world.subnet(placement.subnet).unwrap_or_default();
            let message = format!(
                "subnet `{name}` ({network}) is full: it has no address for {} deployments of `{}`",
                unit.count, unit.name
            );
            full("subnet_full", message, "lower the count, or use a larger subnet")
        })?;
        let load = |node: &&Node| world.indexes.load(node.id);
        let joinable = nodes.iter().copied().filter(|node| {
            world.indexes.vpcs_with(node.id, placement.vpc) <= node.offer.vpc_capacity
        });
        if joinable.clone().next().is_none() {
            let most = placement.nodes.iter().map(|it| it.offer.vpc_capacity).max().unwrap_or(0);
            let message = format!("no node has room for another VPC, at {most} a node");
            return Err(full("node_full", message, "use a VPC that already has deployments"));
        }
        let with_room = joinable.filter(|it| load(it) < it.offer.capacity);
        let no_room = |reason: &str| {
            let message =
                format!("no node has {reason} for {} deployments of `{}`", unit.count, unit.name);
            full("node_full", message, "lower the count")
        };
        let node = with_room.min_by_key(load).ok_or_else(|| {
            let most = placement.nodes.iter().map(|node| node.offer.capacity).max().unwrap_or(0);
            no_room(&format!("room, at {most} deployments a node,"))
        })?;
        let host_slot = match node.offer.host_network.filter(|_| placement.wants_host_address) {
            Some(network) => {
                let taken = |slot| world.indexes.host_slots.contains(&(node.id, slot));
                let slot = self.first_free(node.id, 0, u32::MAX, taken);
                let slot = slot.filter(|slot| network.address(*slot).is_some());
                Some(slot.ok_or_else(|| no_room("enough host addresses"))?)
            }
            None => None,
        };
        let (machine, mut public_addresses) = (&placement.commit.spec.machine, Vec::new());
        for (wish, version) in [(machine.public_address, 4), (machine.public_address6, 6)] {
            if wish == Some(true) {
                public_addresses.push(self.public(world, node, version == 4).ok_or_else(|| {
                    let name = &node.offer.name;
                    let message = format!("node `{name}` has no free public IPv{version} address");
                    full("block_full", message, "declare a `block` of addresses that lead to it")
                })?);
            }
        }
        Ok(Seat { node, address, host_slot, public_addresses })
    }

    /// A block keeps its first address, unless that is its only one.
    fn public(&mut self, world: &World, node: &Node, is_ipv4: bool) -> Option<IpAddr> {
        world.indexes.of_kind(None, Kind::Block).find_map(|(_, id)| {
            let Body::Block { network, node: owner } = &world.resource(id)?.current.resource else {
                return None;
            };
            owner.as_ref().is_none_or(|it| it.name == node.offer.name).then_some(())?;
            (network.addr().is_ipv4() == is_ipv4).then_some(())?;
            let nth = |offset: u32| match network {
                IpNet::V4(it) => IpAddr::V4((it.addr().to_bits() | offset).into()),
                IpNet::V6(it) => IpAddr::V6((it.addr().to_bits() | u128::from(offset)).into()),
            };
            let size = 1 << (network.max_prefix_len() - network.prefix_len()).min(31);
            let taken = |offset| {
                world.indexes.public_addresses.contains(&nth(offset))
                    || node.offer.addresses.contains(&nth(offset))
            };
            self.first_free(id, (size > 1).into(), size, taken).map(nth)
        })
    }

    /// A subnet keeps its first two addresses and its last: network, gateway and broadcast.
    fn address(&mut self, world: &World, placement: &Placement<'_>) -> Option<Ipv4Addr> {
        let network = world.subnet(placement.subnet)?;
        let (first, end) = (network.network().to_bits().checked_add(2)?, network.broadcast());
        let taken = |bits| world.indexes.addresses.contains(&(placement.vpc, Ipv4Addr::from(bits)));
        self.first_free(placement.subnet, first, end.to_bits(), taken).map(Ipv4Addr::from)
    }

    fn first_free(
        &mut self,
        pool: Id,
        first: u32,
        end: u32,
        taken: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        let from = self.searched.entry(pool).or_insert(first);
        *from = (*from..end).find(|candidate| !taken(*candidate))?;
        Some(*from)
    }
}
