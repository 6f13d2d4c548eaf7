//! What valid units mean.

use std::time::Duration;

use pritunl_spec::{Block, Language, Phase, Span, UnitSpec, parse_unit};
use serde_json::json;

use crate::{COMPLETE, problems, spec, unit, with_markdown};

#[test]
fn every_machine_key_is_read() {
    assert_eq!(parse_unit(COMPLETE).diagnostics, []);
    let expected = r#"{
        "name": "shop", "kind": "instance", "count": 3, "failover": "primary",
        "plan": "+/plan/restart", "zones": ["+/zone/north-1"], "addresses": [], "node": "+/node/rack7",
        "shape": "+/shape/medium", "vpc": "+/vpc/main", "subnet": "+/subnet/front",
        "image": "+/build/shop-base:1.10", "roles": ["storefront", "2024"],
        "processors": 4, "memory": 2048, "disk_size": 25, "cloud_type": "linux_legacy",
        "uefi": true, "secure_boot": false, "tpm": true, "vnc": false, "gui": true,
        "dhcp_server": false, "delete_protection": true, "skip_source_dest_check": false,
        "host_address": true, "public_address": false, "public_address6": true,
        "stop_timeout": {"secs": 90, "nanos": 0},
        "mounts": [
            {"name": "assets", "path": "/srv/assets", "source": {"host_path": "/mnt/assets"}, "read_only": false},
            {"name": null, "path": "/srv/orders", "source": {"disks": ["+/disk/orders"]}, "read_only": false}
        ],
        "node_ports": [
            {"protocol": "tcp", "external_port": 30443, "internal_port": 443},
            {"protocol": "udp", "external_port": 30443, "internal_port": 8443}
        ],
        "certificates": ["+/certificate/shop.example"], "secrets": ["+/secret/payments"],
        "pods": ["+/pod/stock"], "after": [], "files": [], "health_checks": [],
        "own_image": null, "supplies": {"account": null, "variables": [], "folders": []}
    }"#;
    assert_eq!(json!(spec(COMPLETE).machine), expected.parse::<serde_json::Value>().unwrap());
}

#[test]
fn the_other_documents_are_read() {
    let spec = spec(COMPLETE);
    let edge = |addresses| json!({"unit": {"unit": "+/unit/edge", "addresses": addresses}});
    assert_eq!(
        json!(spec.firewall.unwrap().ingress),
        json!([
            {"protocol": "tcp", "ports": {"start": 443, "end": 443}, "sources": [
                {"network": "10.20.0.0/16"}, {"network": "2001:db8::7/128"}, edge("private"), edge("host")
            ]},
            {"protocol": "udp", "ports": {"start": 5000, "end": 5100}, "sources": [{"network": "192.0.2.9/32"}]},
            {"protocol": "icmp", "ports": null, "sources": [{"network": "::/0"}]},
        ])
    );
    assert_eq!(
        json!(spec.domain.unwrap().records),
        json!([{"name": "www.eu", "domain": "+/domain/example", "addresses": "cloud_public6", "select": "primary"}])
    );
    assert_eq!(
        json!(spec.journal.unwrap().inputs),
        json!([
            {"key": "server", "source": {"systemd": {"unit": "shop@1.service"}}},
            {"key": "orders", "source": {"file": {"path": "/var/log/orders.log"}}},
        ])
    );
}

#[test]
fn blocks_keep_their_order_lines_and_attributes() {
    let shell = |phase, code, line| Block::new(Language::Shell, phase, code).with_line(line);
    assert_eq!(
        spec(COMPLETE).blocks,
        [
            shell(Phase::Initial, "mkdir -p /srv/shop\n", 95),
            Block::new(Language::Python, Phase::Reload, "print(\"réassort\")\n")
                .with_line(99)
                .with_timeout(Duration::from_secs(30)),
            shell(Phase::Reboot, "exec /srv/shop/serve\n", 103).with_service("server"),
            shell(Phase::Stop, "sync\n", 107),
        ]
    );
}

#[test]
fn attributes_may_be_spaced_and_quoted() {
    for info in [
        "shell{phase=reload,timeout=2}",
        " shell  { phase = \"Reload\" , timeout='2s' }  ",
        "shell {timeout=2000ms phase=reload}",
    ] {
        let block = spec(&with_markdown(&format!("```{info}\n```\n"))).blocks.remove(0);
        assert_eq!(
            (block.phase, block.timeout),
            (Phase::Reload, Some(Duration::from_secs(2))),
            "{info}"
        );
    }
}

#[test]
fn a_spec_survives_storage() {
    let spec = spec(COMPLETE);
    assert_eq!(serde_json::from_value::<UnitSpec>(json!(spec)).unwrap(), spec);
}

#[test]
fn what_is_empty_is_not_written() {
    let text = unit("uefi:\nplan: \"\"\nroles: ~\nprocessors: 0\n---\n# nothing\n---");
    assert_eq!(parse_unit(&text).diagnostics, []);
    assert_eq!(spec(&text).machine, spec(&unit("")).machine);
    assert_eq!(spec(&text).machine.uefi, None);
}

#[test]
fn scalars_keep_their_spelling_as_text() {
    let machine =
        spec(&unit("roles: [1.10, 007, 0x1F, yes, True, \"a\\u00e9\"]\nmemory: 1_024")).machine;
    assert_eq!(machine.roles, ["1.10", "007", "0x1F", "yes", "True", "aé"]);
    assert_eq!(machine.memory, Some(1024));
}

#[test]
fn warnings_say_what_was_done() {
    let text = unit("memory: 64\nsecrets: [+/secret/db/data]").replace("instance", "Image");
    let machine = spec(&text).machine;
    assert_eq!((machine.count, machine.memory), (0, Some(256)));
    assert_eq!(machine.secrets[0].to_string(), "+/secret/db");
    assert_eq!(
        problems(&text),
        ["4:8 count_ignored", "10:9 memory_raised", "11:11 reference_part_ignored"]
    );
}

#[test]
fn aliases_and_merges_are_expanded() {
    let text = unit(
        "---\nkind: firewall\nname: f\ningress:\n- &web {protocol: tcp, port: 80, source: &lan [10.0.0.0/8]}\n\
         - {port: 443, <<: *web}\n- {protocol: icmp, source: *lan}",
    );
    let rules = spec(&text).firewall.unwrap().ingress;
    assert_eq!((rules[1].protocol, rules[1].ports.unwrap().start), (rules[0].protocol, 443));
    assert_eq!([&rules[1].sources, &rules[2].sources], [&rules[0].sources; 2]);
}

#[test]
fn spans_lead_to_values() {
    let file = parse_unit(COMPLETE);
    let written = |path| {
        let Span { line, column, length, .. } = file.span(path);
        let line = COMPLETE.lines().nth(line as usize - 1).unwrap();
        line.chars().skip(column as usize - 1).take(length as usize).collect::<String>()
    };
    for (path, text) in [
        ("machine.zone", "+/zone/north-1"),
        ("machine.uefi", "yes"),
        ("machine.secrets.0", "+/secret/payments"),
        ("machine.secrets.9", "secrets"),
        ("machine.nodePorts.1.internalPort", "8443"),
        ("machine.nothing.at.all", "instance"),
        ("firewall.ingress.0.source.2", "+/unit/edge"),
        ("firewall.ingress.2.source.0", "\"::/0\""),
        ("domain", "domain"),
        ("journal", "journal"),
    ] {
        assert_eq!(written(path), text, "{path}");
    }
}

#[test]
fn the_examples_in_the_reference_are_valid() {
    let page = include_str!("../../../docs/spec.md");
    let between =
        |text: &'static str, from, to| text.split_once(from).unwrap().1.split_once(to).unwrap().0;
    assert_eq!(parse_unit(between(page, "````markdown\n", "````")).diagnostics, []);
    let resources =
        between(between(page, "## `resources.yaml`", "## Commit id"), "```yaml\n", "```");
    assert_eq!(pritunl_spec::parse_resources(resources).diagnostics, []);
}
