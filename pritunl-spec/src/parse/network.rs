//! The `vpc`, `subnet`, `block`, `address` and `connection` resources.

use std::collections::HashSet;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::{IpNet, Ipv6Net};

use super::code::Code;
use super::field::{Field, Table};
use super::form::{Key, Shape, optional, required, words};
use crate::{AddressBlock, CloudNetwork, Connection, Kind, Reservation, Route, Subnet, Vpc};

const IPV4: &str = "an IPv4 network";

#[rustfmt::skip]
pub(super) const VPC: &[Key] = &[
    required("network", Shape::Text, "Its IPv4 network."),
    optional("network6", Shape::Text, "Its IPv6 /64; a unique local one by default."),
    optional("datacenter", Shape::Reference(&[Kind::Datacenter]), "Where it is."),
    optional("nat", Shape::Boolean, "Whether guests reach the outside by their node's address; they do by default."),
    optional("routes", Shape::List(&Shape::Table(ROUTE)), "Networks that lie behind its guests."),
    optional("multicast", Shape::Text, "The group that carries its broadcasts between nodes."),
];
const ROUTE: &[Key] = &[
    required("destination", Shape::Text, "A network outside the VPC."),
    required("target", Shape::Text, "The address of the guest that forwards to it."),
];
pub(super) const SUBNET: &[Key] = &[
    required("vpc", Shape::Reference(&[Kind::Vpc]), "The VPC that it is part of."),
    required("network", Shape::Text, "Its IPv4 network."),
    optional("min_networks", Shape::Number, "How many nodes to leave room for."),
];
#[rustfmt::skip]
pub(super) const BLOCK: &[Key] = &[
    required("network", Shape::Text, "Its public addresses."),
    optional("node", Shape::Reference(&[Kind::Node]), "The only node that they lead to."),
    optional("cloud", words::<CloudNetwork>(), "They are a provider's, and count as `cloud_*` addresses."),
    optional("default", Shape::Boolean, "Deployments get one unless they say otherwise."),
];
pub(super) const ADDRESS: &[Key] =
    &[required("block", Shape::Reference(&[Kind::Block]), "The block that it is reserved from.")];
pub(super) const CONNECTION: &[Key] =
    &[required("vpcs", Shape::List(&Shape::Reference(&[Kind::Vpc])), "The VPCs that it joins.")];

pub(super) fn vpc(table: &Table) -> Option<Vpc> {
    let mut routed = HashSet::new();
    Some(Vpc {
        network6: network6(table),
        datacenter: table.reference("datacenter", Kind::Datacenter),
        nat: table.boolean("nat").unwrap_or(true),
        routes: table.list("routes", |item| {
            let route = route(&item)?;
            if !routed.insert(route.destination) {
                let message = format!("{} already has a route", route.destination);
                item.complain(Code::ValueInvalid, message, "remove one of them");
            }
            Some(route)
        }),
        multicast: table.get("multicast").and_then(|field| {
            let help = "write one such as `239.1.1.1`";
            field.parse(Code::ValueInvalid, "a multicast address", help, |text| {
                text.parse().ok().filter(IpAddr::is_multicast)
            })
        }),
        network: network(table, "network", IPV4)?,
    })
}

fn route(item: &Field) -> Option<Route> {
    let table = item.form(ROUTE)?;
    let destination: Option<IpNet> = network(&table, "destination", "an IP network");
    let field = table.require("target", Code::KeyMissing, "10.8.0.5")?;
    let help = "write the address of the guest that forwards to it";
    let expected = "an address of the destination's family";
    let target = field.parse(Code::ValueInvalid, expected, help, |text| {
        let fits = |it: &IpAddr| destination.is_none_or(|to| to.addr().is_ipv4() == it.is_ipv4());
        text.parse().ok().filter(fits)
    });
    Some(Route { destination: destination?, target: target? })
}

pub(super) fn subnet(table: &Table) -> Option<Subnet> {
    let vpc = table.require("vpc", Code::KeyMissing, "+/vpc/main");
    let vpc = vpc.and_then(|vpc| vpc.reference(&[Kind::Vpc]));
    let min_networks =
        table.get("min_networks").and_then(|it| it.number(Code::ValueInvalid, 1..=u32::MAX));
    Some(Subnet { network: network(table, "network", IPV4)?, vpc: vpc?, min_networks })
}

pub(super) fn block(table: &Table) -> Option<AddressBlock> {
    let cloud = table.get("cloud").and_then(|it| it.keyword(Code::ValueInvalid));
    let what = if cloud == Some(CloudNetwork::Private) { IPV4 } else { "an IP network" };
    Some(AddressBlock {
        node: table.reference("node", Kind::Node),
        cloud,
        default: table.boolean("default").unwrap_or(cloud.is_some()),
        network: match cloud {
            Some(CloudNetwork::Private) => IpNet::V4(network(table, "network", what)?),
            _ => network(table, "network", what)?,
        },
    })
}

pub(super) fn reservation(table: &Table) -> Option<Reservation> {
    let block = table.require("block", Code::KeyMissing, "+/block/public")?;
    Some(Reservation { block: block.reference(&[Kind::Block])? })
}

pub(super) fn connection(table: &Table) -> Option<Connection> {
    let listed = table.require("vpcs", Code::KeyMissing, "[+/vpc/front, +/vpc/back]")?;
    let read = listed.list(|it| Some(it.reference(&[Kind::Vpc])));
    if read.iter().all(Option::is_some) && read.iter().collect::<HashSet<_>>().len() < 2 {
        listed.complain(Code::ValueInvalid, "a connection joins two VPCs or more", "list another");
    }
    Some(Connection { vpcs: read.into_iter().flatten().collect() })
}

fn network<N: FromStr + Into<IpNet> + Copy>(
    table: &Table,
    key: &'static str,
    what: &str,
) -> Option<N> {
    let field = table.require(key, Code::KeyMissing, "10.8.0.0/16")?;
    let help = "write one such as `10.8.0.0/16`";
    // Written back the same, IPv4 has no leading zeros, which other tools take as octal.
    let parse = |text: &str| {
        text.parse().ok().filter(|it: &N| text.contains(':') || (*it).into().to_string() == text)
    };
    let network = field.parse(Code::NetworkInvalid, what, help, parse)?;
    without_host_bits(&field, network.into(), network.into().trunc()).map(|_| network)
}

fn network6(table: &Table) -> Option<Ipv6Net> {
    let field = table.get("network6")?;
    let parse =
        |text: &str| text.parse().ok().filter(|network: &Ipv6Net| network.prefix_len() == 64);
    let network = field.parse(
        Code::NetworkInvalid,
        "an IPv6 /64",
        "write one such as `fd00:8::/64`",
        parse,
    )?;
    without_host_bits(&field, network, network.trunc())
}

fn without_host_bits<N: PartialEq + std::fmt::Display>(
    field: &Field,
    written: N,
    masked: N,
) -> Option<N> {
    if written != masked {
        field.complain(
            Code::NetworkInvalid,
            format!("`{written}` has host bits set"),
            format!("did you mean `{masked}`?"),
        );
        return None;
    }
    Some(written)
}
