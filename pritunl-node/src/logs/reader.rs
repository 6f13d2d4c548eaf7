//! Reads and follows a deployment's logs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use super::{LogEntry, LogSource, segment_path, segments};

const BATCH_BYTES: u64 = 256 << 10;

/// A place in a deployment's logs. A reader that falls behind the limit skips what was deleted.
#[derive(Debug)]
pub struct LogReader {
    source: LogSource,
    segment: u64,
    offset: u64,
    /// The segment and offset at which to stop.
    end: Option<(u64, u64)>,
    only: Option<String>,
}

impl LogReader {
    pub(super) fn new(source: LogSource) -> Self {
        Self { source, segment: 0, offset: 0, end: None, only: None }
    }

    /// Leaves out all but one source: a journal input, a service or a block.
    pub fn only(&mut self, source: impl Into<String>) {
        self.only = Some(source.into());
    }

    /// Moves to where only this many lines are left. It blocks, and with [`only`](Self::only) may read all.
    pub fn skip_to_last(&mut self, mut lines: usize) {
        let (last, end) = self.end.unwrap_or((u64::MAX, 0));
        for segment in segments(&self.source.folder).into_iter().rev().filter(|it| *it <= last) {
            let mut bytes =
                fs::read(segment_path(&self.source.folder, segment)).unwrap_or_default();
            if segment == last {
                bytes.truncate(end.try_into().unwrap_or(usize::MAX));
            }
            (self.segment, self.offset) = (segment, bytes.len() as u64);
            for line in bytes.split_inclusive(|byte| *byte == b'\n').rev() {
                let counts =
                    line.ends_with(b"\n") && (self.only.is_none() || self.wanted(line).is_some());
                let Some(fewer) = lines.checked_sub(counts.into()) else { return };
                (lines, self.offset) = (fewer, self.offset - line.len() as u64);
            }
        }
    }

    fn wanted(&self, line: &[u8]) -> Option<LogEntry> {
        // Far cheaper than parsing, and a source's name needs no escaping.
        if self.only.as_ref().is_some_and(|it| memchr::memmem::find(line, it.as_bytes()).is_none())
        {
            return None;
        }
        let entry: LogEntry = serde_json::from_slice(line).ok()?;
        self.only.as_ref().is_none_or(|only| *only == entry.source).then_some(entry)
    }

    /// Makes the reader end with the lines that are there now, however many more are written.
    /// Call it before [`skip_to_last`](Self::skip_to_last), which then counts back from there.
    pub fn stop_at_present_end(&mut self) {
        let newest = segments(&self.source.folder).pop().unwrap_or(0);
        let size = fs::metadata(segment_path(&self.source.folder, newest)).map_or(0, |it| it.len());
        self.end = Some((newest, size));
    }

    /// The next lines, waiting for some if need be. `None` means that there will be no more.
    /// This method is cancel-safe.
    pub async fn next(&mut self) -> Option<Vec<LogEntry>> {
        let mut open = true;
        loop {
            self.source.written.mark_unchanged();
            match self.read() {
                Some(entries) if entries.is_empty() => {
                    // One source's lines may lie far apart in a flood of another's.
                    tokio::task::yield_now().await;
                    continue;
                }
                Some(entries) => return Some(entries),
                None => {}
            }
            if !open || self.end.is_some() {
                return None;
            }
            open = self.source.written.changed().await.is_ok();
        }
    }

    /// Those that are wanted of the next lines that have been written, or `None` at the end.
    pub(super) fn read(&mut self) -> Option<Vec<LogEntry>> {
        // Listed first: a segment is complete once a later one exists.
        for segment in segments(&self.source.folder) {
            if segment > self.segment {
                (self.segment, self.offset) = (segment, 0);
            }
            if segment == self.segment {
                let before = self.offset;
                let entries = self.read_segment().unwrap_or_default();
                if self.offset > before {
                    return Some(entries);
                }
            }
        }
        None
    }

    fn read_segment(&mut self) -> std::io::Result<Vec<LogEntry>> {
        let mut file = BufReader::new(File::open(segment_path(&self.source.folder, self.segment))?);
        let start = file.seek(SeekFrom::Start(self.offset))?;
        let (mut entries, mut line) = (Vec::new(), Vec::new());
        while self.end.is_none_or(|end| (self.segment, self.offset) < end)
            && self.offset - start < BATCH_BYTES
        {
            line.clear();
            file.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                break;
            }
            self.offset += line.len() as u64;
            entries.extend(self.wanted(&line));
        }
        Ok(entries)
    }
}
