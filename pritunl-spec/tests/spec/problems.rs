//! What is reported about faulty units, and where.

use pritunl_spec::parse_unit;

use crate::{problems, unit, with_markdown};

#[track_caller]
fn check(wrap: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    let found: Vec<_> =
        cases.iter().map(|(text, _)| (*text, problems(&wrap(text)).join(", "))).collect();
    let wrong: Vec<_> =
        found.iter().zip(cases).filter(|((_, found), (_, wanted))| found != wanted).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn machine_values() {
    check(
        unit,
        &[
            ("uefi: maybe", "10:7 value_invalid"),
            ("memory: 2GB", "10:9 value_invalid"),
            ("memory: 0512", "10:9 value_invalid"),
            ("processors: -1", "10:13 value_invalid"),
            ("processors: 1.5", "10:13 value_invalid"),
            ("diskSize: 5", "10:11 init_disk_size_invalid"),
            ("stopTimeout: soon", "10:14 value_invalid"),
            ("stopTimeout: 4294967295d", "10:14 value_invalid"),
            ("failover: all", "10:11 unit_failover_invalid"),
            ("cloudType: windows", "10:12 invalid_unit_cloud_type"),
            ("roles: web", "10:8 value_invalid"),
            ("roles: [[a]]", "10:10 value_invalid"),
            ("plan: web", "10:7 reference_invalid"),
            ("plan: +/plna/web", "10:7 reference_invalid"),
            ("plan: +/zone/web", "10:7 reference_kind_invalid"),
            ("pods: [+/pod/self]", "10:8 reference_invalid"),
            ("disksize: 20", "10:1 key_unknown"),
            ("count: 2", "10:1 key_duplicate"),
        ],
    );
}

#[test]
fn missing_and_faulty_required_keys() {
    check(
        |edit| {
            let (from, to) = edit.split_once(" => ").unwrap_or((edit, "#"));
            unit("").replace(from, to)
        },
        &[
            ("name", "3:7 unit_name_missing"),
            ("zone:", "3:7 unit_zone_missing"),
            ("+/zone/a", "5:1 unit_zone_missing"),
            ("shape:", "3:7 unit_node_missing"),
            ("vpc:", "3:7 unit_vpc_missing"),
            ("subnet:", "3:7 unit_subnet_missing"),
            ("image:", "3:7 unit_image_missing"),
            ("count", "3:7 count_missing"),
            ("kind", "2:1 unit_kind_invalid"),
            ("instance => instnace", "3:7 unit_kind_invalid"),
            ("web => my web", "2:7 unit_name_invalid"),
            (": 1 => : many", "4:8 count_invalid"),
            (": 1 => : 100001", "4:8 count_invalid"),
            (": 1 => : 100000", ""),
        ],
    );
}

#[test]
fn mounts() {
    check(
        |mount| unit(&format!("mounts:\n- {mount}")),
        &[
            ("{path: /a, type: nfs}", "11:20 mount_type_invalid"),
            ("{path: /a}", "11:4 mount_disks_missing"),
            ("{disks: []}", "11:4 mount_disks_missing, 11:4 mount_path_missing"),
            (
                "{path: /a, type: host_path}",
                "11:4 mount_host_path_missing, 11:4 mount_name_missing",
            ),
            ("{path: a, disks: [+/disk/d]}", "11:10 mount_path_invalid"),
            ("{path: /a/../b, disks: [+/disk/d]}", "11:10 mount_path_invalid"),
            ("{path: //, disks: [+/disk/d]}", "11:10 mount_path_invalid"),
            (
                "{path: /a, disks: [+/disk/d]}\n- {path: /a/, disks: [+/disk/d]}",
                "12:10 mount_path_invalid",
            ),
            ("{hostPath: /b, path: /a, disks: [+/disk/d]}", "11:14 key_ignored"),
        ],
    );
}

#[test]
fn node_ports() {
    check(
        |port| {
            unit(&format!(
                "nodePorts:\n- {{protocol: tcp, externalPort: 80, internalPort: 80}}\n- {port}"
            ))
        },
        &[
            (
                "{protocol: TCP, externalPort: 80, internalPort: 81}",
                "12:33 node_port_external_duplicate",
            ),
            (
                "{protocol: icmp, externalPort: 0, internalPort: 65536}",
                "12:14 invalid_protocol, 12:34 invalid_external_port, 12:51 invalid_internal_port",
            ),
            ("{protocol: udp, internalPort: 1}", "12:4 invalid_external_port"),
            ("80:80", "12:3 value_invalid"),
        ],
    );
}

#[test]
fn firewall_rules() {
    check(
        |rule| unit(&format!("---\nkind: firewall\nname: f\ningress:\n- {{{rule}}}")),
        &[
            ("protocol: sctp, source: [1.1.1.1]", "14:14 invalid_ingress_rule_protocol"),
            ("protocol: multicast, source: [1.1.1.1]", "14:4 invalid_ingress_rule_port"),
            ("port: 1, protocol: icmp, source: [1.1.1.1]", "14:10 invalid_ingress_rule_port"),
            ("port: 0, protocol: tcp, source: [1.1.1.1]", "14:10 invalid_ingress_rule_port"),
            ("port: 9-9, protocol: tcp, source: [1.1.1.1]", "14:10 invalid_ingress_rule_port"),
            ("port: 1-65536, protocol: tcp, source: [1.1.1.1]", "14:10 invalid_ingress_rule_port"),
            ("port: 1-65535, protocol: broadcast, source: [1.1.1.1]", ""),
            ("protocol: all", "14:4 ingress_rule_source_missing"),
            ("source: [], protocol: all", "14:4 ingress_rule_source_missing"),
            ("source: [10.0.0.0/33], protocol: all", "14:13 invalid_ingress_rule_source_ip"),
            ("source: [010.0.0.0/8], protocol: all", "14:13 invalid_ingress_rule_source_ip"),
            ("source: [+/pod/a], protocol: all", "14:13 reference_kind_invalid"),
            ("source: [+/unit/a/private_ip], protocol: all", "14:13 reference_invalid"),
        ],
    );
}

#[test]
fn records_and_inputs() {
    check(
        |record| unit(&format!("---\nkind: domain\nname: d\nrecords:\n- {{{record}}}")),
        &[
            ("name: a..b, domain: +/domain/d, type: host", "14:10 domain_record_name_invalid"),
            ("name: a, type: host", "14:4 key_missing"),
            ("type: A, name: a, domain: +/domain/d", "14:10 unknown_domain_record_type"),
            (
                "select: all, type: host, name: a, domain: +/domain/d",
                "14:12 unknown_domain_record_select",
            ),
        ],
    );
    check(
        |input| {
            unit(&format!(
                "---\nkind: journal\ninputs:\n- {{key: a, type: file, path: /a}}\n- {{{input}}}"
            ))
        },
        &[
            ("type: file", "14:4 journal_key_missing, 14:4 log_path_missing"),
            ("key: a, type: systemd", "14:4 systemd_unit_missing, 14:9 journal_duplicate_key"),
            ("key: a b, type: pipe", "14:9 journal_key_invalid, 14:20 unknown_input_type"),
            ("unit: a;b, key: b, type: systemd", "14:10 systemd_unit_invalid"),
            ("path: log, key: b, type: file", "14:10 log_path_invalid"),
        ],
    );
}

#[test]
fn documents() {
    check(
        unit,
        &[
            ("---\nkind: firewall\ningress: []", "11:7 label_missing"),
            ("---\nkind: journal\n---\nkind: journal", "13:7 unit_document_duplicate"),
            ("---\nkind: volume", "11:7 unit_kind_invalid"),
            ("---\njust words", "11:1 unit_kind_invalid"),
            ("roles: [a\n---\nkind: volume", "10:10 yaml_invalid, 12:7 unit_kind_invalid"),
            ("roles:\n\t- a", "11:1 yaml_invalid"),
            ("roles: [é, *gone]", "10:12 yaml_invalid"),
            ("plan: !env PLAN", "10:7 yaml_invalid"),
            ("roles: [a\u{7}]", "10:10 yaml_invalid"),
        ],
    );
    check(
        str::to_owned,
        &[
            ("", "1:1 unit_resources_block_missing"),
            ("# Title\n```yaml\n```", "2:1 unit_resources_block_missing"),
            ("```yaml\nkind: journal\n```", "1:1 unit_machine_missing"),
            (
                "\n```yml\nkind: instance\n```",
                "2:1 unit_resources_block_missing, 2:1 yaml_fence_ignored",
            ),
        ],
    );
}

#[test]
fn attributes() {
    check(
        |attributes| {
            with_markdown(&format!("```shell {attributes}\n```\n```python {{service=taken}}\n```"))
        },
        &[
            ("{}", ""),
            ("{phase=relaod}", "12:17 block_phase_invalid"),
            ("{phase=}", "12:17 block_phase_invalid"),
            ("{phaze=reload}", "12:11 block_attributes_invalid"),
            ("{phase=stop, phase=stop}", "12:23 block_attributes_invalid"),
            ("{reload}", "12:10 block_attributes_invalid"),
            ("phase=reload", "12:10 block_attributes_invalid"),
            ("{phase=reload", "12:10 block_attributes_invalid"),
            ("{title=\"a, b\"}", "12:11 block_attribute_unknown"),
            ("{timeout=0s}", "12:19 block_timeout_invalid"),
            ("{timeout=1.5s}", "12:19 block_timeout_invalid"),
            ("{service=a/b}", "12:19 block_service_invalid"),
            ("{service=a, phase=reboot}", ""),
            ("{service=a, phase=initial}", "12:28 block_service_invalid"),
            ("{service=a, timeout=1s}", "12:30 block_service_invalid"),
            ("{service=taken}", "14:1 block_service_duplicate"),
            ("\na\0", "13:2 block_code_invalid"),
        ],
    );
}

#[test]
fn columns_count_characters_through_quotes_and_escapes() {
    check(
        unit,
        &[(
            r#"pods: [é😀, "\t", 'it''s', "x", 7]"#,
            "10:8 reference_invalid, 10:12 reference_invalid, 10:18 reference_invalid, \
             10:27 reference_invalid, 10:32 reference_invalid",
        )],
    );
}

#[test]
fn one_pass_finds_everything_and_suggests_the_fix() {
    let yaml = "secure_boot: true\nplan: +/paln/p\nnode: n1\ncloudType: linus";
    let text = unit(yaml).replace("vpc: +/vpc/v", "") + "```shell {phase=rebot}\n```\n```bash\n```";
    let file = parse_unit(&text);
    let helps: Vec<_> = file.diagnostics.iter().map(|it| it.help.as_deref().unwrap()).collect();
    assert_eq!(
        helps,
        [
            "write one such as `vpc: +/vpc/vpc`",
            "did you mean `secureBoot`?",
            "did you mean `plan`?",
            "write `+/node/n1`",
            "did you mean `linux`?",
            "did you mean `reboot`?",
            "to run it, write `shell` as its language; to show it, use `text` or `console`",
        ]
    );
    assert_eq!((file.spec, file.blocks.len()), (None, 1));
}

#[test]
fn a_syntax_error_names_lines_of_the_file() {
    let found = parse_unit(&unit("---\nname: \"open\nkind: journal")).diagnostics;
    assert!(found[0].message.ends_with("a quoted scalar from line 11"), "{found:?}");
}
