//! Input at and past each limit.

use pritunl_spec::{
    MAX_RESOURCES_BYTES, MAX_SECRET_BYTES, MAX_UNIT_BYTES, parse_resources, parse_unit,
};

use crate::{problems, spec, summary, unit, with_markdown};

#[test]
fn size_of_a_unit() {
    let full = with_markdown(&"\n".repeat(MAX_UNIT_BYTES - unit("").len()));
    assert_eq!(parse_unit(&full.replace('\n', "\r\n")).diagnostics, []);
    let refused = parse_unit(&(full + "x")).diagnostics;
    assert_eq!(summary(&refused), ["1:1 file_too_large"]);
    assert!(refused[0].message.contains("256 KiB"));
}

#[test]
fn number_of_blocks() {
    let blocks = |count| with_markdown(&"```shell\n```\n".repeat(count));
    assert_eq!(spec(&blocks(1000)).blocks.len(), 1000);
    assert_eq!(problems(&blocks(1001)), ["2012:1 too_many_blocks"]);
}

#[test]
fn depth_of_markdown() {
    for marker in [">", "> ", "- ", "1. "] {
        let nested = |depth| with_markdown(&(marker.repeat(depth) + "text"));
        assert_eq!(parse_unit(&nested(32)).diagnostics, []);
        assert_eq!(problems(&nested(33)), ["12:1 nesting_too_deep"]);
        assert_eq!(problems(&nested(80_000)), ["12:1 nesting_too_deep"]);
    }
    let stairs: String = (0..33).map(|depth| "  ".repeat(depth) + "- step\n").collect();
    assert_eq!(problems(&with_markdown(&stairs)), ["44:1 nesting_too_deep"]);
}

#[test]
fn depth_of_yaml() {
    let nested = |depth| unit(&format!("extra: {}{}", "[".repeat(depth), "]".repeat(depth)));
    assert_eq!(problems(&nested(31)), ["10:1 key_unknown"]);
    assert_eq!(problems(&nested(32)), ["10:39 nesting_too_deep"]);
    for level in ["[", "{a: ", "[\"]\",", "[']',", "[ #]\n", "[a'b,", "[!<]> ", "- "] {
        let found = parse_unit(&unit(&format!("extra:\n {}", level.repeat(30_000)))).diagnostics;
        assert_eq!(found[0].code, "nesting_too_deep", "{level}");
    }
    assert_eq!(problems(&unit("extra: &loop [*loop]")), ["10:8 nesting_too_deep"]);
}

#[test]
fn brackets_that_close_are_not_depth() {
    let roles = "- \"[a]\" # it's [fine]\n- '{\"a\": [1]}'\n".repeat(500);
    assert_eq!(spec(&unit(&format!("roles:\n{roles}"))).machine.roles.len(), 1000);
}

#[test]
fn aliases_cannot_blow_up() {
    let doubling: String = (0..30).map(|n| format!("a{}: &a{0} [*a{n}, *a{n}]\n", n + 1)).collect();
    let repeats = format!("b: [{}]", "*a0,".repeat(20_000));
    for yaml in [
        format!("a0: &a0 x\n{doubling}"),
        format!("a0: &a0 {}\n{repeats}", "x".repeat(100_000)),
        format!("a0: &a0 0.{}\n{repeats}", "1".repeat(100_000)),
    ] {
        assert_eq!(parse_unit(&unit(&yaml)).diagnostics[0].code, "yaml_aliases_too_large");
    }
}

#[test]
fn a_flood_of_warnings_is_cut_but_hides_no_error() {
    let warnings = "- ```sh\n".repeat(1500);
    let file = parse_unit(&with_markdown(&warnings));
    assert_eq!((file.diagnostics.len(), file.spec.is_some()), (1001, true));
    let file = parse_unit(&with_markdown(&(warnings + "```shell\n")));
    assert_eq!((file.diagnostics[1000].code.as_str(), file.spec), ("too_many_problems", None));
}

#[test]
fn size_of_secrets_and_resources() {
    let secret = |bytes: usize| {
        let value = "x".repeat(bytes - r#"{"a":""}"#.len());
        parse_resources(&format!("kind: secret\nname: s\ndata:\n  a: {value}")).diagnostics
    };
    assert_eq!(secret(MAX_SECRET_BYTES), []);
    assert_eq!(summary(&secret(MAX_SECRET_BYTES + 1)), ["3:1 secret_too_large"]);
    assert_eq!(summary(&secret(MAX_RESOURCES_BYTES)), ["1:1 file_too_large"]);
}
