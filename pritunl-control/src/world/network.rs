//! Addresses and firewall rules, as they follow from the records.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use pritunl_resolve::Addresses;
use pritunl_spec::{AddressKind, Kind, NodePort, Reference, Resource as Body, Rule};

use super::World;
use crate::{Commit, Deployment, Id, Pod, Unit};

/// A VPC's networks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vpc {
    /// Its IPv4 network. The first address is the gateway.
    pub network: Ipv4Net,
    /// Its IPv6 network. The first address is the gateway.
    pub network6: Ipv6Net,
}

impl Vpc {
    /// A deployment's IPv6 address ends in its IPv4 one.
    pub fn address6(&self, address: Ipv4Addr) -> Ipv6Addr {
        Ipv6Addr::from_bits(self.network6.network().to_bits() | u128::from(address.to_bits()))
    }

    pub(crate) fn gateway(&self) -> Ipv4Net {
        let address = Ipv4Addr::from_bits(self.network.network().to_bits() | 1);
        Ipv4Net::new_assert(address, self.network.prefix_len())
    }

    pub(crate) fn gateway6(&self) -> Ipv6Net {
        let address = Ipv6Addr::from_bits(self.network6.network().to_bits() | 1);
        Ipv6Net::new_assert(address, self.network6.prefix_len())
    }
}

/// A unique local network (RFC 4193) whose random part is the VPC's id.
fn local_network6(vpc: Id) -> Ipv6Net {
    let mut octets = [0; 16];
    octets[0] = 0xfd;
    octets[1..6].copy_from_slice(&vpc.0[..5]);
    Ipv6Net::new_assert(octets.into(), 64)
}

impl World {
    /// The VPC with this id.
    pub fn vpc(&self, id: Id) -> Option<Vpc> {
        let Body::Vpc { network, network6, .. } = self.resource(id)?.current.resource else {
            return None;
        };
        Some(Vpc { network, network6: network6.unwrap_or_else(|| local_network6(id)) })
    }

    pub(crate) fn subnet(&self, id: Id) -> Option<Ipv4Net> {
        match self.resource(id)?.current.resource {
            Body::Subnet { network, .. } => Some(network),
            _ => None,
        }
    }

    /// The address by which a deployment's node reaches it.
    pub fn host_address(&self, deployment: &Deployment) -> Option<Ipv4Addr> {
        self.node(deployment.node)?.offer.host_network?.address(deployment.host_slot?)
    }

    /// All of a deployment's addresses.
    pub fn addresses(&self, deployment: &Deployment) -> Addresses {
        let address6 = self.vpc(deployment.vpc).map(|vpc| vpc.address6(deployment.address));
        let mut addresses = Addresses::from([(AddressKind::Private, deployment.address.into())]);
        addresses.extend(address6.map(|address| (AddressKind::Private6, address.into())));
        addresses.extend(self.host_address(deployment).map(|it| (AddressKind::Host, it.into())));
        addresses.extend(deployment.public_addresses.iter().map(|it| match it {
            IpAddr::V4(_) => (AddressKind::Public, *it),
            IpAddr::V6(_) => (AddressKind::Public6, *it),
        }));
        addresses
    }

    /// The rules of a commit's own firewall and of every firewall that shares a role with it,
    /// each with the pod whose point of view its [sources](Self::source_unit) are read from.
    pub fn ingress<'a>(&'a self, commit: &'a Commit) -> Vec<(&'a Pod, &'a Rule)> {
        let Some(pod) = self.pod_of(commit.unit) else { return Vec::new() };
        let own = commit.spec.firewall.iter().flat_map(|firewall| &firewall.ingress);
        let mut rules: Vec<_> = own.map(|rule| (pod, rule)).collect();
        let firewalls = self.indexes.of_kind(Some(&pod.organization), Kind::Firewall);
        for firewall in firewalls.filter_map(|(_, id)| self.resource(id)) {
            if let Body::Firewall { roles, ingress } = &firewall.current.resource
                && roles.iter().any(|role| commit.spec.machine.roles.contains(role))
                && let Some(owner) = firewall.pod.and_then(|id| self.pod(id))
            {
                rules.extend(ingress.iter().map(|rule| (owner, rule)));
            }
        }
        rules
    }

    /// The unit that a firewall source in this pod means, if it means exactly one.
    pub fn source_unit(&self, pod: &Pod, source: &Reference) -> Option<Id> {
        self.resolver(pod).resolve(source).ok()?.id.parse().ok()
    }

    /// Another unit whose deployments listen on this node port.
    pub(crate) fn port_sharer(&self, unit: &Unit, port: &NodePort) -> Option<&Unit> {
        let mut users = self.indexes.port_users((port.protocol, port.external_port));
        self.unit(users.find(|other| *other != unit.id)?)
    }

    /// A node port belongs to one organisation, which is not named to another.
    pub(crate) fn foreign_claim(&self, unit: &Unit, port: &NodePort) -> Option<String> {
        let organization = &self.pod(unit.pod)?.organization;
        self.indexes
            .port_is_foreign((port.protocol, port.external_port), organization)
            .then(|| "another organisation uses it".to_owned())
    }
}
