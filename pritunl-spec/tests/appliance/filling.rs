//! Variables in the YAML of an appliance's files.

use pritunl_spec::{PodFiles, SourceFile, parse_appliance, parse_pod};
use serde_json::{Value, json};

const FORM: &str = "name: a\nparameters:\n- {name: n, kind: integer}\n- {name: m, kind: integer, default: 300}\n\
    - {name: key, kind: string, options: {secret: true}}";

/// `yaml` starts on line 10.
fn files(yaml: &str) -> [SourceFile; 2] {
    let unit = machine(yaml) + "```shell\necho {{ n }}\n```\n";
    [SourceFile::new("web.md", unit), SourceFile::new("Appliance.yaml", FORM)]
}

fn machine(yaml: &str) -> String {
    format!(
        "```yaml\nname: web\nkind: instance\ncount: \"{{{{ n }}}}\"\nzone: +/zone/a\nshape: +/shape/s\n\
        vpc: +/vpc/v\nsubnet: +/subnet/n\nimage: +/image/i\n{yaml}\n```\n"
    )
}

fn fill(files: &[SourceFile], variables: Value) -> PodFiles {
    parse_appliance(FORM)
        .appliance
        .unwrap()
        .fill(files, &serde_json::from_value(variables).unwrap())
}

fn problems(pod: &PodFiles) -> String {
    Vec::from_iter(pod.diagnostics().map(|(_, it)| format!("{} {}", it.line, it.code))).join(",")
}

#[test]
fn values_keep_their_types_and_blocks_their_text() {
    let yaml = "memory: '{{ m * 2 }}'\nroles: '{{ roles }}'\nprocessors: '{{ cpus | default(none) }}'\n\
        secrets: ['+/secret/{{ name }}-db', \"{{ '+/secret/tls' if n > 5 }}\"]";
    let pod = fill(
        &files(yaml),
        json!({"n": 3, "m": 300, "name": "x", "cpus": null, "roles": ["a: b", "{{ n }}"]}),
    );
    assert_eq!(problems(&pod), "");
    let spec = json!(pod.units[0].1.spec);
    let read = ["count", "memory", "roles", "processors", "secrets"].map(|it| &spec["machine"][it]);
    assert_eq!(json!(read), json!([3, 600, ["a: b", "{{ n }}"], null, ["+/secret/x-db"]]));
    assert_eq!(spec["blocks"][0]["code"], "echo {{ n }}\n");
}

#[test]
fn every_value_but_the_count_is_part_of_the_commit() {
    let commit =
        |n, m| fill(&files("memory: '{{ m }}'"), json!({"n": n, "m": m})).units.remove(0).1.commit;
    assert_eq!(commit(1, 300), commit(2, 300));
    assert_ne!(commit(1, 300), commit(1, 400));
}

#[test]
fn a_check_lets_unknown_values_pass_and_filling_does_not() {
    for (yaml, checked, filled) in [
        ("memory: '{{ m / 100 }}'", "10 memory_raised", "10 memory_raised"),
        ("memory: '{{ nn }}'", "10 variable_unknown", "10 template_invalid"),
        ("memory: '{{ site | default(512) }}'", "", ""),
        ("roles: ['a-{{ cluster_name }}']", "", "10 template_invalid"),
        ("roles: ['{{ key | length }}']", "10 template_invalid", "10 template_invalid"),
        ("roles: ['{{ n ']", "10 template_invalid", "10 template_invalid"),
        ("memory: {{ m }}", "10 value_invalid,10 yaml_invalid", "10 value_invalid,10 yaml_invalid"),
    ] {
        assert_eq!(problems(&parse_pod(&files(yaml))), checked, "{yaml}");
        assert_eq!(
            problems(&fill(&files(yaml), json!({"n": 1, "m": 300, "key": "k"}))),
            filled,
            "{yaml}"
        );
    }
    let shipping = parse_pod(&files("files: [{source: a.conf, path: /a}]"));
    assert_eq!(Vec::from_iter(shipping.shipped_sources()), ["a.conf"]);
}

#[test]
fn a_secret_fills_a_secret_and_the_work_is_bounded() {
    let file = |text: &str| [SourceFile::new("resources.yaml", text)];
    let pod =
        fill(&file("kind: secret\nname: db\ndata: {key: '{{ key }}'}"), json!({"key": "007"}));
    let secret = json!(pod.resources.unwrap().1.declarations[0].resource);
    assert_eq!(secret["secret"]["data"], r#"{"key":"007"}"#);
    let many =
        format!("kind: firewall\nname: a\ningress: []\nroles: [{}]", "'{{ big }}',".repeat(9000));
    let pod = fill(&file(&many), json!({"big": "x".repeat(60_000)}));
    assert!(pod.diagnostics().any(|it| it.1.message.contains("too much work")));
}
