//! Log lines in the compact form in which they wait and travel.

use super::{MAX_LINE, ProtocolError, cut};
use crate::LogLine;

const MAX_LINES: usize = 4096;
/// The size from which a batch takes no more lines.
const FULL: usize = 32 << 10;
/// What holding a batch costs besides its bytes.
const OVERHEAD: usize = 64;

/// Log lines, packed. Each is a one-byte length and a source, then a four-byte length and a text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LogBatch {
    bytes: Vec<u8>,
    count: usize,
}

impl LogBatch {
    /// Adds a line, cut at [`MAX_LINE`]. Start another batch once this one [is full](Self::is_full).
    #[expect(clippy::cast_possible_truncation, reason = "both are cut to fit")]
    pub fn push(&mut self, source: &str, text: &[u8]) {
        let source = cut(source, u8::MAX.into());
        let text = &text[..text.len().min(MAX_LINE)];
        self.bytes.push(source.len() as u8);
        self.bytes.extend_from_slice(source.as_bytes());
        self.bytes.extend((text.len() as u32).to_be_bytes());
        self.bytes.extend_from_slice(text);
        self.count += 1;
    }

    /// Whether the batch is as large as one should be.
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL || self.count >= MAX_LINES
    }

    /// How many lines it holds.
    pub fn count(&self) -> usize {
        self.count
    }

    /// How much of [`LOG_WINDOW`](super::LOG_WINDOW) it takes.
    pub fn weight(&self) -> usize {
        self.bytes.len() + OVERHEAD
    }

    /// Its lines as text, each one line long and at most [`MAX_LINE`] bytes.
    pub fn lines(&self) -> Vec<LogLine> {
        let one_line = |bytes| cut(&String::from_utf8_lossy(bytes), MAX_LINE).replace('\n', " ");
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(|| take_line(&mut rest))
            .map(|(source, text)| LogLine::new(one_line(source), one_line(text)))
            .collect()
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, ProtocolError> {
        let mut rest = bytes;
        let mut count = 0;
        while !rest.is_empty() {
            take_line(&mut rest).ok_or(ProtocolError::Violation("a log line that is cut short"))?;
            count += 1;
            if count > MAX_LINES {
                return Err(ProtocolError::Violation("too many log lines in one message"));
            }
        }
        Ok(Self { bytes: bytes.to_vec(), count })
    }
}

fn take_line<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (&length, rest) = bytes.split_first()?;
    let (source, rest) = rest.split_at_checked(length.into())?;
    let (length, rest) = rest.split_first_chunk()?;
    let (text, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    *bytes = rest;
    Some((source, text))
}
