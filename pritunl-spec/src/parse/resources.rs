//! Reads `resources.yaml`.

use std::collections::HashMap;
use std::str::FromStr;

use ipnet::{IpNet, Ipv6Net};

use super::code::Code;
use super::field::{Field, Table};
use super::report::{Report, Spans, too_large};
use super::text::{Text, normalize};
use super::tree::{Node, Value};
use super::{firewall, image, secret, yaml};
use crate::keyword::Keyword;
use crate::{
    Declaration, Diagnostic, DiskPool, Kind, MAX_RESOURCES_BYTES, Reference, Resource, Span,
    Statement, StatementError,
};

const IPV4: &str = "an IPv4 network";
const MAX_DISKS: u32 = 1000;
#[rustfmt::skip]
const DISK_KEYS: &[&str] = &[
    "count", "size", "filesystem", "shared", "class", "iops", "throughput", "zone", "encryptionKey",
    "discoveryTag",
];

/// What [`parse_resources`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceFile {
    /// The resources that could be read, in file order. Use them only if no diagnostic is an error.
    pub declarations: Vec<Declaration>,
    /// Every problem, in file order. None repeats a secret's value.
    pub diagnostics: Vec<Diagnostic>,
    spans: Vec<Spans>,
}

impl ResourceFile {
    /// Where a value of `declarations[index]` is written, or else its nearest written ancestor.
    ///
    /// A path is YAML keys and list indexes, such as `ingress.0.port`. The empty path is the name.
    pub fn span(&self, index: usize, path: &str) -> Span {
        self.spans.get(index).map(|spans| spans.find(path)).unwrap_or_default()
    }
}

/// Reads the resources that a pod declares, and reports every problem with them.
///
/// ```
/// let file = pritunl_spec::parse_resources("kind: vpc\nname: main\nnetwork: 10.8.0.1/16\n");
///
/// assert_eq!(file.diagnostics[0].help.as_deref(), Some("did you mean `10.8.0.0/16`?"));
/// ```
pub fn parse_resources(text: &str) -> ResourceFile {
    let mut file = ResourceFile::default();
    let text = normalize(text);
    if text.len() > MAX_RESOURCES_BYTES {
        let help = "set large secrets and certificates outside the file";
        file.diagnostics.push(too_large("this resource file", MAX_RESOURCES_BYTES, help));
        return file;
    }
    let text = Text::new(text);
    let report = Report::new(&text);
    let mut lines = HashMap::new();
    for tree in yaml::documents(0..text.as_str().len(), &report).iter().flatten() {
        let (declaration, spans) = (declaration(tree, &report), report.take_spans());
        let Some(declaration) = declaration else { continue };
        let (kind, name) = (declaration.kind(), &declaration.name);
        let at = tree.entry("name").map_or(&tree.at, |(_, name)| &name.at);
        let identity = (kind, name.clone(), scope(&declaration.resource).cloned());
        if let Some(line) = lines.insert(identity, report.line_of(at)) {
            let help = if kind == Kind::Disk {
                "for several disks of one name, set `count`"
            } else {
                "rename or remove one"
            };
            report.add(
                Code::ResourceDuplicate,
                at,
                format!("the {kind} `{name}` is already declared on line {line}"),
                help,
            );
        }
        file.declarations.push(declaration);
        file.spans.push(spans);
    }
    file.diagnostics = report.finish();
    file
}

/// What a resource's name must be unique within, besides its pod.
fn scope(resource: &Resource) -> Option<&Reference> {
    match resource {
        Resource::Subnet { vpc, .. } => Some(vpc),
        Resource::Vpc { datacenter, .. } => datacenter.as_ref(),
        _ => None,
    }
}

/// A kind that can be declared, with its keys besides `kind` and `name`.
#[derive(Clone, Copy)]
struct Declarable(Kind, &'static [&'static str]);

impl Keyword for Declarable {
    const WORDS: &'static [(&'static str, Self)] = &[
        ("vpc", Self(Kind::Vpc, &["network", "network6", "datacenter"])),
        ("subnet", Self(Kind::Subnet, &["vpc", "network"])),
        ("firewall", Self(Kind::Firewall, &["roles", "ingress"])),
        ("secret", Self(Kind::Secret, &["data"])),
        ("certificate", Self(Kind::Certificate, &["certificate", "key"])),
        ("disk", Self(Kind::Disk, DISK_KEYS)),
        ("organization", Self(Kind::Organization, &[])),
        ("datacenter", Self(Kind::Datacenter, &[])),
        ("zone", Self(Kind::Zone, &["datacenter"])),
        ("shape", Self(Kind::Shape, &["processors", "memory", "flexible"])),
        ("image", Self(Kind::Image, image::KEYS)),
        ("address", Self(Kind::Address, &[])),
        ("domain", Self(Kind::Domain, &[])),
        ("plan", Self(Kind::Plan, &["statements"])),
        ("authority", Self(Kind::Authority, &["roles", "keys"])),
        ("config", Self(Kind::Config, &[])),
        ("block", Self(Kind::Block, &["network", "node"])),
    ];
}

fn declaration(tree: &Node, report: &Report) -> Option<Declaration> {
    let at = tree.entry("name").map_or(&tree.at, |(_, name)| &name.at);
    // Until its kind is known, a document may be a secret or a stray piece of one.
    let document = Field::document(tree, "", at.clone(), report).secret(true);
    if !matches!(tree.value, Value::Map(_)) {
        let help = "write `KEY: VALUE` lines, with a space after each colon";
        return document.refuse(Code::ResourceKindInvalid, "a mapping with a `kind`", help);
    }
    let untyped = Table(document);
    let name = untyped.require("name", Code::ResourceNameInvalid, "main");
    let name = name.and_then(|name| showable(name).name(Code::ResourceNameInvalid));
    let kind = untyped.require("kind", Code::ResourceKindInvalid, "secret")?;
    let Declarable(kind, keys) = showable(kind).keyword(Code::ResourceKindInvalid)?;
    let document = untyped.0.secret(matches!(kind, Kind::Secret | Kind::Certificate));
    let resource = resource(kind, &document.table(&[&["kind", "name"], keys].concat())?);
    Some(Declaration::new(name?, resource?))
}

/// One word is safe to show. More may be a line of a secret that was indented wrongly.
fn showable(field: Field) -> Field {
    let has_more = field.written().contains(char::is_whitespace);
    field.secret(has_more)
}

fn resource(kind: Kind, table: &Table) -> Option<Resource> {
    let size = |key, example| {
        table.require(key, Code::KeyMissing, example)?.number(Code::ValueInvalid, 1..=u32::MAX)
    };
    let datacenter = || table.reference("datacenter", Kind::Datacenter);
    // Optional keys are read before the first `?`, so that a missing key hides no other problem.
    Some(match kind {
        Kind::Organization => Resource::Organization,
        Kind::Datacenter => Resource::Datacenter,
        Kind::Zone => Resource::Zone { datacenter: datacenter() },
        Kind::Shape => {
            let (processors, memory) = (size("processors", "2"), size("memory", "2048"));
            let flexible = table.boolean("flexible").unwrap_or_default();
            Resource::Shape { processors: processors?, memory: memory?, flexible }
        }
        Kind::Vpc => Resource::Vpc {
            network6: network6(table),
            datacenter: datacenter(),
            network: network(table, IPV4)?,
        },
        Kind::Subnet => {
            let vpc = table
                .require("vpc", Code::KeyMissing, "+/vpc/main")
                .and_then(|vpc| vpc.reference(&[Kind::Vpc]));
            Resource::Subnet { network: network(table, IPV4)?, vpc: vpc? }
        }
        Kind::Firewall => Resource::Firewall {
            ingress: firewall::ingress(table),
            roles: table.require("roles", Code::KeyMissing, "[web]")?.list(|role| role.label()),
        },
        Kind::Authority => {
            let keys = table.require("keys", Code::KeyMissing, "[ssh-ed25519 AAAA...]");
            let keys = keys.map(|it| it.list(public_key));
            let roles =
                table.require("roles", Code::KeyMissing, "[web]")?.list(|role| role.label());
            Resource::Authority { roles, keys: keys? }
        }
        Kind::Secret => secret::secret(table)?,
        Kind::Certificate => secret::certificate(table)?,
        Kind::Disk => {
            let number = |key| table.get(key)?.number(Code::ValueInvalid, 1..=u32::MAX);
            let name = |key| table.get(key)?.name(Code::ValueInvalid);
            let count =
                table.get("count").and_then(|it| it.number(Code::CountInvalid, 0..=MAX_DISKS));
            Resource::Disk(DiskPool {
                count: count.unwrap_or(1),
                filesystem: table.get("filesystem").and_then(|it| it.keyword(Code::ValueInvalid)),
                shared: table.boolean("shared").unwrap_or_default(),
                class: name("class"),
                iops: number("iops"),
                throughput: number("throughput"),
                zone: table.reference("zone", Kind::Zone),
                encryption_key: table.reference("encryptionKey", Kind::Secret),
                discovery_tag: name("discoveryTag"),
                size: size("size", "10")?,
            })
        }
        Kind::Image => Resource::Image(image::image(table)),
        Kind::Block => Resource::Block {
            node: table.reference("node", Kind::Node),
            network: network(table, "an IP network")?,
        },
        Kind::Plan => {
            let example = "[IF instance.last_heartbeat > 60 THEN 'restart']";
            Resource::Plan(table.require("statements", Code::KeyMissing, example)?.list(statement))
        }
        other => Resource::Other(other),
    })
}

/// The text is not shown, as it may be a private key.
fn public_key(field: Field) -> Option<String> {
    let parse = |text: &str| {
        let is_key = text.split(' ').any(|it| it.starts_with("AAAA"));
        (is_key && !text.trim().contains(char::is_control)).then(|| text.trim().to_owned())
    };
    field.secret(true).parse(
        Code::ValueInvalid,
        "one public SSH key",
        "paste the line of its `.pub` file",
        parse,
    )
}

fn statement(field: Field) -> Option<Statement> {
    let refuse = |it: StatementError| field.complain(Code::StatementInvalid, it.problem, it.help);
    field.written().parse().map_err(refuse).ok()
}

fn network<N: FromStr + Into<IpNet> + Copy>(table: &Table, what: &str) -> Option<N> {
    let field = table.require("network", Code::KeyMissing, "10.8.0.0/16")?;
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
