//! The JSON Schemas, judged by another implementation: Debian's `python3-jsonschema`.

use std::io::Write;
use std::process::{Command, Stdio};

use pritunl_spec::{resource_schema, unit_schema};
use serde_json::{Value, json};

const VALIDATE: &str = "
import json, sys, jsonschema, yaml
schema, text = json.load(sys.stdin)
jsonschema.Draft202012Validator.check_schema(schema)
for document in yaml.safe_load_all(text):
    for error in jsonschema.Draft202012Validator(schema).iter_errors(document):
        print(error.json_path, error.message)";

fn problems(schema: Value, yaml: &str) -> String {
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", VALIDATE]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python.stdin.take().unwrap().write_all(json!([schema, yaml]).to_string().as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success(), "this test needs python3-jsonschema and python3-yaml");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn what_the_parser_takes_passes() {
    let block = include_str!("complete.md").split("```yaml\n").nth(1).unwrap();
    assert_eq!(problems(unit_schema(), block.split("```").next().unwrap()), "");
    assert_eq!(problems(unit_schema(), "{name: ping, kind: job, schedule: every minute}"), "");
    assert_eq!(problems(resource_schema(), include_str!("resources.yaml")), "");
}

#[test]
fn mistakes_do_not() {
    let yaml = "{name: a, kind: job, count: 1, vpc: +/zone/a, mounts: [{type: dsk}]}";
    let found = problems(unit_schema(), yaml);
    for part in ["'count' was unexpected", "$.vpc", "$.mounts[0].type", "'path' is a required"] {
        assert!(found.contains(part), "no {part} in {found}");
    }
    assert!(problems(resource_schema(), "{kind: disk, name: a}").contains("'size' is a required"));
}
