//! The rules that VPCs and subnets must keep among themselves and with their deployments.

use pritunl_spec::{Diagnostic, Kind};

use super::resources::Fault;
use crate::records::Resource;
use crate::{Id, World};

/// What is wrong with a VPC or subnet now that it is as declared.
pub(super) fn review(before: &World, world: &World, id: Id) -> Option<Fault> {
    let resource = world.resource(id)?;
    let (code, message, help) = match resource.current.kind() {
        Kind::Vpc => review_vpc(before, world, resource)?,
        Kind::Subnet => review_subnet(world, resource)?,
        _ => return None,
    };
    Some(("network".to_owned(), Diagnostic::error(code, message).with_help(help)))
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
    for other in world.resources_in(vpc).filter(|other| other.id != resource.id) {
        if let Some(theirs) = world.subnet(other.id)
            && (theirs.contains(&network) || network.contains(&theirs))
        {
            let message = format!("{network} overlaps subnet `{}` ({theirs})", other.current.name);
            return Some(("subnet_overlap", message, "choose a range that no other subnet has"));
        }
    }
    let mut inside = world.deployments().filter(|deployment| deployment.subnet == resource.id);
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
    let deployment = world.deployments().find(|it| [it.vpc, it.subnet].contains(&resource.id));
    let deployment = deployment.map(|it| format!("deployment `{}`", world.label(it)));
    let subnet = || world.resources_in(resource.id).next();
    deployment.or_else(|| subnet().map(|it| format!("subnet `{}`", it.current.name)))
}
