//! The rules that VPCs and subnets must keep among themselves and with their deployments.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use pritunl_spec::{Diagnostic, Kind, Resource as Body};

use super::resources::Fault;
use crate::records::Resource;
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

/// What is wrong with a VPC, subnet or block now that it is as declared.
pub(super) fn review(before: &World, world: &World, id: Id) -> Option<Fault> {
    let resource = world.resource(id)?;
    let networks = match (&resource.current.resource, world.vpc(id)) {
        (Body::Block { network, .. }, _) => vec![("network", *network)],
        (_, Some(vpc)) => vec![("network", vpc.network.into()), ("network6", vpc.network6.into())],
        _ => Vec::new(),
    };
    if let Some(fault) = unusable(world, &networks) {
        return Some(fault);
    }
    let (code, message, help) = match resource.current.kind() {
        Kind::Vpc => review_vpc(before, world, resource)?,
        Kind::Subnet => review_subnet(world, resource)?,
        _ => return None,
    };
    Some(("network".to_owned(), Diagnostic::error(code, message).with_help(help)))
}

/// A node given such a network could make none for anybody.
fn unusable(world: &World, own: &[(&str, IpNet)]) -> Option<Fault> {
    let hosts = world.nodes().filter_map(|node| node.offer.host_network);
    let mut taken = RESERVED.into_iter().chain(hosts.map(|host| host.network.into()));
    taken.find_map(|range| {
        let (key, network) =
            own.iter().find(|(_, it)| it.contains(&range) || range.contains(it))?;
        let diagnostic = Diagnostic::error(
            "network_reserved",
            format!("{network} overlaps the reserved range {range}"),
        )
        .with_help("choose a private range, such as 10.8.0.0/16 or fd00:8::/64");
        Some(((*key).to_owned(), diagnostic))
    })
}

type Objection = (&'static str, String, &'static str);

fn review_vpc(before: &World, world: &World, resource: &Resource) -> Option<Objection> {
    let vpc = world.vpc(resource.id)?;
    if before.vpc(resource.id).is_some_and(|old| old != vpc)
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

/// Something that lies in this VPC or subnet.
pub(super) fn user(world: &World, resource: &Resource) -> Option<String> {
    if !matches!(resource.current.kind(), Kind::Vpc | Kind::Subnet) {
        return None;
    }
    let deployment = world.deployments_in(resource.id).next();
    let deployment = deployment.map(|it| format!("deployment `{}`", world.label(it)));
    let subnet = || world.resources_in(resource.id).next();
    deployment.or_else(|| subnet().map(|it| format!("subnet `{}`", it.current.name)))
}
