//! `files`.

use pritunl_spec::{Attachment, SourceFile, UnitFile, parse_pod};

use crate::{summary, unit};

fn shipping(entries: &str, folder: &[(&str, &[u8])]) -> UnitFile {
    let mut pod = parse_pod(&[SourceFile::new("web.md", unit(&format!("files: [{entries}]")))]);
    pod.attach(&Vec::from_iter(folder.iter().map(|it| Attachment::new(it.0, it.1))));
    pod.units.remove(0).1
}

#[test]
fn a_folder_is_shipped_whole_and_only_shipped_files_change_the_commit() {
    let entries = "{source: site, path: /srv}, {source: key, path: /etc/key, mode: 600}";
    let with = |page: &[u8], other: &[u8]| {
        shipping(entries, &[("key", b"\xff"), ("site/a/page", page), ("site2", other)])
    };
    let files = with(b"one", b"").spec.unwrap().files;
    assert_eq!(
        Vec::from_iter(files.iter().map(|it| (&*it.path, it.mode, it.content.as_bytes()))),
        [("/etc/key", 0o600, &b"\xff"[..]), ("/srv/a/page", 0o644, b"one")]
    );
    assert_eq!(with(b"one", b"").commit, with(b"one", b"changed").commit);
    assert_ne!(with(b"one", b"").commit, with(b"two", b"").commit);
}

#[test]
fn mistakes_are_placed() {
    let big = vec![0; (1 << 20) + 1];
    for (entries, expected) in [
        ("{source: none, path: /a}", "10:18 file_missing"),
        ("{source: ../a, path: /a}", "10:18 file_invalid"),
        ("{source: /a, path: /a}", "10:18 file_invalid"),
        ("{source: a, path: /a, mode: 4755}", "10:37 file_invalid"),
        ("{source: a, path: /a}, {source: a, path: /a}", "10:41 file_invalid"),
        ("{source: big, path: /a}", "10:18 files_too_large"),
    ] {
        let file = shipping(entries, &[("a", b""), ("big", &big)]);
        assert_eq!((summary(&file.diagnostics), file.spec), (vec![expected.to_owned()], None));
    }
}
