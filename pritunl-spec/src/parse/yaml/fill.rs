//! The second reading of a document, which finds the text and position of each scalar.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::parse::At;
use crate::parse::text::locate;
use crate::parse::tree::{Node, Value};

/// How far into a document the second reading has come.
pub(super) struct Cursor<'a> {
    source: &'a str,
    /// Where the document starts in the file.
    base: usize,
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(source: &'a str, base: usize) -> Self {
        Self { source, base, offset: 0 }
    }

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

/// Gives a node its text and position.
pub(super) struct Fill<'a, 'source> {
    pub(super) node: &'a mut Node,
    pub(super) cursor: &'a mut Cursor<'source>,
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
