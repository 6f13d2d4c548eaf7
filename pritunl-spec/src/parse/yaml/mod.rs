//! Builds trees from YAML text. The only user of `serde_yaml`.
//!
//! That parser gives no positions, but it lends scalars as slices of its input when asked for
//! strings. So each document is read twice: once for its shape, then for the text of each scalar.

mod fill;
mod guard;
mod shape;

use serde::Deserialize;
use serde::de::{DeserializeSeed, IgnoredAny};

use self::fill::{Cursor, Fill};
use self::shape::{Budget, Fault, Shape};
use super::At;
use super::code::Code;
use super::report::Report;
use super::tree::{Node, Value};

/// How far aliases may take a file past twice its size, counting a value or a byte of text as 1.
const ALIAS_ALLOWANCE: usize = 256 * 1024;

const QUOTE_IT: &str =
    "put a value that starts with `!`, `*`, `&`, `@` or `%`, or holds `: `, in quotes";

/// The documents in a part of the file, without the empty ones. `None` is one that is malformed.
pub(super) fn documents(at: At, report: &Report) -> Vec<Option<Node>> {
    let yaml = &report.text.as_str()[at];
    let budget = Budget::new(2 * yaml.len() + ALIAS_ALLOWANCE);
    let mut documents = Vec::new();
    for source in split(yaml) {
        match document(source, &budget, report) {
            Some(Node { value: Value::Null, .. }) => {}
            document => documents.push(document),
        }
        if budget.is_spent() {
            break;
        }
    }
    documents
}

/// Cuts at each `---`, so that one malformed document does not hide the problems of the next.
fn split(yaml: &str) -> impl Iterator<Item = &str> {
    let is_marker = |at: &usize| yaml.as_bytes().get(at + 3).is_none_or(u8::is_ascii_whitespace);
    let markers = yaml.match_indices("\n---").map(|(at, _)| at + 1).filter(is_marker);
    let starts = [0].into_iter().chain(markers.clone());
    let is_empty = |line: &str| {
        matches!(line.trim(), "" | "---") || line.starts_with('#') || line.starts_with("%YAML")
    };
    starts
        .zip(markers.chain([yaml.len()]))
        .map(|(start, end)| &yaml[start..end])
        .filter(move |source| !source.lines().all(is_empty))
}

fn document(source: &str, budget: &Budget, report: &Report) -> Option<Node> {
    if !guard::admits(source, report) {
        return None;
    }
    let parser = || serde_yaml::Deserializer::from_str(source);
    let base = report.locate(source).start;
    let tree = Shape::new(source, budget).deserialize(parser()).and_then(|mut node| {
        if !matches!(node.value, Value::Null) {
            Fill { node: &mut node, cursor: &mut Cursor::new(source, base) }
                .deserialize(parser())?;
        }
        Ok(node)
    });
    let mut node =
        tree.inspect_err(|error| explain(source, error, budget.take_fault(), report)).ok()?;
    node.settle(report);
    report.filler.inspect(|fill| fill(&mut node, report));
    Some(node)
}

/// Reports a failure without repeating any of the text, which may be secret.
fn explain(source: &str, error: &serde_yaml::Error, fault: Option<Fault>, report: &Report) {
    let place = |error: &serde_yaml::Error| {
        let offset = error.location().map_or(0, |location| location.index());
        let start = report.locate(source).start + offset.min(source.trim_end().len());
        start..start + 1
    };
    let syntax_error = || IgnoredAny::deserialize(serde_yaml::Deserializer::from_str(source)).err();
    let parser_gave_up =
        || error.to_string().starts_with("repetition limit").then_some(Fault::Size);
    match fault.or_else(parser_gave_up) {
        Some(Fault::Depth) => guard::too_deep(&place(error), report),
        Some(Fault::Size) => {
            let message = "aliases repeat more of this YAML than the limit allows";
            report.add(
                Code::YamlAliasesTooLarge,
                &place(error),
                message,
                "use fewer aliases, or smaller anchors",
            );
        }
        Some(Fault::Tag) => {
            report.add(Code::YamlInvalid, &place(error), "YAML tags are not supported", QUOTE_IT)
        }
        // The scanner's own messages are fixed phrases, unlike those of serde.
        None => match syntax_error() {
            Some(error) => explain_syntax(source, &error.to_string(), &place(&error), report),
            None => report.add(
                Code::YamlInvalid,
                &place(error),
                "cannot read this value",
                "remove its tag",
            ),
        },
    }
}

/// `words` is `PROBLEM at line L column C[, while ACT at line L column C]`, counted in `source`.
fn explain_syntax(source: &str, words: &str, at: &At, report: &Report) {
    let (problem, context) = words.split_once(", while ").unwrap_or((words, ""));
    let mut message =
        format!("invalid YAML: {}", problem.split(" at line ").next().unwrap_or(problem));
    if let Some((act, place)) = context.split_once(" at line ")
        && let Some(Ok(line)) = place.split(' ').next().map(str::parse::<u32>)
    {
        let line = report.line_of(&report.locate(source)) - 1 + line;
        message = format!("{message}, while {act} from line {line}");
    }
    let help = match report.text.line(report.line_of(at) as usize - 1) {
        line if line.contains('\t') => "indent with spaces, not tabs".into(),
        line if line.starts_with("```") => "remove the Markdown fence from the YAML".into(),
        _ if source.contains('\u{a0}') => {
            "replace the no-break spaces near here with spaces".into()
        }
        _ => format!("check the indentation, brackets and quotes up to here; {QUOTE_IT}"),
    };
    report.add(Code::YamlInvalid, at, message, help);
}
