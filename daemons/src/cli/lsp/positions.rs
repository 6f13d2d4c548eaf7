//! Spans count characters from 1, without a byte order mark. Editors count UTF-16 units from 0.

use pritunl_spec::Span;
use serde_json::{Value, json};

const MARK: char = '\u{feff}';

#[derive(Clone, Copy, serde::Deserialize)]
pub(super) struct Position {
    line: u32,
    character: usize,
}

pub(super) struct Lines<'a>(Vec<&'a str>);

impl<'a> Lines<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        Self(
            text.split('\n')
                .flat_map(|it| it.strip_suffix('\r').unwrap_or(it).split('\r'))
                .collect(),
        )
    }

    /// The units that come before its first character, and the rest of it.
    fn line(&self, index: u32) -> (usize, &'a str) {
        let whole = self.0.get(index as usize).copied().unwrap_or_default();
        let rest = if index == 0 { whole.trim_start_matches(MARK) } else { whole };
        ((whole.len() - rest.len()) / MARK.len_utf8(), rest)
    }

    pub(super) fn range(&self, span: Span) -> Value {
        let (line, first) = (span.line.saturating_sub(1), span.column.saturating_sub(1) as usize);
        let (marks, text) = self.line(line);
        let at = |count| json!({"line": line, "character": marks + text.chars().take(count).map(char::len_utf16).sum::<usize>()});
        json!({"start": at(first), "end": at(first + span.length as usize)})
    }

    /// Its line and column.
    pub(super) fn place(&self, Position { line, character }: Position) -> (u32, u32) {
        let (mut units, text) = self.line(line);
        let before = text.chars().take_while(|it| {
            units += it.len_utf16();
            units <= character
        });
        (line.saturating_add(1), (before.count() + 1).try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn is_blank_after(&self, span: Span) -> bool {
        let mut rest =
            self.line(span.line - 1).1.chars().skip((span.column - 1 + span.length) as usize);
        rest.all(char::is_whitespace)
    }
}
