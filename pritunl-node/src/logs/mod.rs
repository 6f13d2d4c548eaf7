//! A deployment's logs on disk.
//!
//! They are numbered segments, `N.v1.jsonl`, with one JSON entry a line. When the segments would
//! pass the limit, the oldest is deleted.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod reader;
mod writer;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::reader::LogReader;
pub(crate) use self::writer::LogWriter;

const SUFFIX: &str = ".v1.jsonl";

/// One line that a deployment printed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// When the node received it.
    pub time: Timestamp,
    /// What printed it: a block such as `initial:12`, a service, `pci` or `node`.
    pub source: String,
    /// The line, without its end.
    pub text: String,
}

/// Where readers of one deployment's logs come from.
#[derive(Debug, Clone)]
pub(crate) struct LogSource {
    folder: PathBuf,
    /// Signals each write, and closes with the writer.
    written: watch::Receiver<()>,
}

impl LogSource {
    pub(crate) fn reader(&self) -> LogReader {
        LogReader::new(self.clone())
    }
}

fn segment_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}{SUFFIX}"))
}

/// The numbers of the segments, oldest first. A missing folder has none.
fn segments(folder: &Path) -> Vec<u64> {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut numbers: Vec<u64> =
        names.filter_map(|name| name.to_str()?.strip_suffix(SUFFIX)?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

#[cfg(test)]
mod tests {
    use pritunl_agent::LogLine;

    use super::*;

    fn texts(reader: &mut LogReader) -> Vec<String> {
        let batches = std::iter::from_fn(|| reader.read());
        batches.flatten().map(|entry| entry.text).collect()
    }

    #[test]
    fn the_oldest_lines_go_at_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = LogWriter::with_limit(folder.path().join("logs"), 8000);
        let mut early_reader = writer.source().reader();
        for number in 0..1000 {
            writer.append(&[LogLine::new("web", number.to_string())]);
        }
        let files = folder.path().join("logs").read_dir().unwrap();
        let size: u64 = files.map(|it| it.unwrap().metadata().unwrap().len()).sum();
        assert!((6000..=8000).contains(&size), "{size}");

        let kept = texts(&mut early_reader);
        let newest: Vec<_> = (1000 - kept.len()..1000).map(|number| number.to_string()).collect();
        assert_eq!(kept, newest);

        let mut tail = writer.source().reader();
        tail.skip_to_last(40);
        assert_eq!(texts(&mut tail), newest[newest.len() - 40..]);
    }

    #[test]
    fn a_tail_has_its_length_however_much_is_written_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = LogWriter::with_limit(folder.path().into(), 8000);
        let mut tail = writer.source().reader();
        let mut write = |numbers: std::ops::Range<u32>| {
            numbers.for_each(|it| writer.append(&[LogLine::new("web", it.to_string())]));
        };
        write(0..3);
        tail.stop_at_present_end();
        write(3..20);
        tail.skip_to_last(2);
        write(20..30);
        assert_eq!(texts(&mut tail), ["1", "2"]);
    }

    #[test]
    fn a_line_cut_by_a_crash_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        LogWriter::new(folder.path().into()).append(&[LogLine::new("web", "before")]);
        let path = segment_path(folder.path(), 0);
        std::fs::write(&path, [std::fs::read(&path).unwrap(), b"{\"time".to_vec()].concat())
            .unwrap();

        let mut writer = LogWriter::new(folder.path().into());
        writer.append(&[LogLine::new("web", "after")]);
        assert_eq!(texts(&mut writer.source().reader()), ["before", "after"]);
    }
}
