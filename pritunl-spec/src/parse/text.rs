//! A file's text with one kind of line ending, and positions in it.

use super::At;
use crate::Span;

pub(super) struct Text {
    text: String,
    line_starts: Vec<usize>,
    /// Offsets of the bytes that continue a character, so that a column takes no scan of its line.
    continuations: Vec<usize>,
}

/// Drops a byte order mark and ends every line with a line feed alone.
pub(super) fn normalize(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

impl Text {
    /// `text` must come from [`normalize`].
    pub(super) fn new(text: String) -> Self {
        let line_starts =
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let continuations = (0..text.len()).filter(|&at| !text.is_char_boundary(at)).collect();
        Self { text, line_starts, continuations }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn line_count(&self) -> usize {
        self.line_starts.len()
    }

    /// Where a line (from 0) starts; past the last line, the end of the text.
    pub(super) fn line_start(&self, line: usize) -> usize {
        self.line_starts.get(line).copied().unwrap_or(self.text.len())
    }

    /// A line without its line feed.
    pub(super) fn line_at(&self, line: usize) -> At {
        self.line_start(line)
            ..self.line_starts.get(line + 1).map_or(self.text.len(), |next| next - 1)
    }

    pub(super) fn line(&self, line: usize) -> &str {
        &self.text[self.line_at(line)]
    }

    /// The part of `at` that lies on its first line.
    pub(super) fn span(&self, at: &At) -> Span {
        let start = self.text.floor_char_boundary(at.start);
        let line = self.line_starts.partition_point(|&line_start| line_start <= start) - 1;
        let bounds = self.line_at(line);
        let characters = |to: usize| to - self.continuations.partition_point(|&at| at < to);
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        Span::new(
            narrow(line + 1),
            narrow(characters(start) - characters(bounds.start) + 1),
            narrow(characters(at.end.clamp(start, bounds.end)) - characters(start)),
        )
    }
}

/// Where `part` lies in `whole`, if it is a slice of it.
pub(super) fn locate(whole: &str, part: &str) -> Option<At> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then(|| start..start + part.len())
}
