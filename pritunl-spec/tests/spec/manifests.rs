//! Kubirds' manifests.

use pritunl_spec::{ManifestFile, SourceFile, parse_pod};
use serde_json::json;

use crate::{summary, unit};

const UNIT: &str = "apiVersion: kubirds.com/v1
kind: Unit
metadata:
  name: check
  namespace: ops
  labels: {notify: \"true\"}
spec:
  schedule: every 5 minutes
  history: -1
  image:
    name: alpine:3
    pullPolicy: IfNotPresent
    command: |
      date
  volumes:
    - {name: a, mountPath: /a, hostPath: /mnt}
status: {phase: Accepted}
";
const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata: {key: c3dvcmRmaXNo}\n";

fn read(text: &str) -> ManifestFile {
    parse_pod(&[SourceFile::new("a.yml", text)]).manifests.remove(0).1
}

#[test]
fn a_unit_is_a_job_with_one_block_and_its_own_image() {
    let file = read(&format!("{UNIT}---\n{SECRET}"));
    assert_eq!(file.diagnostics, []);
    let unit = &file.namespaces["ops"].units[0];
    let spec = json!(unit.spec);
    assert_eq!(spec["duty"]["job"]["labels"], json!({"notify": "true"}));
    assert_eq!(spec["duty"]["job"]["limits"]["history"], 1);
    assert_eq!(spec["machine"]["own_image"]["registry"], "docker.io/library/alpine:3");
    assert_eq!(spec["machine"]["mounts"][0]["source"], json!({"host_path": "/mnt"}));
    assert_eq!(spec["blocks"][0]["code"], "date\n");
    assert!(!unit.excerpt.as_ref().unwrap().contains("c3dv"));
    let secret = &file.namespaces["default"].resources.declarations[0].resource;
    assert_eq!(json!(secret), json!({"secret": {"data": r#"{"key":"swordfish"}"#}}));
}

#[test]
fn how_it_is_saved_makes_no_difference() {
    let commit = |text: &str| read(text).namespaces["ops"].units[0].commit.clone();
    let indented = String::from_iter(UNIT.lines().map(|it| format!("    {it}\n")));
    for text in [
        format!("\u{feff}{}", UNIT.replace('\n', "\r\n")),
        format!("# Checks: all\n\n---\n{UNIT}---\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n  -\n{indented}"),
        indented,
    ] {
        assert_eq!(commit(&text), commit(UNIT), "{text}");
    }
}

#[test]
fn problems_have_lines_and_repeat_no_secret() {
    for (text, expected) in [
        (UNIT.replace("/v1", "/v2"), "1:13 manifest_invalid"),
        (UNIT.replace("Unit", "Unti"), "2:7 manifest_invalid"),
        (UNIT.replace("minutes", "minutes or so"), "8:13 schedule_invalid"),
        (UNIT.replace("schedule: every 5 minutes", ""), "7:1 schedule_invalid"),
        (UNIT.replace("command", "comand"), "10:3 key_missing,13:5 key_unknown"),
        (format!("{UNIT}---\n{UNIT}"), "22:9 unit_duplicate_name"),
        (SECRET.replace("c3dvcmRmaXNo", "swordfish!"), "4:8 value_invalid"),
        (SECRET.replace("Secret", "Role"), "2:7 manifest_ignored"),
    ] {
        let problems = read(&text).diagnostics;
        assert_eq!(summary(&problems).join(","), expected);
        assert!(!format!("{problems:?}").contains("swordfish"));
    }
}

#[test]
fn a_pod_may_hold_manifests_for_a_kubernetes_of_its_own() {
    let mut files = vec![SourceFile::new("k3s.md", unit("")), SourceFile::new("db.yaml", SECRET)];
    assert_eq!(parse_pod(&files).manifests.len(), 0);
    files.push(SourceFile::new("check.yaml", UNIT));
    assert_eq!(parse_pod(&files).manifests.len(), 2);
}
