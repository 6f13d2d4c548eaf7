//! What changes a commit id.

use pritunl_spec::{CommitId, parse_unit};
use proptest::prelude::*;

use crate::{COMPLETE, seeded, spec, unit, with_markdown};

fn id(text: &str) -> CommitId {
    parse_unit(text).commit
}

#[test]
fn the_id_is_a_sha256() {
    // From `printf '# Title\n' | sha256sum`.
    assert_eq!(
        id("# Title\r\n").as_str(),
        "e01b17ff9af77056792f67c57e3d1908795b9d1ae4cfe72421d0a2838991b740"
    );
    assert!(id("").short().len() == 12 && id("").as_str().starts_with(id("").short()));
}

#[test]
fn count_may_come_and_go() {
    let without = unit("").replace("count: 1\n", "");
    for line in ["count: 0\n", "count:   12  \n", "\"count\": '3'\n", "count:\n", "count:\n  4\n"] {
        for next in ["name:", "zone:", "\n```\n"] {
            assert_eq!(
                id(&without.replace(next, &format!("{line}{next}"))),
                id(&without),
                "{line}{next}"
            );
        }
    }
}

#[test]
fn count_may_come_and_go_between_braces() {
    let flow = |entries| id(&format!("```yaml\n{{{entries}}}\n```\n"));
    for entries in [
        "count: 2, kind: instance, name: a",
        "kind: instance, count: 3, name: a",
        "kind: instance, name: a, count: 4",
    ] {
        assert_eq!(flow(entries), flow("kind: instance, name: a"), "{entries}");
    }
}

#[test]
fn only_the_machines_count_is_exempt() {
    for template in [
        with_markdown("count: N\n"),
        with_markdown("```shell\ncount: N\n```\n"),
        unit("---\nkind: journal\ncount: N"),
        unit("extra:\n  count: N"),
        unit("").replace("count: 1", "count: 1 # N"),
        unit("processors: *n").replace("count: 1", "count: &n N"),
    ] {
        assert_ne!(id(&template.replace('N', "2")), id(&template.replace('N', "3")), "{template}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn line_endings_a_bom_and_count_change_nothing_else(
        endings in prop::collection::vec(prop::sample::select(&["\n", "\r\n"]), 1..5),
        bom in prop::sample::select(&["", "\u{feff}"]),
        count in 0..=100_000u32,
    ) {
        let recounted = COMPLETE.replace("count: 3", &format!("count: {count}"));
        let lines = recounted.lines().zip(endings.iter().cycle()).flat_map(|(line, ending)| [line, ending]);
        let text: String = [bom].into_iter().chain(lines).collect();
        let mut expected = spec(COMPLETE);
        expected.machine.count = count;
        prop_assert_eq!(id(&text), id(COMPLETE));
        prop_assert_eq!(spec(&text), expected);
    }

    #[test]
    fn any_other_edit_changes_the_id(at in 0..COMPLETE.len(), insert in prop::option::of("[ -~\n]")) {
        let (at, count) = (COMPLETE.floor_char_boundary(at), COMPLETE.find("count: 3").unwrap());
        prop_assume!(!(count..=count + "count: 3".len()).contains(&at));
        let mut edited = COMPLETE.to_owned();
        match insert {
            Some(text) => edited.insert_str(at, &text),
            None => drop(edited.remove(at)),
        }
        prop_assert_ne!(id(&edited), id(COMPLETE));
    }
}
