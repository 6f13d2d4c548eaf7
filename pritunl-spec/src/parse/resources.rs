//! Reads `resources.yaml`.

use std::collections::HashMap;

use super::code::Code;
use super::field::{Field, Table};
use super::report::{Filler, Report, Spans, too_large};
use super::resource_form::Declarable;
use super::text::{Text, normalize};
use super::tree::{Node, Value};
use super::{dns, firewall, image, network, secret, yaml};
use crate::{
    Account, Declaration, Diagnostic, DiskPool, Kind, MAX_RESOURCES_BYTES, Reference, Resource,
    Span, Statement, StatementError,
};

const MAX_DISKS: u32 = 1000;

/// What [`parse_resources`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceFile {
    /// The resources that could be read, in file order. Use them only if no diagnostic is an error.
    pub declarations: Vec<Declaration>,
    /// Every problem, in file order. None repeats a secret's value.
    pub diagnostics: Vec<Diagnostic>,
    pub(super) spans: Vec<Spans>,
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
    read_resources(text, None)
}

pub(super) fn read_resources(text: &str, filler: Filler) -> ResourceFile {
    let mut file = ResourceFile::default();
    let text = normalize(text);
    if text.len() > MAX_RESOURCES_BYTES {
        let help = "set large secrets and certificates outside the file";
        file.diagnostics.push(too_large("this resource file", MAX_RESOURCES_BYTES, help));
        return file;
    }
    let text = Text::new(text);
    let report = Report::filling(&text, filler);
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
        Resource::Subnet(it) => Some(&it.vpc),
        Resource::Vpc(it) => it.datacenter.as_ref(),
        _ => None,
    }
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
    let declarable @ Declarable(kind, _) = showable(kind).keyword(Code::ResourceKindInvalid)?;
    let document = untyped.0.secret(matches!(kind, Kind::Secret | Kind::Certificate));
    let resource = resource(kind, &document.form(&declarable.keys())?);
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
    // Optional keys are read before the first `?`, so that a missing key hides no other problem.
    Some(match kind {
        Kind::Organization => Resource::Organization,
        Kind::Datacenter => Resource::Datacenter,
        Kind::Zone => {
            Resource::Zone { datacenter: table.reference("datacenter", Kind::Datacenter) }
        }
        Kind::Shape => {
            let (processors, memory) = (size("processors", "2"), size("memory", "2048"));
            let flexible = table.boolean("flexible").unwrap_or_default();
            Resource::Shape { processors: processors?, memory: memory?, flexible }
        }
        Kind::Vpc => Resource::Vpc(network::vpc(table)?),
        Kind::Subnet => Resource::Subnet(network::subnet(table)?),
        Kind::Block => Resource::Block(network::block(table)?),
        Kind::Address => Resource::Address(network::reservation(table)?),
        Kind::Connection => Resource::Connection(network::connection(table)?),
        Kind::Domain => Resource::Domain(dns::zone(table)?),
        Kind::Firewall => Resource::Firewall {
            ingress: firewall::ingress(table),
            egress: firewall::egress(table),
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
                protected: table.boolean("protected"),
                size: size("size", "10")?,
            })
        }
        Kind::Image => Resource::Image(image::image(table)),
        Kind::Config => secret::config(table, table.texts("data"))?,
        Kind::Account => {
            let list = |key| table.list(key, |it| it.reference(&[Kind::Secret]));
            Resource::Account(Account {
                secrets: list("secrets"),
                pull_secrets: list("imagePullSecrets"),
            })
        }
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
