//! Reads a unit file.

use std::collections::HashMap;

use super::blocks::{self, Contents};
use super::code::Code;
use super::commit::commit_id;
use super::field::{Field, Table};
use super::form::Forms;
use super::outline::{TooDeep, outline};
use super::report::{Filler, Report, Spans, too_large};
use super::text::{Text, normalize};
use super::tree::{Node, Value};
use super::unit_signs::{Claim, claim, claim_of_refused};
use super::{MAX_DEPTH, domain, files, firewall, journal, machine, machine_form, yaml};
use crate::keyword::Keyword;
use crate::suggest::nearest;
use crate::{
    Block, CommitId, Diagnostic, Domain, Duty, Firewall, Journal, MAX_UNIT_BYTES, Machine, Phase,
    Shipment, Span, UnitKind, UnitSpec,
};

/// What [`parse_unit`] found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnitFile {
    /// The unit. It is `None` if a diagnostic is [fatal](Diagnostic::is_fatal), and may be while an
    /// appliance's variables are not filled in.
    pub spec: Option<UnitSpec>,
    /// The id of this version of the file.
    pub commit: CommitId,
    /// The blocks that could be read, even when there are errors.
    pub blocks: Vec<Block>,
    /// Every problem, in file order.
    pub diagnostics: Vec<Diagnostic>,
    /// What to keep of it, if it is one document of a file.
    pub excerpt: Option<String>,
    spans: Spans,
    /// What it ships, even when there are errors.
    pub(super) shipments: Vec<Shipment>,
    /// The unit's name as written, even when there are errors.
    pub(super) name: Option<String>,
    pub(super) claim: Claim,
}

impl UnitFile {
    /// Where a value is written, or else its nearest written ancestor.
    ///
    /// A path is `machine`, `firewall`, `domain` or `journal`, then YAML keys and list indexes:
    /// `machine.nodePorts.1.externalPort`. A document is found at its `kind`, a list at its key.
    pub fn span(&self, path: &str) -> Span {
        self.spans.find(path)
    }

    /// Keeps the diagnostics in file order.
    pub(super) fn add(&mut self, diagnostic: Diagnostic) {
        let index = self.diagnostics.partition_point(|it| it.span() <= diagnostic.span());
        self.diagnostics.insert(index, diagnostic);
    }

    pub(super) fn of_manifest(spec: UnitSpec, excerpt: String, spans: Spans) -> Self {
        Self {
            commit: commit_id(&excerpt, None),
            blocks: spec.blocks.clone(),
            diagnostics: Vec::new(),
            excerpt: Some(excerpt),
            spans,
            shipments: Vec::new(),
            name: Some(spec.machine.name.clone()),
            claim: Claim::Strong,
            spec: Some(spec),
        }
    }

    fn refused(text: &str, diagnostic: Diagnostic) -> Self {
        Self {
            spec: None,
            commit: commit_id(text, None),
            blocks: Vec::new(),
            diagnostics: vec![diagnostic],
            excerpt: None,
            shipments: Vec::new(),
            spans: Spans::default(),
            name: None,
            claim: claim_of_refused(&text[..text.floor_char_boundary(MAX_UNIT_BYTES)]),
        }
    }
}

/// Reads the Markdown of one unit, and reports every problem in it.
///
/// ```
/// let file = pritunl_spec::parse_unit("```yaml\nname: web\nkind: instanse\n```\n");
///
/// let problem = file.diagnostics.iter().find(|found| found.code == "unit_kind_invalid").unwrap();
/// assert_eq!((problem.line, problem.column), (3, 7));
/// assert_eq!(problem.help.as_deref(), Some("did you mean `instance`?"));
/// assert!(file.spec.is_none());
/// ```
pub fn parse_unit(text: &str) -> UnitFile {
    read_unit(text, None)
}

pub(super) fn read_unit(text: &str, filler: Filler) -> UnitFile {
    // Measured after normalising, so that line endings cannot decide whether a file is valid.
    let text = normalize(text);
    if text.len() > MAX_UNIT_BYTES {
        let help = "move data and long scripts into an image";
        return UnitFile::refused(&text, too_large("this unit file", MAX_UNIT_BYTES, help));
    }
    let text = Text::new(text);
    let regions = match outline(&text) {
        Ok(regions) => regions,
        Err(TooDeep(line)) => {
            let message = format!("lists and quotes nest deeper than the limit of {MAX_DEPTH}");
            let diagnostic = Code::NestingTooDeep
                .diagnostic(message, "flatten them, or put the text in a fence");
            return UnitFile::refused(text.as_str(), diagnostic.at(text.span(&text.line_at(line))));
        }
    };

    let report = Report::filling(&text, filler);
    let contents = blocks::read(&regions, &report);
    let trees =
        contents.unit_block.as_ref().map(|block| yaml::documents(block.yaml.clone(), &report));
    let mut documents = Documents::default();
    for tree in trees.iter().flatten() {
        documents.read(tree.as_ref(), &report);
    }
    documents.require_machine(&contents, &report);
    documents.refuse_idle_parts(&contents, &report);

    let Documents { machine, firewall, domain, journal, seen, has_malformed, .. } = documents;
    let machine_tree = seen.get("machine").copied();
    let name =
        machine_tree.and_then(|tree| tree.entry("name")?.1.text()).map(|name| name.trim().into());
    let shipments = machine_tree.map_or(Vec::new(), |tree| {
        files::read(&Table(Field::document(tree, "", 0..0, &Report::new(&text))))
    });
    let (filled, spans, diagnostics) = (report.filled.take(), report.take_spans(), report.finish());
    let spec =
        machine.filter(|_| !diagnostics.iter().any(Diagnostic::is_fatal)).map(|(machine, duty)| {
            UnitSpec {
                machine,
                duty,
                firewall,
                domain,
                journal,
                blocks: contents.blocks.clone(),
                files: Vec::new(),
            }
        });
    let claim = match claim(&text, &regions) {
        _ if spec.is_some() => Claim::Strong,
        Claim::None if has_malformed => Claim::Weak,
        claim => claim,
    };
    let commit = commit_id(text.as_str(), machine_tree);
    let commit = if filled.is_empty() { commit } else { commit.with(&filled) };
    let blocks = contents.blocks;
    UnitFile { spec, commit, blocks, diagnostics, excerpt: None, spans, shipments, name, claim }
}

#[derive(Clone, Copy)]
enum DocumentKind {
    Machine(UnitKind),
    Firewall,
    Domain,
    Journal,
}

impl Keyword for DocumentKind {
    const WORDS: &'static [(&'static str, Self)] = &[
        ("instance", Self::Machine(UnitKind::Instance)),
        ("image", Self::Machine(UnitKind::Image)),
        ("job", Self::Machine(UnitKind::Job)),
        ("reactor", Self::Machine(UnitKind::Reactor)),
        ("inhibitor", Self::Machine(UnitKind::Inhibitor)),
        ("firewall", Self::Firewall),
        ("domain", Self::Domain),
        ("journal", Self::Journal),
    ];
}

impl DocumentKind {
    /// The first step of the paths of its values.
    fn path(self) -> &'static str {
        match self {
            Self::Machine(_) => "machine",
            Self::Firewall => "firewall",
            Self::Domain => "domain",
            Self::Journal => "journal",
        }
    }

    /// The kind of a document. After reporting a wrong one it guesses, so the rest is checked too.
    fn of(tree: &Node, report: &Report) -> Option<Self> {
        let document = Field::document(tree, "", tree.at.clone(), report);
        if !matches!(tree.value, Value::Map(_)) {
            let help = "write `KEY: VALUE` lines, with a space after each colon";
            return document.refuse(Code::UnitKindInvalid, "a mapping with a `kind`", help);
        }
        match Table(document).require("kind", Code::UnitKindInvalid, "instance") {
            Some(field) => field
                .keyword(Code::UnitKindInvalid)
                .or_else(|| Self::from_word(nearest(field.written(), Self::words())?)),
            None => tree.entry("zone").map(|_| Self::Machine(UnitKind::Instance)),
        }
    }
}

pub(super) fn forms() -> Forms {
    let keys = |kind| match kind {
        DocumentKind::Machine(kind) => machine_form::allowed(kind),
        DocumentKind::Firewall => firewall::FORM.to_vec(),
        DocumentKind::Domain => domain::FORM.to_vec(),
        DocumentKind::Journal => journal::FORM.to_vec(),
    };
    DocumentKind::WORDS.iter().map(|(word, kind)| (*word, keys(*kind))).collect()
}

/// The documents of the unit block.
#[derive(Default)]
struct Documents<'a> {
    machine: Option<(Machine, Option<Duty>)>,
    firewall: Option<Firewall>,
    domain: Option<Domain>,
    journal: Option<Journal>,
    /// The first tree with each path.
    seen: HashMap<&'static str, &'a Node>,
    has_malformed: bool,
    has_unknown_kind: bool,
}

impl<'a> Documents<'a> {
    fn read(&mut self, tree: Option<&'a Node>, report: &Report) {
        let Some(tree) = tree else {
            self.has_malformed = true;
            return;
        };
        let Some(kind) = DocumentKind::of(tree, report) else {
            self.has_unknown_kind = true;
            return;
        };
        let at = tree.entry("kind").map_or(&tree.at, |(_, kind)| &kind.at);
        let first = *self.seen.entry(kind.path()).or_insert(tree);
        let mut path = kind.path();
        if !std::ptr::eq(first, tree) {
            let message = format!(
                "a unit has one {path} document, and that is on line {}",
                report.line_of(&first.at)
            );
            report.add(
                Code::UnitDocumentDuplicate,
                at,
                message,
                "merge the two, or move this one to another unit",
            );
            path = "duplicate";
        }
        let document = Field::document(tree, path, at.clone(), report);
        match kind {
            DocumentKind::Machine(kind) => self.machine = machine::read(&document, kind),
            DocumentKind::Firewall => self.firewall = firewall::read(&document),
            DocumentKind::Domain => self.domain = domain::read(&document),
            DocumentKind::Journal => self.journal = journal::read(&document),
        }
    }

    /// Objects to what could never take effect in a unit of this kind.
    fn refuse_idle_parts(&self, contents: &Contents, report: &Report) {
        let Some((Machine { kind, .. }, duty)) = &self.machine else { return };
        let tests = contents.blocks.iter().filter(|it| it.phase == Phase::Test);
        for block in tests.filter(|_| !matches!(kind, UnitKind::Instance | UnitKind::Inhibitor)) {
            let (at, help) =
                (report.text.line_at(block.line as usize - 1), "move it to an instance");
            report.add(Code::FenceIgnored, &at, "only an instance runs `test` blocks", help);
        }
        let Some(duty) = duty else { return };
        let is_inhibitor = matches!(duty, Duty::Inhibitor(_));
        for (path, tree) in &self.seen {
            if *path == "domain" || (is_inhibitor && *path != "machine") {
                let message = format!("a unit of kind `{kind}` cannot have a {path} document");
                report.add(Code::UnitKindInvalid, &tree.at, message, "remove it");
            }
        }
        for block in contents.blocks.iter().filter(|_| is_inhibitor) {
            let (at, help) =
                (report.text.line_at(block.line as usize - 1), "use `text` to show it");
            report.add(Code::FenceIgnored, &at, "an inhibitor runs no blocks", help);
        }
    }

    /// Says why there is no machine, unless an earlier problem already explains it.
    fn require_machine(&self, contents: &Contents, report: &Report) {
        const START: &str = "start with a `yaml` block that has `name` and `kind: instance`";
        if self.seen.contains_key("machine") || self.has_malformed || self.has_unknown_kind {
            return;
        }
        match &contents.unit_block {
            None if contents.is_cut_short => {}
            None => {
                let (at, help) = contents.near_miss.clone().unwrap_or((0..0, START));
                report.add(
                    Code::UnitResourcesBlockMissing,
                    &at,
                    "this file has no unit block",
                    help,
                );
            }
            Some(block) if self.seen.is_empty() => {
                report.add(
                    Code::UnitResourcesBlockMissing,
                    &block.fence,
                    "the unit block is empty",
                    START,
                );
            }
            Some(block) => {
                let help = "add a document with `kind: instance` or `kind: image`, and a line of `---` after it";
                report.add(
                    Code::UnitMachineMissing,
                    &block.fence,
                    "the unit block describes no machine",
                    help,
                );
            }
        }
    }
}
