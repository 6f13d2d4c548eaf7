//! The network that the world wants on one node.

mod firewalls;
mod standby;
mod vpcs;

use std::collections::{BTreeMap, BTreeSet};

use pritunl_control::{Commit, Condition, Deployment, Id, World};
use pritunl_net::{self as net, Endpoint, Target, Topology};
use pritunl_spec as spec;

use self::firewalls::Firewalls;
pub(crate) use self::standby::Standby;

/// A host has room for few VPCs, so none is on standby if that would make more than these.
const MAX_WITH_STANDBY: usize = 32;

pub(crate) type Port = (net::Transport, u16);

pub(crate) fn router(vpc: pritunl_control::Vpc) -> net::Vpc {
    net::Vpc::new(vpc.network, vpc.network6)
}

pub(crate) fn transport(transport: spec::Transport) -> net::Transport {
    match transport {
        spec::Transport::Udp => net::Transport::Udp,
        _ => net::Transport::Tcp,
    }
}

/// The node ports that a commit listens on, each with the guest's own port.
pub(crate) fn ports(commit: &Commit) -> impl Iterator<Item = (Port, u16)> {
    let ports = commit.spec.machine.node_ports.iter();
    ports.map(|port| ((transport(port.protocol), port.external_port), port.internal_port))
}

pub(crate) fn of(world: &World, node: Id, standby: &mut Standby) -> Topology {
    let (mut topology, mut firewalls) = (Topology::new(), Firewalls::new(world, node));
    let mut candidates = BTreeMap::<Port, Vec<(&Deployment, u16)>>::new();
    let mut inhabited = BTreeSet::new();
    for deployment in world.deployments_on(node) {
        let Some(commit) = world.commit(deployment.commit) else { continue };
        let Some(mut endpoint) = endpoint(world, deployment, commit) else { continue };
        (endpoint.ingress, endpoint.egress) = firewalls.of(commit, deployment.vpc);
        topology.endpoints.insert(deployment.id.to_string(), endpoint);
        if inhabited.insert(deployment.vpc) {
            standby.note(deployment.vpc, deployment.unit);
        }
        for (port, internal) in ports(commit) {
            candidates.entry(port).or_default().push((deployment, internal));
        }
    }
    let node_ports = candidates.into_iter().map(|(port, all)| (port, targets(world, all)));
    (topology.node_ports, topology.groups) = (node_ports.collect(), firewalls.groups);
    let wanted = &inhabited | &standby.vpcs(|unit| world.unit(unit).is_some_and(|it| !it.removed));
    let has_room = vpcs::reachable(world, &wanted).len() <= MAX_WITH_STANDBY;
    vpcs::add(&mut topology, world, node, if has_room { &wanted } else { &inhabited });
    topology
}

/// The healthy deployments, or failing that, all that are published: a replica that is still
/// booting should not take its share of connections only to refuse them.
fn targets(world: &World, mut all: Vec<(&Deployment, u16)>) -> Vec<Target> {
    let healthy = |deployment| world.condition(deployment) == Condition::Healthy;
    all.retain(|(deployment, _)| world.is_published(deployment));
    if all.iter().any(|(deployment, _)| healthy(deployment)) {
        all.retain(|(deployment, _)| healthy(deployment));
    }
    all.sort_by_key(|(deployment, _)| (deployment.unit, deployment.sequence));
    all.into_iter().map(|(deployment, port)| Target::new(deployment.id.to_string(), port)).collect()
}

fn endpoint(world: &World, deployment: &Deployment, commit: &Commit) -> Option<Endpoint> {
    let address6 = world.vpc(deployment.vpc)?.address6(deployment.address);
    let is_root = world.node(deployment.node)?.offer.host_network.is_some();
    let mut endpoint = Endpoint::new(deployment.vpc.to_string(), deployment.address, address6);
    endpoint.host_address = world.host_address(deployment);
    let public = deployment.public_addresses.iter().filter(|_| is_root);
    endpoint.public_addresses = public.map(|it| it.address).collect();
    endpoint.dhcp = commit.spec.machine.dhcp_server == Some(true);
    endpoint.source_check = commit.spec.machine.skip_source_dest_check != Some(true);
    Some(endpoint)
}
