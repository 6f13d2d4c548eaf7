//! Builds trees from YAML text. The only user of `serde_yaml`.
//!
//! That parser gives no positions, but it lends scalars as slices of its input when asked for
//! strings. So each document is read twice: once for its shape, then for the text of each scalar.

use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use super::code::Code;
use super::report::Report;
use super::text::locate;
use super::tree::{Node, Value};
use super::{At, MAX_DEPTH, yaml_guard};

/// How much aliases may add to a file, counting a byte of text or a value as 1.
const ALIAS_ALLOWANCE: usize = 256 * 1024;

/// The documents in a part of the file, without the empty ones. `None` is one that is malformed.
pub(super) fn documents(at: At, report: &Report) -> Vec<Option<Node>> {
    let yaml = &report.text.as_str()[at];
    let budget =
        Budget { left: Cell::new(2 * yaml.len() + ALIAS_ALLOWANCE), fault: Cell::new(None) };
    let mut documents = Vec::new();
    for source in split(yaml) {
        match document(source, &budget, report) {
            Some(Node { value: Value::Null, .. }) => {}
            document => documents.push(document),
        }
        if budget.left.get() == 0 {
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
    if !yaml_guard::admits(source, report) {
        return None;
    }
    let parser = || serde_yaml::Deserializer::from_str(source);
    let base = report.locate(source).start;
    let tree = Shape { budget, depth: 0 }.deserialize(parser()).and_then(|mut node| {
        if !matches!(node.value, Value::Null) {
            Fill { node: &mut node, cursor: &mut Cursor { source, base, offset: 0 } }
                .deserialize(parser())?;
        }
        Ok(node)
    });
    let mut node =
        tree.inspect_err(|error| explain(source, error, budget.fault.take(), report)).ok()?;
    node.settle(report);
    Some(node)
}

/// Reports a failure without repeating any of the text, which may be secret.
fn explain(source: &str, error: &serde_yaml::Error, fault: Option<Fault>, report: &Report) {
    const QUOTE_IT: &str =
        "put a value that starts with `!`, `*`, `&`, `@` or `%`, or holds `: `, in quotes";
    let place = |error: &serde_yaml::Error| {
        let offset = error.location().map_or(0, |location| location.index());
        let start = report.locate(source).start + offset.min(source.trim_end().len());
        start..start + 1
    };
    let syntax_error = || IgnoredAny::deserialize(serde_yaml::Deserializer::from_str(source)).err();
    match fault {
        Some(Fault::Depth) => yaml_guard::too_deep(&place(error), report),
        Some(Fault::Size) => {
            let message = "aliases repeat more than the limit of 256 KiB";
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
            Some(error) => {
                let (at, words) = (place(&error), error.to_string());
                let problem = words.split(" at line ").next().unwrap_or_default();
                let line = report.text.line(report.line_of(&at) as usize - 1);
                let help = match line {
                    _ if line.contains('\t') => "indent with spaces, not tabs".into(),
                    _ if line.contains('\u{a0}') => {
                        "replace the no-break spaces on this line with spaces".into()
                    }
                    _ => {
                        format!("check the indentation, brackets and quotes up to here; {QUOTE_IT}")
                    }
                };
                report.add(Code::YamlInvalid, &at, format!("invalid YAML: {problem}"), help);
            }
            None => report.add(
                Code::YamlInvalid,
                &place(error),
                "cannot read this value",
                "remove its tag or aliases",
            ),
        },
    }
}

#[derive(Clone, Copy)]
enum Fault {
    Depth,
    Size,
    Tag,
}

struct Budget {
    left: Cell<usize>,
    /// Why the first reading gave up, since serde's errors carry only text.
    fault: Cell<Option<Fault>>,
}

impl Budget {
    fn fail<T, E: de::Error>(&self, fault: Fault) -> Result<T, E> {
        self.fault.set(Some(fault));
        Err(E::custom("refused"))
    }

    fn spend<E: de::Error>(&self, amount: usize) -> Result<(), E> {
        self.left.set(self.left.get().saturating_sub(amount));
        if self.left.get() == 0 { self.fail(Fault::Size) } else { Ok(()) }
    }
}

/// The first reading: a tree with no text or positions.
#[derive(Clone, Copy)]
struct Shape<'a> {
    budget: &'a Budget,
    depth: usize,
}

impl Shape<'_> {
    fn node<E: de::Error>(self, value: Value) -> Result<Node, E> {
        self.budget.spend(1).map(|()| Node { at: 0..0, value })
    }

    fn scalar<E: de::Error>(self, is_string: bool) -> Result<Node, E> {
        self.node(Value::Scalar { text: String::new(), is_string })
    }

    fn inside<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            self.budget.fail(Fault::Depth)
        } else {
            Ok(Self { depth: self.depth + 1, ..self })
        }
    }
}

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_typed_scalars {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<Node, E> {
            self.scalar(false)
        }
    )+};
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    visit_typed_scalars!(
        visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.budget.spend(text.len()).and_then(|()| self.scalar(true))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Node, A::Error> {
        self.budget.fail(Fault::Tag)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let inside = self.inside()?;
        let items = std::iter::from_fn(|| access.next_element_seed(inside).transpose());
        self.node(Value::List(items.collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let inside = self.inside()?;
        let entries = std::iter::from_fn(|| access.next_entry_seed(inside, inside).transpose());
        self.node(Value::Map(entries.collect::<Result<_, _>>()?))
    }
}

/// How far into a document the second reading has come.
struct Cursor<'a> {
    source: &'a str,
    /// Where the document starts in the file.
    base: usize,
    offset: usize,
}

impl Cursor<'_> {
    /// Where a scalar is written. Through an alias, that is at its anchor.
    fn place(&mut self, text: &str) -> At {
        let at = match locate(self.source, text) {
            Some(at) => self.with_quotes(at),
            None => self.next_token(),
        };
        self.offset = self.offset.max(at.end);
        self.base + at.start..self.base + at.end
    }

    fn with_quotes(&self, at: At) -> At {
        let bytes = self.source.as_bytes();
        match (bytes.get(at.start.wrapping_sub(1)), bytes.get(at.end)) {
            (Some(b'"'), Some(b'"')) | (Some(b'\''), Some(b'\'')) => at.start - 1..at.end + 1,
            _ => at,
        }
    }

    /// A scalar with escapes or several lines is not lent, but it is the next thing written.
    fn next_token(&self) -> At {
        let mut rest = &self.source[self.offset..];
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\n', ':', ',', '-', '[', ']', '{', '}']);
            let Some(comment) = rest.strip_prefix('#') else { break };
            rest = comment.trim_start_matches(|c| c != '\n');
        }
        let start = self.source.len() - rest.len();
        let mut bytes = rest.bytes().enumerate().peekable();
        let Some((_, quote @ (b'"' | b'\''))) = bytes.next() else {
            return start..start + rest.find('\n').unwrap_or(rest.len());
        };
        while let Some((index, byte)) = bytes.next() {
            let is_doubled = byte == b'\'' && bytes.peek().is_some_and(|(_, next)| *next == b'\'');
            if (quote == b'"' && byte == b'\\') || (quote == b'\'' && is_doubled) {
                bytes.next();
            } else if byte == quote {
                return start..start + index + 1;
            }
        }
        start..self.source.len()
    }
}

/// The second reading: gives a node its text and position.
struct Fill<'a, 'source> {
    node: &'a mut Node,
    cursor: &'a mut Cursor<'source>,
}

impl<'de> DeserializeSeed<'de> for Fill<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let here = self.cursor.base + self.cursor.offset;
        self.node.at = here..here;
        match self.node.value {
            Value::Null | Value::Scalar { .. } => deserializer.deserialize_str(self),
            Value::List(_) | Value::Map(_) => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Fill<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what the first reading found")
    }

    fn visit_str<E: de::Error>(self, written: &str) -> Result<(), E> {
        self.node.at = self.cursor.place(written);
        if let Value::Scalar { text, .. } = &mut self.node.value {
            written.clone_into(text);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let Value::List(items) = &mut self.node.value {
            for node in items.iter_mut() {
                access.next_element_seed(Fill { node, cursor: self.cursor })?;
            }
            self.node.at = items.first().map_or(&self.node.at, |first| &first.at).clone();
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let Value::Map(entries) = &mut self.node.value {
            for (key, value) in entries.iter_mut() {
                access.next_key_seed(Fill { node: key, cursor: self.cursor })?;
                access.next_value_seed(Fill { node: value, cursor: self.cursor })?;
            }
            self.node.at = entries.first().map_or(&self.node.at, |(first, _)| &first.at).clone();
        }
        Ok(())
    }
}
