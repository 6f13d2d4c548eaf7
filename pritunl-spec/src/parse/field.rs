//! Reads typed values from a tree. A reader that returns `None` has reported why.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::At;
use super::code::Code;
use super::form::Key;
use super::grammar::{NAME_HELP, boolean, whole_number};
use super::report::Report;
use super::tree::{Node, Value};
use crate::keyword::Keyword;
use crate::suggest::{advice, nearest, one_of, quote};
use crate::{Kind, Reference, is_valid_name};

/// A value, with what is needed to complain about it.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) node: &'a Node,
    pub(super) report: &'a Report<'a>,
    /// A scalar's own place; for anything else, its key's.
    pub(super) at: At,
    /// The key that holds it, or that holds its list.
    key: &'static str,
    path: String,
    /// Whether messages must not repeat what is written.
    is_secret: bool,
}

impl<'a> Field<'a> {
    /// A whole document, which messages about it will point to at `at`.
    pub(super) fn document(node: &'a Node, path: &str, at: At, report: &'a Report<'a>) -> Self {
        report.mark(path, &at);
        Self { node, report, at, key: "", path: path.into(), is_secret: false }
    }

    pub(super) fn secret(self, is_secret: bool) -> Self {
        Self { is_secret, ..self }
    }

    fn child(&self, node: &'a Node, at: At, key: &'static str, step: &str) -> Self {
        let path = if self.path.is_empty() { step.into() } else { format!("{}.{step}", self.path) };
        self.report.mark(&path, &at);
        Self { node, at, key, path, ..*self }
    }

    pub(super) fn complain(&self, code: Code, message: impl Into<String>, help: impl Into<String>) {
        self.report.add(code, &self.at, message, help);
    }

    /// Reports that the value is not `expected`.
    pub(super) fn refuse<T>(
        &self,
        code: Code,
        expected: &str,
        help: impl Into<String>,
    ) -> Option<T> {
        let found = match &self.node.value {
            Value::Null => "nothing".into(),
            Value::Scalar { .. } if self.is_secret => "other text".into(),
            Value::Scalar { text, .. } => quote(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        let place = if self.key.is_empty() { String::new() } else { format!(" in `{}`", self.key) };
        self.complain(code, format!("expected {expected}{place}, found {found}"), help);
        None
    }

    /// A scalar without spaces around it, or nothing for anything else.
    pub(super) fn written(&self) -> &'a str {
        self.node.text().unwrap_or_default().trim()
    }

    /// A scalar that `parse` accepts.
    pub(super) fn parse<T>(
        &self,
        code: Code,
        expected: &str,
        help: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Option<T> {
        let text = Some(self.written()).filter(|text| !text.is_empty());
        text.and_then(parse).or_else(|| self.refuse(code, expected, help))
    }

    /// One line of any text.
    pub(super) fn label(&self) -> Option<String> {
        let one_line = |text: &str| (!text.contains(char::is_control)).then(|| text.into());
        self.parse(Code::ValueInvalid, "one line of text", "write a word, such as `web`", one_line)
    }

    pub(super) fn name(&self, code: Code) -> Option<String> {
        self.parse(code, "a name", NAME_HELP, |text| is_valid_name(text).then(|| text.into()))
    }

    pub(super) fn boolean(&self) -> Option<bool> {
        self.parse(Code::ValueInvalid, "a boolean", "write `true` or `false`", boolean)
    }

    pub(super) fn number(&self, code: Code, range: RangeInclusive<u32>) -> Option<u32> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        let help = match self.key {
            "memory" => "write it in MiB, with no unit, separator or leading zero, such as `2048`",
            "diskSize" | "size" => {
                "write it in GiB, with no unit, separator or leading zero, such as `20`"
            }
            _ => "write digits only, with no leading zero",
        };
        self.parse(code, &expected, help, |text| {
            whole_number(text).filter(|number| range.contains(number))
        })
    }

    pub(super) fn keyword<K: Keyword>(&self, code: Code) -> Option<K> {
        let text = self.written();
        K::from_word(text).or_else(|| {
            let expected =
                if K::WORDS.len() > 8 { "a known word".into() } else { one_of(K::words()) };
            self.refuse(code, &expected, advice(text, K::words()))
        })
    }

    /// A reference to one of `kinds`, with any tag and key.
    pub(super) fn full_reference(&self, kinds: &[Kind]) -> Option<Reference> {
        let text = self.written();
        let forms = |name: &str| {
            let forms: Vec<_> = kinds.iter().map(|kind| format!("+/{kind}/{name}")).collect();
            format!("write {}", one_of(forms.iter().map(String::as_str)))
        };
        match text.parse::<Reference>() {
            Ok(reference) if !kinds.contains(&reference.kind) => {
                let expected = format!(
                    "a reference of kind {}",
                    one_of(kinds.iter().map(|kind| kind.as_str()))
                );
                self.refuse(Code::ReferenceKindInvalid, &expected, forms("NAME"))
            }
            Ok(reference) if !is_valid_name(&reference.name) => {
                self.refuse(Code::ReferenceInvalid, "a resource's own name", NAME_HELP)
            }
            Ok(reference) => Some(reference),
            Err(error) if text.starts_with("+/") => {
                self.complain(Code::ReferenceInvalid, error.problem, error.help);
                None
            }
            Err(_) => {
                let name = if is_valid_name(text) { text } else { "NAME" };
                self.refuse(Code::ReferenceInvalid, "a reference", forms(name))
            }
        }
    }

    /// A reference to a whole resource. Only images and builds have tags.
    pub(super) fn reference(&self, kinds: &[Kind]) -> Option<Reference> {
        let written = self.full_reference(kinds)?;
        let tag = written.tag.clone().filter(|_| matches!(written.kind, Kind::Image | Kind::Build));
        let used = Reference { tag, key: None, ..written.clone() };
        if used != written {
            let message =
                format!("`{}` takes the whole {}, so the rest is ignored", self.key, used.kind);
            self.complain(Code::ReferencePartIgnored, message, format!("write `{used}`"));
        }
        Some(used)
    }

    /// The items of a list that `read` accepts.
    pub(super) fn list<T>(&self, mut read: impl FnMut(Field<'a>) -> Option<T>) -> Vec<T> {
        let Value::List(items) = &self.node.value else {
            let help = "put each item on a line of its own, after `- `";
            return self.refuse(Code::ValueInvalid, "a list", help).unwrap_or_default();
        };
        let field = |(index, item): (usize, &'a Node)| {
            self.child(item, item.at.clone(), self.key, &index.to_string())
        };
        items.iter().enumerate().map(field).filter_map(&mut read).collect()
    }

    /// Any text, of any number of lines.
    pub(super) fn text(&self) -> Option<String> {
        let text = self.node.text().filter(|it| !it.contains('\0')).map(String::from);
        text.or_else(|| self.refuse(Code::ValueInvalid, "text", "put it in quotes"))
    }

    /// The entries that `read` accepts, of a mapping with any keys.
    pub(super) fn entries<T>(&self, read: impl Fn(Field<'a>) -> Option<T>) -> BTreeMap<String, T> {
        let Value::Map(entries) = &self.node.value else {
            let help = "write `KEY: VALUE` lines, with a space after each colon";
            return self.refuse(Code::ValueInvalid, "a mapping", help).unwrap_or_default();
        };
        let entry = |(key, node): &'a (Node, Node)| {
            let field = Self { node, at: key.at.clone(), path: String::new(), ..*self };
            Some((key.text()?.to_owned(), read(field)?))
        };
        entries.iter().filter_map(entry).collect()
    }

    pub(super) fn is_empty_list(&self) -> bool {
        matches!(&self.node.value, Value::List(items) if items.is_empty())
    }

    pub(super) fn form(&self, keys: &[Key]) -> Option<Table<'a>> {
        self.table(&Vec::from_iter(keys.iter().map(|it| it.name)))
    }

    /// A mapping with these keys; any other gets a warning.
    pub(super) fn table(&self, keys: &[&str]) -> Option<Table<'a>> {
        let Value::Map(entries) = &self.node.value else {
            let help = format!(
                "write `{}: VALUE`, with a space after the colon",
                keys.first().unwrap_or(&"KEY")
            );
            return self.refuse(Code::ValueInvalid, "a mapping", help);
        };
        for (key, _) in entries {
            let name = key.text().unwrap_or_default();
            if !keys.contains(&name) {
                let message = if self.is_secret {
                    "unknown key".into()
                } else {
                    format!("unknown key {}", quote(name))
                };
                let help = match nearest(name, keys.iter().copied()) {
                    Some(known) => format!("did you mean `{known}`?"),
                    None if keys.is_empty() => "it is ignored; remove it".into(),
                    None => format!(
                        "it is ignored; check its indentation, or use {}",
                        one_of(keys.iter().copied())
                    ),
                };
                self.report.add(Code::KeyUnknown, &key.at, message, help);
            }
        }
        Some(Table(self.clone()))
    }
}

/// A mapping. A key with no value, or an empty one, counts as not written.
pub(super) struct Table<'a>(pub(super) Field<'a>);

impl<'a> Table<'a> {
    pub(super) fn get(&self, name: &'static str) -> Option<Field<'a>> {
        let (key, node) = self.0.node.entry(name)?;
        let at = match &node.value {
            Value::Null => return None,
            Value::Scalar { text, .. } if text.is_empty() => return None,
            Value::Scalar { .. } => &node.at,
            Value::List(_) | Value::Map(_) => &key.at,
        };
        Some(self.0.child(node, at.clone(), name, name))
    }

    /// `example` is a value to suggest.
    pub(super) fn require(
        &self,
        name: &'static str,
        code: Code,
        example: &str,
    ) -> Option<Field<'a>> {
        let field = self.get(name);
        if field.is_none() {
            let help = format!("write one such as `{name}: {example}`");
            match self.0.node.entry(name) {
                Some((key, _)) => {
                    self.0.report.add(code, &key.at, format!("`{name}` has no value"), help)
                }
                None => self.0.complain(code, format!("`{name}` is missing"), help),
            }
        }
        field
    }

    pub(super) fn boolean(&self, name: &'static str) -> Option<bool> {
        self.get(name)?.boolean()
    }

    pub(super) fn reference(&self, name: &'static str, kind: Kind) -> Option<Reference> {
        self.get(name)?.reference(&[kind])
    }

    pub(super) fn list<T>(
        &self,
        name: &'static str,
        read: impl FnMut(Field<'a>) -> Option<T>,
    ) -> Vec<T> {
        self.get(name).map(|field| field.list(read)).unwrap_or_default()
    }

    /// A mapping of any keys to text, which may be empty.
    pub(super) fn texts(&self, name: &'static str) -> BTreeMap<String, String> {
        let text = |it: Field| {
            matches!(it.node.value, Value::Null).then(String::new).or_else(|| it.text())
        };
        self.get(name).map(|field| field.entries(text)).unwrap_or_default()
    }

    /// The `name` of a document that makes no resource, and so can do without.
    pub(super) fn label(&self) -> String {
        self.require("name", Code::LabelMissing, "web")
            .and_then(|name| name.label())
            .unwrap_or_default()
    }

    /// Warns if `name` is written, though it means something only with the given `type`.
    pub(super) fn only_for_type(&self, name: &'static str, word: &str) {
        if let Some(field) = self.get(name) {
            let message = format!("`{name}` is ignored unless `type` is `{word}`");
            field.complain(
                Code::KeyIgnored,
                message,
                format!("remove it, or write `type: {word}`"),
            );
        }
    }
}
