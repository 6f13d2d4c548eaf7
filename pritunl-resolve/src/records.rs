//! What a view is made of. A record's fields are the `pci get` keys of the same names.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use pritunl_spec::{AddressKind, Sensitive, UnitKind};
use serde::{Deserialize, Serialize};

/// A deployment's own machine and the places that it is in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Surroundings {
    /// `+/instance/self`.
    pub instance: Instance,
    /// `+/node/self`.
    pub node: Node,
    /// `+/vpc/self`.
    pub vpc: Vpc,
    /// `+/subnet/self`.
    pub subnet: Subnet,
    /// Its environment and its files.
    pub provisions: crate::Provisions,
}

/// The keys of `+/instance/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Instance {
    /// Its id.
    pub id: String,
    /// Its unit's name, and its host name.
    pub name: String,
    /// Its organisation's id.
    pub organization: String,
    /// Its zone's id.
    pub zone: String,
    /// Its VPC's id.
    pub vpc: String,
    /// Its subnet's id.
    pub subnet: String,
    /// Its node's id.
    pub node: String,
    /// Its shape's id.
    pub shape: String,
    /// Its image's id.
    pub image: String,
    /// Its deployment's id.
    pub deployment: String,

    /// The state of its machine.
    pub state: String,
    /// What its machine is to do.
    pub action: String,
    /// When it was created.
    pub timestamp: String,
    /// Empty.
    pub qemu_version: String,
    /// Its `cloudType`.
    pub cloud_type: String,
    /// The kind of its operating system.
    pub system_kind: String,
    /// In MiB.
    pub memory: u32,
    /// How many it has.
    pub processors: u32,
    /// Its `roles`.
    pub roles: Vec<String>,

    /// Whether it asks for UEFI.
    pub uefi: bool,
    /// Whether it asks for secure boot.
    pub secure_boot: bool,
    /// Whether it asks for a TPM.
    pub tpm: bool,
    /// Whether it asks for DHCP.
    pub dhcp_server: bool,
    /// Whether destroying it is refused.
    pub delete_protection: bool,
    /// Whether it may forward others' packets.
    pub skip_source_dest_check: bool,
    /// Whether root has a password.
    pub root_enabled: bool,
    /// Whether it has a screen.
    pub vnc: bool,
    /// Whether it has SPICE.
    pub spice: bool,
    /// Whether it has a window on its host.
    pub gui: bool,
    /// Whether it goes without a public IPv4 address.
    pub no_public_address: bool,
    /// Whether it goes without a public IPv6 address.
    pub no_public_address6: bool,
    /// Whether it goes without a host address.
    pub no_host_address: bool,

    /// Its public IPv4 addresses.
    pub public_ips: Vec<Ipv4Addr>,
    /// Its public IPv6 addresses.
    pub public_ips6: Vec<Ipv6Addr>,
    /// Its IPv4 addresses in its VPC.
    pub private_ips: Vec<Ipv4Addr>,
    /// Its IPv6 addresses in its VPC.
    pub private_ips6: Vec<Ipv6Addr>,
    /// Its IPv4 gateways, with their prefix lengths.
    pub gateway_ips: Vec<Ipv4Net>,
    /// Its IPv6 gateways, with their prefix lengths.
    pub gateway_ips6: Vec<Ipv6Net>,
    /// The addresses by which its node reaches it.
    pub host_ips: Vec<Ipv4Addr>,
    /// The addresses that its node ports lead to.
    pub node_port_ips: Vec<Ipv4Addr>,
    /// Empty.
    pub network_namespace: String,

    /// Its private addresses from a provider's blocks.
    pub cloud_private_ips: Vec<Ipv4Addr>,
    /// Its public IPv4 addresses from those.
    pub cloud_public_ips: Vec<Ipv4Addr>,
    /// Its public IPv6 addresses from those.
    pub cloud_public_ips6: Vec<Ipv6Addr>,
    /// Empty.
    pub cloud_subnet: String,
    /// Empty.
    pub cloud_vnic: String,
}

/// The keys of `+/node/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its public IPv4 addresses.
    pub public_ips: Vec<Ipv4Addr>,
    /// Its public IPv6 addresses.
    pub public_ips6: Vec<Ipv6Addr>,
}

/// The keys of `+/vpc/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vpc {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its number.
    pub vpc_id: u32,
    /// Its IPv4 range.
    pub network: Ipv4Net,
    /// Its IPv6 range.
    pub network6: Ipv6Net,
    /// Its subnets' ranges.
    pub subnets: Vec<Ipv4Net>,
    /// Each as `DESTINATION via TARGET`.
    pub routes: Vec<String>,
}

/// The keys of `+/subnet/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Subnet {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its range.
    pub network: Ipv4Net,
}

/// The keys of `+/secret/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Secret {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Such as `json`.
    pub r#type: String,
    /// A provider's key; empty for `json`.
    pub key: Sensitive,
    /// That key's secret; empty for `json`.
    pub value: Sensitive,
    /// A JSON object, whose members are `data.FIELD`.
    pub data: Sensitive,
    /// A provider's region; empty for `json`.
    pub region: String,
    /// Empty for `json`.
    pub public_key: String,
    /// Empty for `json`.
    pub private_key: Sensitive,
}

impl Secret {
    pub(crate) const JSON: &str = "json";

    /// A secret whose data is a JSON object.
    pub fn json(id: impl Into<String>, name: impl Into<String>, data: Sensitive) -> Self {
        let empty = || Sensitive::new(String::new());
        Self {
            id: id.into(),
            name: name.into(),
            r#type: Self::JSON.to_owned(),
            key: empty(),
            value: empty(),
            data,
            region: String::new(),
            public_key: String::new(),
            private_key: empty(),
        }
    }
}

/// The keys of `+/certificate/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Certificate {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Such as `text`.
    pub r#type: String,
    /// The chain, as PEM.
    pub certificate: String,
    /// The private key, as PEM.
    pub key: Sensitive,
}

impl Certificate {
    /// A certificate chain and key that were given as PEM text.
    pub fn text(
        id: impl Into<String>,
        name: impl Into<String>,
        certificate: impl Into<String>,
        key: Sensitive,
    ) -> Self {
        let (id, name, certificate) = (id.into(), name.into(), certificate.into());
        Self { id, name, r#type: "text".to_owned(), certificate, key }
    }
}

/// A pod, as its readers see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pod {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its units.
    pub units: Vec<Unit>,
}

impl Pod {
    /// A pod with these units.
    pub fn new(id: impl Into<String>, name: impl Into<String>, units: Vec<Unit>) -> Self {
        Self { id: id.into(), name: name.into(), units }
    }
}

/// A unit, as its readers see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unit {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// What it makes.
    pub kind: UnitKind,
    /// How many deployments it keeps.
    pub count: u32,
    /// The id of its primary deployment.
    pub primary: Option<String>,
    /// The deployments whose addresses are published, oldest first.
    pub members: Vec<Member>,
}

impl Unit {
    /// An instance unit that wants `count` deployments and has these.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        count: u32,
        members: Vec<Member>,
    ) -> Self {
        let (id, name) = (id.into(), name.into());
        Self { id, name, kind: UnitKind::Instance, count, primary: None, members }
    }
}

/// A deployment's addresses, by the key that lists them.
pub type Addresses = BTreeMap<AddressKind, IpAddr>;

/// One deployment of a unit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// The deployment's id.
    pub id: String,
    /// False when its health is unknown, too.
    pub healthy: bool,
    /// Its addresses.
    pub addresses: Addresses,
}

impl Member {
    /// A deployment with these addresses.
    pub fn new(id: impl Into<String>, healthy: bool, addresses: Addresses) -> Self {
        Self { id: id.into(), healthy, addresses }
    }
}
