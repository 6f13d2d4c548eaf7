//! References and queries.

use pritunl_spec::{AddressKind, Kind, Query, Reference, is_valid_name};
use proptest::prelude::*;

use crate::seeded;

const WORD: &str = "[A-Za-z0-9._-]{1,12}";

#[test]
fn malformed_references_say_why() {
    for (text, words) in [
        ("zone/a", "`zone/a` is not a reference"),
        ("+/zone", "is not a reference"),
        ("+/zoen/a", "did you mean `zone`?"),
        ("+/Zone/a", "did you mean `zone`?"),
        ("+/zone/", "the name is missing"),
        ("+/zone/a b", "`a b` is not a valid name"),
        ("+/zone/a\u{1b}", "`a\\u{1b}` is not a valid name"),
        ("+/image/a:", "the tag is missing"),
        ("+/unit/a/b/c", "`b/c` is not a valid key"),
    ] {
        let message = text.parse::<Reference>().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn queries_have_two_forms() {
    for (text, kind, pod, name, key) in [
        ("+/instance/self/id", Kind::Instance, None, "self", "id"),
        ("/secret/db/data.a.b c/d", Kind::Secret, None, "db", "data.a.b c/d"),
        ("+/pod/shop/units", Kind::Pod, None, "shop", "units"),
        ("+/pod/unit/unit/unit/id", Kind::Unit, Some("unit"), "unit", "id"),
    ] {
        let query: Query = text.parse().unwrap();
        assert_eq!(
            (query.kind, query.pod.as_deref(), &*query.name, &*query.key),
            (kind, pod, name, key)
        );
        assert_eq!(query.to_string().parse(), Ok(query));
    }
    for text in
        ["", "+/unit/web", "+/unit/web/", "+/pod/shop/unit/web", "+/units/web/id", "+/unit/a/b/c"]
    {
        assert!(text.parse::<Query>().is_err(), "{text}");
    }
}

#[test]
fn names() {
    assert!(["a", "A_b.c-1", &"a".repeat(128)].into_iter().all(is_valid_name));
    assert!(
        !["", "self", ".", "..", "a/b", "a:b", "é", &"a".repeat(129)]
            .into_iter()
            .any(is_valid_name)
    );
}

#[test]
fn address_keys_round_trip() {
    assert!(AddressKind::ALL.iter().all(|&kind| AddressKind::from_key(kind.key()) == Some(kind)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn references_round_trip(
        kind in prop::sample::select(Kind::ALL),
        name in WORD,
        tag in prop::option::of(WORD),
        key in prop::option::of(WORD),
    ) {
        let mut reference = Reference::new(kind, name);
        (reference.tag, reference.key) = (tag, key);
        let stored = serde_json::to_value(&reference).unwrap();
        prop_assert_eq!(&stored, &reference.to_string());
        prop_assert_eq!(serde_json::from_value::<Reference>(stored).unwrap(), reference);
    }
}
