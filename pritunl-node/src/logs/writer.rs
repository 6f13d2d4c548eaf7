//! Appends to a deployment's logs, and keeps them within their limit.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use jiff::Timestamp;
use pritunl_agent::LogLine;
use serde::Serialize;
use tokio::sync::watch;

use super::{LogSource, segment_path, segments};

const LIMIT: u64 = 64 << 20;
const SEGMENTS: u64 = 16;

#[derive(Debug)]
pub(crate) struct LogWriter {
    folder: PathBuf,
    limit: u64,
    /// The number and size of each segment, oldest first.
    kept: VecDeque<(u64, u64)>,
    /// The newest segment. One that an earlier writer left may end in half a line, so a writer
    /// always starts its own.
    file: Option<File>,
    failing: bool,
    written: watch::Sender<()>,
}

/// A `LogEntry` that borrows.
#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    source: &'a str,
    text: &'a str,
}

impl LogWriter {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self::with_limit(folder, LIMIT)
    }

    pub(super) fn with_limit(folder: PathBuf, limit: u64) -> Self {
        let size = |number| fs::metadata(segment_path(&folder, number)).map_or(0, |it| it.len());
        let kept = segments(&folder).into_iter().map(|number| (number, size(number))).collect();
        Self { folder, limit, kept, file: None, failing: false, written: watch::Sender::new(()) }
    }

    pub(crate) fn source(&self) -> LogSource {
        LogSource { folder: self.folder.clone(), written: self.written.subscribe() }
    }

    /// Adds a line of the node's own.
    pub(crate) fn note(&mut self, text: &str) {
        self.append(&[LogLine::new("node", text)]);
    }

    /// A full disk loses lines, and does not stop the guest.
    pub(crate) fn append(&mut self, lines: &[LogLine]) {
        let result = self.write(lines);
        if let Err(error) = &result {
            self.file = None;
            if !self.failing {
                tracing::error!("cannot write logs in {}: {error}", self.folder.display());
            }
        }
        self.failing = result.is_err();
        self.written.send_replace(());
    }

    pub(crate) fn erase(&mut self) {
        self.file = None;
        if let Err(error) = fs::remove_dir_all(&self.folder)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::error!("cannot remove {}: {error}", self.folder.display());
        }
    }

    fn write(&mut self, lines: &[LogLine]) -> io::Result<()> {
        let time = &Timestamp::now().to_string();
        let mut bytes = Vec::new();
        for LogLine { source, text, .. } in lines {
            serde_json::to_writer(&mut bytes, &Line { time, source, text })?;
            bytes.push(b'\n');
        }
        let length = bytes.len() as u64;
        self.make_room(length)?;
        if let (Some(file), Some((_, size))) = (&mut self.file, self.kept.back_mut()) {
            *size += length;
            file.write_all(&bytes)?;
        }
        Ok(())
    }

    fn make_room(&mut self, length: u64) -> io::Result<()> {
        let (newest, size) = self.kept.back().map_or((None, 0), |it| (Some(it.0), it.1));
        if self.file.is_none() || size >= self.limit / SEGMENTS {
            // After a failed write the empty segment is used again, so a full disk breeds no files.
            let is_empty =
                |n| fs::metadata(segment_path(&self.folder, n)).is_ok_and(|it| it.len() == 0);
            let number = newest.map_or(0, |n| if is_empty(n) { n } else { n + 1 });
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let path = segment_path(&self.folder, number);
            self.file = Some(OpenOptions::new().append(true).create(true).mode(0o600).open(path)?);
            self.kept.retain(|(kept, _)| *kept != number);
            self.kept.push_back((number, 0));
        }
        while self.kept.len() > 1
            && self.kept.iter().map(|it| it.1).sum::<u64>() + length > self.limit
        {
            if let Some((oldest, _)) = self.kept.pop_front() {
                fs::remove_file(segment_path(&self.folder, oldest))?;
            }
        }
        Ok(())
    }
}
