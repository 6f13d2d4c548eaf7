//! Which fences run.

use pritunl_spec::{Diagnostic, parse_resources, parse_unit};
use proptest::prelude::*;

use crate::{COMPLETE, MACHINE, problems, seeded, spec, with_markdown};

const RUNS: &str = "```shell\nyes\n```\n";

fn code(text: &str) -> Vec<String> {
    spec(text).blocks.into_iter().map(|block| block.code).collect()
}

#[test]
fn examples_and_comments_are_quietly_prose() {
    for prose in [
        "````markdown\n```shell\nno\n```\n````\n",
        "~~~text\n```shell\nno\n```\n~~~\n",
        "<!--\n```shell\nno\n\n```\n-->\n",
        "<!-- one line -->\n",
        "- item\n  <!--\n  ```shell\n  no\n  ```\n  -->\n",
        "```console\n$ no\n```\n",
        "```yaml\nkind: Deployment\n```\n",
        "```shell``` is inline code\n",
        "<details>\n",
        "Title\n=====\n",
        "- ```text\n  open\n1. other list\n",
        "1. <!--\n- other list\n",
    ] {
        let text = with_markdown(&format!("{prose}{RUNS}"));
        assert_eq!((code(&text), problems(&text)), (vec!["yes\n".into()], vec![]), "{prose}");
    }
}

#[test]
fn what_looks_meant_to_run_gets_a_warning() {
    let languages =
        ["bash", "sh", "py", "python3", "Shell", "pyhton", "ruby {phase=reload}", "{phase=stop}"];
    let misnamed = languages.map(|language| (format!("```{language}\nno\n```\n"), "12:1"));
    let misplaced = [
        ("~~~shell\nno\n~~~\n", "12:1"),
        ("  ```shell\n  no\n  ```\n", "12:3"),
        ("    ```shell\n    no\n    ```\n", "12:5"),
        ("\t```shell\n\tno\n\t```\n", "12:2"),
        ("> ```shell\n> no\n> ```\n", "12:3"),
        ("- ```shell\n  no\n  ```\n", "12:3"),
        ("1. Step\n   ```python\n   no\n   ```\n", "13:4"),
        ("```text\nnot closed\n\n```shell\nno\n```\n", "15:1"),
    ];
    for (prose, at) in misnamed.into_iter().chain(misplaced.map(|(prose, at)| (prose.into(), at))) {
        let text = with_markdown(&format!("{prose}{RUNS}"));
        assert_eq!(
            (code(&text), problems(&text)),
            (vec!["yes\n".into()], vec![format!("{at} fence_ignored")])
        );
    }
    let later = with_markdown("```yaml\nkind: firewall\n```\n");
    assert_eq!(
        (spec(&later).firewall, problems(&later)),
        (None, vec!["12:1 yaml_fence_ignored".into()])
    );
}

#[test]
fn what_is_not_closed_is_an_error() {
    for open in [
        "```shell",
        "```shell\na\n",
        "````shell\n```\n",
        "```text\n",
        "```shell\na\n``` x",
        "```shell\na\n\n```python\nb\n```\n",
    ] {
        assert_eq!(problems(&with_markdown(open)), ["12:1 fence_unclosed"], "{open}");
    }
    assert_eq!(problems(&format!("```yaml\n{MACHINE}\n{RUNS}")), ["1:1 fence_unclosed"]);
    assert_eq!(problems(&with_markdown(&format!("<!-- note\n{RUNS}"))), ["12:1 comment_unclosed"]);
}

#[test]
fn code_is_kept_exactly() {
    let script = format!("cat <<E  \n```python\n\t<!--\n```\n\n{}\nE\n", ">".repeat(80));
    assert_eq!(code(&with_markdown(&format!("````shell\n{script}````"))), [script]);
    assert_eq!(code(&with_markdown("```shell\n```\n```shell\n\n```")), ["", "\n"]);
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    for variant in [
        COMPLETE.trim_end().to_owned(),
        COMPLETE.replace("```\n", "```  \t\n").replace("yaml\n", "yaml \n").replace("}\n", "} \n"),
        COMPLETE.replace("---\n", "--- \n").replace("tcp\n", "TCP  \n"),
    ] {
        assert_eq!(spec(&variant), spec(COMPLETE));
    }
}

#[test]
fn structure_holds_across_any_length() {
    for lines in (55..70).chain(120..135).chain([1000]) {
        let filler = "  # a\n  b\n".repeat(lines / 2) + &"  - c\n".repeat(lines % 2);
        let text = with_markdown(&format!(
            "{filler}```shell\n{filler}```\n<!--\n{filler}{RUNS}-->\n\
             - ```text\n{filler}  ```\n````\n{filler}{RUNS}````\n{RUNS}"
        ));
        assert_eq!(
            (code(&text), problems(&text)),
            (vec![filler, "yes\n".into()], vec![]),
            "{lines}"
        );
    }
}

fn scraps() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    const SCRAPS: &[&str] = &[
        "\n", "\n", "\n", "\n", " ", "  ", "\t", "- ", "1. ", "> ", "```", "~~~", "```yaml\n", "```shell", "\n```\n",
        "<!--", "-->", "---", "#", "{", "}", "[", "]", ",", ": ", "\"", "'", "\\", "&a ", "*a", "|", "<<", "é",
        "kind: instance", "kind: secret", "count", "zone", "+/", "phase=", "1",
    ];
    prop::collection::vec(prop::sample::select(SCRAPS), 0..40).prop_map(|scraps| scraps.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn every_problem_lies_in_the_file(scraps in scraps()) {
        let yaml = format!("```yaml\nkind: instance\n{scraps}\n```");
        for (text, diagnostics) in [
            (&scraps, parse_unit(&scraps).diagnostics),
            (&scraps, parse_resources(&scraps).diagnostics),
            (&yaml, parse_unit(&yaml).diagnostics),
        ] {
            prop_assert!(diagnostics.is_sorted_by_key(Diagnostic::span));
            for problem in diagnostics {
                let line = text.split('\n').nth(problem.line as usize - 1).unwrap();
                prop_assert!((problem.column - 1 + problem.length) as usize <= line.chars().count());
                prop_assert!(problem.help.is_some_and(|help| !help.is_empty()));
            }
        }
    }
}
