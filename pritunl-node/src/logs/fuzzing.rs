//! Any bytes, as the logs that an earlier writer left.

use pritunl_agent::LogLine;

use super::{LogWriter, segment_path};

pub(crate) fn segments(bytes: &[u8]) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    for (number, segment) in (0..).zip(bytes.splitn(3, |it| *it == 0)) {
        std::fs::write(segment_path(folder.path(), number), segment).unwrap();
    }
    let mut writer = LogWriter::new(folder.path().into());
    writer.append(&[LogLine::new("web", "newest")]);
    let last = |lines| {
        let mut reader = writer.source().reader();
        reader.only("web");
        reader.stop_at_present_end();
        reader.skip_to_last(lines);
        Vec::from_iter(std::iter::from_fn(|| reader.read()).flatten())
    };
    let all = last(usize::MAX);
    assert_eq!(all.last().unwrap().text, "newest");
    assert_eq!(last(3), all[all.len().saturating_sub(3)..]);
}
