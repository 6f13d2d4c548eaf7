//! The network that the world wants on one node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use pritunl_control::{Commit, Condition, Deployment, Id, Pod, World};
use pritunl_net::{self as net, Endpoint, Target, Topology};
use pritunl_spec::{self as spec, AddressKind};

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

pub(crate) fn of(world: &World, node: Id) -> Topology {
    let mut builder = Builder { world, topology: Topology::new(), rules: BTreeMap::new() };
    let mut candidates = BTreeMap::<Port, Vec<(&Deployment, u16)>>::new();
    for deployment in world.deployments_on(node) {
        let Some(commit) = world.commit(deployment.commit) else { continue };
        if builder.add_endpoint(deployment, commit).is_some() {
            for (port, internal) in ports(commit) {
                candidates.entry(port).or_default().push((deployment, internal));
            }
        }
    }
    let node_ports = candidates.into_iter().map(|(port, all)| (port, targets(world, all)));
    builder.topology.node_ports = node_ports.collect();
    builder.topology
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

struct Builder<'w> {
    world: &'w World,
    topology: Topology,
    /// By commit and VPC, since replicas share their rules.
    rules: BTreeMap<(Id, Id), Vec<net::Rule>>,
}

impl Builder<'_> {
    fn add_endpoint(&mut self, deployment: &Deployment, commit: &Commit) -> Option<()> {
        let (world, name) = (self.world, deployment.vpc.to_string());
        let vpc = world.vpc(deployment.vpc)?;
        let is_root = world.node(deployment.node)?.offer.host_network.is_some();
        let mut endpoint =
            Endpoint::new(&name, deployment.address, vpc.address6(deployment.address));
        endpoint.host_address = world.host_address(deployment);
        endpoint.public_addresses.extend(deployment.public_addresses.iter().filter(|_| is_root));
        endpoint.dhcp = commit.spec.machine.dhcp_server == Some(true);
        endpoint.source_check = commit.spec.machine.skip_source_dest_check != Some(true);
        endpoint.ingress = self.ingress(commit, deployment.vpc);
        self.topology.vpcs.insert(name, router(vpc));
        self.topology.endpoints.insert(deployment.id.to_string(), endpoint);
        Some(())
    }

    fn ingress(&mut self, commit: &Commit, vpc: Id) -> Vec<net::Rule> {
        if let Some(rules) = self.rules.get(&(commit.id, vpc)) {
            return rules.clone();
        }
        let written = self.world.ingress(commit).into_iter();
        let rules: Vec<_> = written.filter_map(|(pod, rule)| self.rule(pod, rule, vpc)).collect();
        self.rules.insert((commit.id, vpc), rules.clone());
        rules
    }

    /// What cannot be expressed admits nobody.
    fn rule(&mut self, pod: &Pod, rule: &spec::Rule, vpc: Id) -> Option<net::Rule> {
        let protocol = match rule.protocol {
            spec::Protocol::All => net::Protocol::All,
            spec::Protocol::Icmp => net::Protocol::Icmp,
            spec::Protocol::Tcp => net::Protocol::Tcp,
            spec::Protocol::Udp => net::Protocol::Udp,
            spec::Protocol::Multicast => net::Protocol::Multicast,
            spec::Protocol::Broadcast => net::Protocol::Broadcast,
            _ => return None,
        };
        let sources = rule.sources.iter().filter_map(|source| match source {
            spec::Source::Network(network) => Some(net::Source::Network(*network)),
            spec::Source::Unit { unit, addresses } => {
                let unit = self.world.source_unit(pod, unit)?;
                Some(net::Source::Group(self.group(unit, *addresses, vpc)))
            }
            _ => None,
        });
        let ports = rule.ports.map(|ports| ports.start..=ports.end);
        Some(net::Rule::new(protocol, ports, sources.collect()))
    }

    /// A deployment that is stopping stays a member, as its `stop` blocks may need its peers. One in
    /// another VPC is none: VPCs overlap, so its address could be a stranger's here.
    fn group(&mut self, unit: Id, kind: AddressKind, vpc: Id) -> String {
        let (world, name) = (self.world, format!("{vpc}/{unit}/{}", kind.key()));
        self.topology.groups.entry(name.clone()).or_insert_with(|| -> BTreeSet<IpAddr> {
            let members = world.deployments_of(unit).filter(|member| member.vpc == vpc);
            members.filter_map(|member| world.addresses(member).remove(&kind)).collect()
        });
        name
    }
}
