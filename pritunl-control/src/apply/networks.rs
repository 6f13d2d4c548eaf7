//! The rules that VPCs, subnets, connections and blocks must keep among themselves and with their deployments.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use pritunl_spec::{Diagnostic, Kind, Resource as Body};

use super::overlay;
use super::resources::Fault;
use crate::error::counted;
use crate::records::Resource;
use crate::world::most_segments;
use crate::{Id, World};

/// Addresses that mean something else to every IP stack.
const RESERVED: [IpNet; 7] = [
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8)),
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8)),
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16)),
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3)),
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::UNSPECIFIED, 8)),
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0), 10)),
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(0xff00, 0, 0, 0, 0, 0, 0, 0), 8)),
];

/// What is wrong with a resource of the network now that it is as declared.
pub(super) fn review(before: &World, world: &World, id: Id) -> Option<Fault> {
    let resource = world.resource(id)?;
    let networks = match (&resource.current.resource, world.vpc(id)) {
        (Body::Block(block), _) => vec![("network", block.network)],
        (_, Some(vpc)) => vec![("network", vpc.network.into()), ("network6", vpc.network6.into())],
        _ => Vec::new(),
    };
    // What stands is not refused for what has happened around it since, such as a new node.
    let is_changed = before.resource(id) != Some(resource);
    if is_changed && let Some(fault) = unusable(world, &networks) {
        return Some(fault);
    }
    if is_changed && let Some(fault) = overlay::review(world, id) {
        return Some(fault);
    }
    let (key, (code, message, help)) = match resource.current.kind() {
        Kind::Vpc => {
            ("network", review_vpc(before, world, resource).or_else(|| review_peers(world, id))?)
        }
        Kind::Subnet => match review_subnet(world, resource) {
            Some(objection) => ("network", objection),
            None => review_segments(world, resource).filter(|_| is_changed)?,
        },
        Kind::Connection if is_changed => ("vpcs", review_connection(world, resource)?),
        Kind::Block if is_changed => ("network", review_block(world, resource)?),
        _ => return None,
    };
    Some((key.to_owned(), Diagnostic::error(code, message).with_help(help)))
}

/// A node given such a network could make none for anybody.
fn unusable(world: &World, own: &[(&str, IpNet)]) -> Option<Fault> {
    let nodes = world.nodes().take_while(|_| !own.is_empty());
    let hosts = nodes.filter_map(|node| node.offer.host_network);
    let mut taken = RESERVED.into_iter().chain(hosts.map(|host| host.network.into()));
    taken.find_map(|range| {
        let (key, network) = own.iter().find(|(_, it)| overlap(*it, range))?;
        let diagnostic = Diagnostic::error(
            "network_reserved",
            format!("{network} overlaps the reserved range {range}"),
        )
        .with_help("choose a private range, such as 10.8.0.0/16 or fd00:8::/64");
        Some(((*key).to_owned(), diagnostic))
    })
}

fn overlap(one: IpNet, other: IpNet) -> bool {
    one.contains(&other) || other.contains(&one)
}

type Objection = (&'static str, String, &'static str);

fn review_vpc(before: &World, world: &World, resource: &Resource) -> Option<Objection> {
    let vpc = world.vpc(resource.id)?;
    if before
        .vpc(resource.id)
        .is_some_and(|old| (old.network, old.network6) != (vpc.network, vpc.network6))
        && world.indexes.addresses_in(resource.id).next().is_some()
    {
        let message = format!("VPC `{}` has deployments", resource.current.name);
        return Some(("resource_in_use", message, "destroy them before you change its network"));
    }
    // A subnet of the same pod is reviewed, and reported, in its own right.
    let foreign = world.resources_in(resource.id).filter(|subnet| subnet.pod != resource.pod);
    let outside = foreign
        .filter_map(|subnet| Some((&subnet.current.name, world.subnet(subnet.id)?)))
        .find(|(_, network)| !vpc.network.contains(network))?;
    let message = format!("{} leaves out subnet `{}` ({})", vpc.network, outside.0, outside.1);
    Some(("subnet_outside_vpc", message, "keep every subnet inside the VPC's network"))
}

fn review_subnet(world: &World, resource: &Resource) -> Option<Objection> {
    let (network, vpc) = (world.subnet(resource.id)?, resource.parent?);
    let outer = world.vpc(vpc)?.network;
    if !outer.contains(&network) {
        let message = format!("{network} is outside its VPC's network, {outer}");
        return Some(("subnet_outside_vpc", message, "choose a range inside the VPC's network"));
    }
    let mut overlapping = world.indexes.subnets_overlapping(vpc, network);
    if let Some((theirs, other)) = overlapping.find(|(_, other)| *other != resource.id) {
        let name = &world.resource(other)?.current.name;
        let message = format!("{network} overlaps subnet `{name}` ({theirs})");
        return Some(("subnet_overlap", message, "choose a range that no other subnet has"));
    }
    let mut inside = world.deployments_in(resource.id);
    let stranded = inside.find(|deployment| !network.contains(&deployment.address))?;
    let message =
        format!("{network} leaves out `{}` at {}", world.label(stranded), stranded.address);
    Some(("resource_in_use", message, "destroy that deployment first"))
}

fn review_segments(world: &World, resource: &Resource) -> Option<(&'static str, Objection)> {
    let Body::Subnet(subnet) = &resource.current.resource else { return None };
    let (network, most) = (subnet.network, most_segments(subnet.network));
    let in_use = world.last_segment(resource.id).map_or(0, |it| it + 1);
    let nodes = world.nodes_of_vpc(resource.parent).max(in_use);
    let (key, message, help) = match subnet.min_networks {
        Some(wanted) if wanted < nodes => (
            "min_networks",
            format!("{} will not do for {}", counted(wanted, "segment"), counted(nodes, "node")),
            "raise `min_networks`, with room for the nodes that you will add",
        ),
        Some(wanted) if wanted > most => (
            "min_networks",
            format!("{network} has room for {}, and not for {wanted}", counted(most, "segment")),
            "lower `min_networks`, or use a larger network",
        ),
        None if nodes > most.max(1) => (
            "network",
            format!(
                "{network} has room for {}, too few for {nodes} nodes",
                counted(most, "segment")
            ),
            "use a larger network",
        ),
        _ => return None,
    };
    Some((key, ("segments_too_few", message, help)))
}

/// An address must mean one guest, among a VPC and all that it is connected to.
fn review_peers(world: &World, vpc: Id) -> Option<Objection> {
    world.reachable_vpcs(vpc).into_iter().find_map(|center| {
        let networks = world.reachable_vpcs(center).into_iter().filter_map(|id| {
            let (vpc, name) = (world.vpc(id)?, &world.resource(id)?.current.name);
            Some([(IpNet::from(vpc.network), name), (vpc.network6.into(), name)])
        });
        let mut networks: Vec<_> = networks.flatten().collect();
        networks.sort();
        let pair = networks.windows(2).find(|it| overlap(it[0].0, it[1].0))?;
        let message = format!(
            "VPC `{}` would reach both `{}` ({}) and `{}` ({}), which overlap",
            world.resource(center)?.current.name,
            pair[0].1,
            pair[0].0,
            pair[1].1,
            pair[1].0
        );
        Some(("vpc_overlap", message, "connect only VPCs whose networks are apart"))
    })
}

fn review_connection(world: &World, resource: &Resource) -> Option<Objection> {
    review_peers(world, *resource.uses.first()?).or_else(|| {
        let node =
            world.nodes().find(|it| world.vpcs_on(it.id, None).len() > it.offer.vpc_capacity)?;
        let (name, most) = (&node.offer.name, node.offer.vpc_capacity);
        let message = format!("node `{name}` would need more than its {most} VPCs");
        Some(("node_full", message, "connect fewer VPCs"))
    })
}

fn review_block(world: &World, resource: &Resource) -> Option<Objection> {
    let network = world.block(resource.id)?.network;
    let mut reserved = world.resources_in(resource.id).filter_map(|it| it.address);
    if let Some(address) = reserved.find(|it| !network.contains(it)) {
        let message = format!("{network} leaves out {address}, which is reserved");
        return Some(("resource_in_use", message, "remove that `address` first"));
    }
    let mut underlays = world.nodes().filter_map(|it| Some((&it.offer.name, it.offer.underlay?)));
    if let Some((name, underlay)) = underlays.find(|it| network.contains(&it.1.address)) {
        let message = format!("{network} holds {}, the address of node `{name}`", underlay.address);
        return Some(("block_overlap", message, "choose a range that has no node in it"));
    }
    let mut others = world.indexes.of_kind(None, Kind::Block).filter(|it| it.1 != resource.id);
    others.find_map(|(name, id)| {
        let theirs = Some(world.block(id)?.network).filter(|it| overlap(*it, network))?;
        let message = format!("{network} overlaps block `{name}` ({theirs})");
        Some(("block_overlap", message, "choose a range that no other block has"))
    })
}

/// Something that lies in this VPC or subnet, or that uses this VPC or domain.
pub(super) fn user(world: &World, resource: &Resource) -> Option<String> {
    if !matches!(resource.current.kind(), Kind::Vpc | Kind::Subnet | Kind::Domain) {
        return None;
    }
    let deployment = world.deployments_in(resource.id).next();
    let deployment = deployment.map(|it| format!("deployment `{}`", world.label(it)));
    let users = world.indexes.users(resource.id).filter_map(|id| world.resource(id));
    let mut others = world.resources_in(resource.id).chain(users).map(|it| &it.current);
    deployment.or_else(|| others.next().map(|it| format!("{} `{}`", it.kind(), it.name)))
}
