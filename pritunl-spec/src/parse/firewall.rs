//! The `firewall` document, and the rules that role firewalls share with it.

use std::net::IpAddr;

use ipnet::IpNet;

use super::code::Code;
use super::field::{Field, Table};
use super::form::{KIND, Key, LABEL, Shape, optional, required, words};
use super::grammar::port_range;
use crate::suggest::{advice, quote};
use crate::{AddressKind, Firewall, Kind, PortRange, Protocol, Reference, Rule, Source};

const PEERS: Shape = Shape::List(&Shape::Either(&Shape::Reference(&[Kind::Unit]), &Shape::Text));
const PROTOCOL: Key = required("protocol", words::<Protocol>(), "The traffic that it matches.");
const PORT: Key =
    optional("port", Shape::Text, "Such as `80` or `8000-8080`; not with `all` or `icmp`.");
const INWARD: &[Key] = &[
    PROTOCOL,
    PORT,
    required("source", PEERS, "The addresses, networks and units that may send."),
];
const OUTWARD: &[Key] = &[
    PROTOCOL,
    PORT,
    required("destination", PEERS, "The addresses, networks and units that may be sent to."),
];
#[rustfmt::skip]
pub(super) const INGRESS: Key =
    optional("ingress", Shape::List(&Shape::Table(INWARD)), "What may come in. The rest is dropped.");
#[rustfmt::skip]
pub(super) const EGRESS: Key =
    optional("egress", Shape::List(&Shape::Table(OUTWARD)), "What may go out. Left out, everything may.");
pub(super) const FORM: &[Key] = &[LABEL, KIND, INGRESS, EGRESS];

pub(super) fn read(document: &Field) -> Option<Firewall> {
    let table = document.form(FORM)?;
    Some(Firewall { name: table.label(), ingress: ingress(&table), egress: egress(&table) })
}

pub(super) fn ingress(firewall: &Table) -> Vec<Rule> {
    let rules = match firewall.get("egress") {
        Some(_) => firewall.get("ingress"),
        None => firewall.require("ingress", Code::KeyMissing, "[]"),
    };
    rules.map(|rules| rules.list(|it| rule(it, INWARD))).unwrap_or_default()
}

pub(super) fn egress(firewall: &Table) -> Option<Vec<Rule>> {
    // Left empty, it could mean "nothing" as well as "everything".
    firewall.0.node.entry("egress")?;
    Some(firewall.require("egress", Code::KeyMissing, "[]")?.list(|it| rule(it, OUTWARD)))
}

/// The last key lists the other end.
fn rule(item: Field, keys: &[Key]) -> Option<Rule> {
    let (table, peers) = (item.form(keys)?, keys.last()?.name);
    let protocol = table.require("protocol", Code::InvalidIngressRuleProtocol, "tcp");
    let protocol = protocol.and_then(|field| field.keyword(Code::InvalidIngressRuleProtocol));
    let ports = ports(&table, protocol);
    let sources = table.require(peers, Code::IngressRuleSourceMissing, "[10.0.0.0/8]")?;
    if sources.is_empty_list() {
        let help = "list a network or a unit, or remove the rule";
        sources.complain(Code::IngressRuleSourceMissing, format!("`{peers}` is empty"), help);
    }
    let sources = sources.list(source);
    Some(Rule::new(protocol?, ports, sources))
}

fn ports(rule: &Table, protocol: Option<Protocol>) -> Option<PortRange> {
    const CODE: Code = Code::InvalidIngressRulePort;
    let field = match protocol {
        Some(protocol @ (Protocol::All | Protocol::Icmp)) => {
            let message = format!("a rule for `{protocol}` cannot have a port");
            rule.get("port")?.complain(CODE, message, "remove `port`, or use `tcp` or `udp`");
            return None;
        }
        Some(_) => rule.require("port", CODE, "80")?,
        None => rule.get("port")?,
    };
    let help = "write one port from 1 to 65535, or a rising range such as `8000-8080`";
    field.parse(CODE, "a port or a range", help, port_range)
}

fn source(field: Field) -> Option<Source> {
    if field.written().starts_with(['+', '/']) {
        return unit_source(&field);
    }
    let help = "write one such as `10.0.0.0/8`, `::/0` or `+/unit/web`";
    field.parse(Code::InvalidIngressRuleSourceIp, "an address, a network or a unit", help, |text| {
        // `IpNet` alone would read `010.0.0.0`, which other tools take as octal.
        let address: IpAddr = text.split('/').next()?.parse().ok()?;
        let network = if text.contains('/') { text.parse().ok()? } else { IpNet::from(address) };
        Some(Source::Network(network.trunc()))
    })
}

fn unit_source(field: &Field) -> Option<Source> {
    let Reference { name, tag, key, .. } = field.full_reference(&[Kind::Unit])?;
    if tag.is_some() {
        let message = "the tag is ignored: every deployment of the unit is admitted";
        field.complain(Code::ReferencePartIgnored, message, "remove the tag");
    }
    let key = key.as_deref().unwrap_or(AddressKind::Private.key());
    let Some(addresses) = AddressKind::from_key(key) else {
        let help = advice(key, AddressKind::ALL.iter().map(|kind| kind.key()));
        field.complain(
            Code::ReferenceInvalid,
            format!("{} is not a set of addresses for a rule", quote(key)),
            help,
        );
        return None;
    };
    Some(Source::Unit { unit: Reference::new(Kind::Unit, name), addresses })
}
