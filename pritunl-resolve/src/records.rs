//! What a view is made of. Where a record's fields carry no comment of their own, each is the
//! `pci get` key of the same name.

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
#[allow(missing_docs)]
pub struct Instance {
    pub id: String,
    pub name: String,
    pub organization: String,
    pub zone: String,
    pub vpc: String,
    pub subnet: String,
    pub node: String,
    pub shape: String,
    pub image: String,
    pub deployment: String,

    pub state: String,
    pub action: String,
    pub timestamp: String,
    pub qemu_version: String,
    pub cloud_type: String,
    pub system_kind: String,
    pub memory: u32,
    pub processors: u32,
    pub roles: Vec<String>,

    pub uefi: bool,
    pub secure_boot: bool,
    pub tpm: bool,
    pub dhcp_server: bool,
    pub delete_protection: bool,
    pub skip_source_dest_check: bool,
    pub root_enabled: bool,
    pub vnc: bool,
    pub spice: bool,
    pub gui: bool,
    pub no_public_address: bool,
    pub no_public_address6: bool,
    pub no_host_address: bool,

    pub public_ips: Vec<Ipv4Addr>,
    pub public_ips6: Vec<Ipv6Addr>,
    pub private_ips: Vec<Ipv4Addr>,
    pub private_ips6: Vec<Ipv6Addr>,
    pub gateway_ips: Vec<Ipv4Net>,
    pub gateway_ips6: Vec<Ipv6Net>,
    pub host_ips: Vec<Ipv4Addr>,
    pub node_port_ips: Vec<Ipv4Addr>,
    pub network_namespace: String,

    pub cloud_private_ips: Vec<Ipv4Addr>,
    pub cloud_public_ips: Vec<Ipv4Addr>,
    pub cloud_public_ips6: Vec<Ipv6Addr>,
    pub cloud_subnet: String,
    pub cloud_vnic: String,
}

/// The keys of `+/node/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Node {
    pub id: String,
    pub name: String,
    pub public_ips: Vec<Ipv4Addr>,
    pub public_ips6: Vec<Ipv6Addr>,
}

/// The keys of `+/vpc/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Vpc {
    pub id: String,
    pub name: String,
    pub vpc_id: u32,
    pub network: Ipv4Net,
    pub network6: Ipv6Net,
    pub subnets: Vec<Ipv4Net>,
    pub routes: Vec<String>,
}

/// The keys of `+/subnet/self`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Subnet {
    pub id: String,
    pub name: String,
    pub network: Ipv4Net,
}

/// The keys of `+/secret/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Secret {
    pub id: String,
    pub name: String,
    pub r#type: String,
    pub key: Sensitive,
    pub value: Sensitive,
    pub data: Sensitive,
    pub region: String,
    pub public_key: String,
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
#[allow(missing_docs)]
pub struct Certificate {
    pub id: String,
    pub name: String,
    pub r#type: String,
    pub certificate: String,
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
#[allow(missing_docs)]
pub struct Pod {
    pub id: String,
    pub name: String,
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
#[allow(missing_docs)]
pub struct Unit {
    pub id: String,
    pub name: String,
    pub kind: UnitKind,
    pub count: u32,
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
