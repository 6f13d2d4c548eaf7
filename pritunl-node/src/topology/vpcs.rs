//! The VPCs that a node needs, and how they reach other nodes and each other.

use std::collections::BTreeSet;
use std::sync::Arc;

use pritunl_control::{Id, World};
use pritunl_net::{Names, Overlay, Remote, Topology, Underlay};

/// IPv6 needs this much. Below it, the underlay has to fragment.
const SMALLEST_MTU: u32 = 1280;

/// Adds the VPCs that have guests here, and those that are connected to them.
pub(super) fn add(topology: &mut Topology, world: &World, node: Id, inhabited: &BTreeSet<Id>) {
    let underlay = underlay(world, node);
    for id in reachable(world, inhabited) {
        let Some(declared) = world.vpc(id) else { continue };
        let mut vpc = super::router(declared);
        vpc.nat = declared.nat;
        if inhabited.contains(&id) {
            vpc.routes = world.routes(id).iter().map(|it| (it.destination, it.target)).collect();
            let (known, mut names) = (world.guest_names(id), Names::default());
            (names.addresses, names.zones) = (known.addresses, known.zones);
            vpc.names = Arc::new(names);
            for (connection, members) in world.connections(id) {
                let members = members.iter().map(Id::to_string).collect();
                topology.connections.insert(connection.to_string(), members);
            }
        }
        if let Some((underlay, mtu)) = &underlay {
            let mut overlay = Overlay::new(declared.vni);
            // A group of the other family can date from before there were several nodes.
            overlay.multicast =
                declared.multicast.filter(|it| it.is_ipv4() == underlay.address.is_ipv4());
            let remotes = world.deployments_in_vpc(id).filter(|it| it.node != node);
            overlay.remotes.extend(remotes.filter_map(|it| {
                let host = world.node(it.node)?.offer.underlay?.address;
                Some((it.address, Remote::new(declared.address6(it.address), host)))
            }));
            (vpc.overlay, vpc.mtu) = (Some(overlay), *mtu);
        }
        topology.vpcs.insert(id.to_string(), vpc);
    }
    topology.underlay = underlay.map(|(underlay, _)| underlay);
}

pub(super) fn reachable(world: &World, from: &BTreeSet<Id>) -> BTreeSet<Id> {
    from.iter().flat_map(|it| world.reachable_vpcs(*it)).collect()
}

/// With the MTU that every node can carry. A lost node stays a member, as its guests may still run.
fn underlay(world: &World, node: Id) -> Option<(Underlay, u32)> {
    let mut underlay = Underlay::new(world.node(node)?.offer.underlay?.address);
    let all = || world.nodes().filter_map(|it| it.offer.underlay);
    underlay.members = all().map(|it| it.address).collect();
    Some((underlay, all().map(|it| it.mtu).min()?.max(SMALLEST_MTU)))
}
