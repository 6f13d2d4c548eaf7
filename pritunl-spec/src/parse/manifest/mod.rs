//! Reads Kubirds' manifests, and the Kubernetes documents that they use.

mod resources;
mod units;

use std::collections::{BTreeMap, HashMap};

use super::code::Code;
use super::field::{Field, Table};
use super::report::{Filler, Report, too_large};
use super::text::{Text, normalize};
use super::tree::{Node, Value};
use super::{ResourceFile, UnitFile, yaml};
use crate::suggest::{advice, quote};
use crate::{Declaration, Diagnostic, Kind, MAX_RESOURCES_BYTES, SourceFile, UnitKind};

const KUBIRDS: &str = "kubirds.com/v1";
const UNIT_KINDS: [(&str, UnitKind); 3] =
    [("Unit", UnitKind::Job), ("Reactor", UnitKind::Reactor), ("Inhibitor", UnitKind::Inhibitor)];
const RESOURCE_KINDS: [(&str, Kind); 4] = [
    ("ConfigMap", Kind::Config),
    ("Secret", Kind::Secret),
    ("ServiceAccount", Kind::Account),
    ("PersistentVolumeClaim", Kind::Disk),
];
/// With those that a cluster adds to what it exports.
#[rustfmt::skip]
const METADATA_KEYS: &[&str] = &[
    "name", "namespace", "labels", "annotations", "creationTimestamp", "finalizers", "generation",
    "managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid",
];

/// A file of `kubirds.com/v1` manifests, as [`parse_pod`](super::parse_pod) found it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManifestFile {
    /// What it gives each pod. Use them only if no diagnostic is [fatal](Diagnostic::is_fatal).
    pub namespaces: BTreeMap<String, Namespace>,
    /// Every problem, in file order. None repeats a secret's value.
    pub diagnostics: Vec<Diagnostic>,
}

/// The documents of one namespace. Their diagnostics are the file's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Namespace {
    /// Its units, reactors and inhibitors.
    pub units: Vec<UnitFile>,
    /// Its configs, secrets, service accounts and disks.
    pub resources: ResourceFile,
}

impl SourceFile {
    /// Whether this YAML file holds documents in Kubernetes' form.
    pub fn is_manifest(&self) -> bool {
        let lines = || self.text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        let is_content = |it: &&str| it.contains(':') && !it.trim_start().starts_with('#');
        let indent = |line: &str| line.len() - line.trim_start().len();
        let outermost = lines().filter(is_content).map(indent).min();
        lines().filter(|it| Some(indent(it)) == outermost).any(|line| {
            let key = line.trim_start_matches([' ', '{', '"', '\'']).get(..10);
            key.is_some_and(|it| it.eq_ignore_ascii_case("apiVersion"))
        })
    }
}

/// Where each namespace's names were first used, over all of a folder's files.
pub(super) type Taken = HashMap<(String, Kind, String), String>;

pub(super) fn read(file: &SourceFile, taken: &mut Taken, filler: Filler) -> ManifestFile {
    let text = normalize(&file.text);
    if text.len() > MAX_RESOURCES_BYTES {
        let refusal = too_large("this manifest", MAX_RESOURCES_BYTES, "split it");
        return ManifestFile { diagnostics: vec![refusal], ..ManifestFile::default() };
    }
    let text = Text::new(text);
    let report = Report::filling(&text, filler);
    let mut reader =
        Reader { report: &report, path: &file.path, taken, namespaces: BTreeMap::new() };
    for tree in yaml::documents(0..text.as_str().len(), &report).iter().flatten() {
        match tree.entry("items").filter(|_| word(tree, "kind").ends_with("List")) {
            Some((_, Node { value: Value::List(items), .. })) => {
                items.iter().for_each(|item| _ = reader.document(item));
            }
            _ => drop(reader.document(tree)),
        }
    }
    ManifestFile { namespaces: reader.namespaces, diagnostics: report.finish() }
}

fn word<'a>(tree: &'a Node, key: &str) -> &'a str {
    tree.entry(key).and_then(|it| it.1.text()).unwrap_or_default().trim()
}

fn named<T: Copy>(kinds: &[(&str, T)], word: &str) -> Option<T> {
    kinds.iter().find(|it| it.0.eq_ignore_ascii_case(word)).map(|it| it.1)
}

struct Reader<'a, 'r> {
    report: &'a Report<'r>,
    path: &'a str,
    taken: &'a mut Taken,
    namespaces: BTreeMap<String, Namespace>,
}

impl Reader<'_, '_> {
    fn document(&mut self, tree: &Node) -> Option<()> {
        self.report.take_spans();
        // Until its kind is known, a document may be a secret or a stray piece of one.
        let document = Table(Field::document(tree, "", tree.at.clone(), self.report).secret(true));
        let version = document.require("apiVersion", Code::ManifestInvalid, KUBIRDS);
        let (kind, version) = (document.require("kind", Code::ManifestInvalid, "Unit")?, version?);
        let (word, api) = (kind.written(), version.written().to_ascii_lowercase());
        let (unit, resource) = (named(&UNIT_KINDS, word), named(&RESOURCE_KINDS, word));
        match (unit, resource) {
            (Some(_), _) if api == KUBIRDS => {}
            (Some(_), _) => {
                let help = format!("write `apiVersion: {KUBIRDS}`");
                version.complain(Code::ManifestInvalid, "this version is not known", help);
            }
            (None, Some(_)) => {}
            _ if word.eq_ignore_ascii_case("Namespace") => return None,
            _ if api.starts_with("kubirds") => {
                let help = advice(word, UNIT_KINDS.iter().map(|it| it.0));
                kind.complain(Code::ManifestInvalid, "Kubirds has no such kind", help);
                return None;
            }
            _ => {
                let help = advice(word, RESOURCE_KINDS.iter().map(|it| it.0));
                kind.complain(Code::ManifestIgnored, "a document of this kind is ignored", help);
                return None;
            }
        }
        let metadata = document.require("metadata", Code::KeyMissing, "{name: check}")?;
        let metadata = metadata.secret(resource == Some(Kind::Secret)).table(METADATA_KEYS)?;
        let named_at = metadata.require("name", Code::KeyMissing, "check")?;
        let namespace = metadata.get("namespace").map(|it| it.name(Code::ValueInvalid));
        let name = named_at.name(Code::ValueInvalid)?;
        let namespace = namespace.unwrap_or(Some("default".to_owned()))?;
        self.claim((namespace.clone(), resource.unwrap_or(Kind::Unit), name.clone()), &named_at);
        let document = document.0.secret(resource == Some(Kind::Secret));
        let into = self.namespaces.entry(namespace).or_default();
        if let Some(kind) = resource {
            let resource = resources::read(&document, kind)?;
            into.resources.declarations.push(Declaration::new(name, resource));
            into.resources.spans.push(self.report.take_spans());
        } else {
            let spec = units::read(&document, &metadata, unit?, name)?;
            self.report.mark("machine.name", &named_at.at);
            let excerpt = format!("{:#}\n", tree.to_json());
            into.units.push(UnitFile::of_manifest(spec, excerpt, self.report.take_spans()));
        }
        Some(())
    }

    fn claim(&mut self, identity: (String, Kind, String), name: &Field) {
        let (code, help) = match identity.1 {
            Kind::Unit => (Code::UnitDuplicateName, "units, reactors and inhibitors share names"),
            _ => (Code::ResourceDuplicate, "rename or remove one"),
        };
        let file = self.path.rsplit(['/', '\\']).next().unwrap_or_default();
        let here = format!("line {} of {}", self.report.line_of(&name.at), quote(file));
        if let Some(first) = self.taken.insert(identity, here) {
            name.complain(code, format!("this name is already used on {first}"), help);
        }
    }
}
