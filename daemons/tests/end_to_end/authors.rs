//! `pods new`, `test`, `explain` and `reach`, and what is generated for shells.

use std::process::Command;

use rustix::process::Signal;

use crate::lab::{Lab, Running, echo_service, host, host_state, http, run};

fn leftovers(lab: &Lab) -> usize {
    let entries = lab.home().read_dir().unwrap().flatten();
    entries.filter(|it| it.file_name().to_string_lossy().starts_with("test-")).count()
}

#[test]
fn a_new_pod_serves_a_page_and_is_tested_beside_its_running_copy() {
    let lab = Lab::as_ordinary_user("");
    lab.pods("new demo").ok();
    lab.pods("new demo").fails(&["not empty"]);
    lab.pods("new a,b").fails(&["name the folder"]);
    lab.pods("new 1e3").ok();
    assert_eq!(lab.pods("check 1e3").stderr.matches("warning").count(), 0);
    lab.pods("up demo --detach").ok();
    let (running, before) = (lab.deployment("demo/0"), host_state());
    let page = || http(&format!("127.0.0.1:{}", running.node_ports[0].external_port), "GET", "");
    assert!(page().contains("Hello from demo"));

    assert!(lab.pods("test demo").ok().ends_with("1 passed, 0 failed\n"));
    assert_eq!((leftovers(&lab), host_state()), (0, before));
    assert!(page().contains(&running.private_ips[0].to_string()));
    assert!(!lab.pods("logs demo").ok().contains("test:"));
}

#[test]
fn a_failure_of_any_kind_fails_the_test_and_leaves_nothing() {
    let lab = Lab::new();
    let before = host_state();
    let blocks = "```shell {phase=test}\necho the reason; false\ntrue\n```\n\
        ```shell {phase=test}\ntest $(pci get +/secret/db/data.user) = shop\n```";
    lab.unit("pod/app", "secrets: [+/secret/db]\n", blocks);
    lab.write("db.json", r#"{"user": "shop"}"#);
    lab.pods("test pod").fails(&["+/secret/db"]);
    let ran = lab.pods("test pod --secret db=db.json");
    for text in ["app/0 line 12: FAILED: exit status 1", "| the reason", "1 passed, 1 failed"] {
        assert!(ran.stdout.contains(text), "{ran:?}");
    }
    ran.fails(&[]);
    let ran = lab.pods("test pod --secret db=db.json --json");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["failed"], 1);

    lab.unit("pod/app", "", "```shell\nexit 7\n```");
    lab.pods("test pod").fails(&["exit status 7"]);
    lab.unit(
        "pod/app",
        "",
        "```shell {phase=test}\n```\n```shell {phase=test}\nsleep 1000000\n```",
    );
    lab.pods("test pod --timeout 1s").fails(&["timed out"]);
    lab.unit("pod/a", "", "```shell {phase=test}\ntrue\n```");
    let mut test = Running::start(&mut lab.command("test pod"));
    test.read_until("ok, in");
    assert_eq!(test.end(Signal::INT), Some(1));
    assert_eq!((leftovers(&lab), host_state()), (0, before));
}

#[test]
fn explain_and_reach_agree_with_what_guests_find() {
    let lab = Lab::new();
    let firewall = "---\nname: rules\nkind: firewall\ningress:\n\
        - {protocol: tcp, port: 80, source: [+/unit/friend]}\n\
        - {protocol: tcp, port: 81, source: [10.0.0.0/8]}\n";
    lab.unit("pod/server", firewall, &(echo_service(80) + &echo_service(81)));
    lab.unit("pod/friend", "secrets: [+/secret/db]\n", "");
    lab.unit("pod/other", "", "");
    lab.write("pod/resources.yaml", "kind: secret\nname: db\ndata: {password: hunter2}");
    lab.pods("up pod --detach").ok();

    let server = lab.address("server/0");
    for (from, is_dropped, reason) in [
        ("friend", false, "ingress rule 1 of `rules`, at line 14"),
        ("other", true, "no ingress rule of `server` matches"),
    ] {
        let said = lab.pods(&format!("reach {from} server 80"));
        assert!(said.stdout.contains(reason), "{said:?}");
        assert_eq!(said.status, Some(is_dropped.into()));
        assert_eq!(lab.is_dropped(from, (&server, 80), (&server, 81)), is_dropped);
    }
    lab.pods("reach friend server http").fails(&["write a port"]);

    for (unit, query) in [
        ("friend", "+/unit/server/private_ips"),
        ("friend", "+/unit/nobody/private_ips"),
        ("friend", "+/instance/self/name"),
        ("other", "+/secret/db/data.password"),
    ] {
        let (said, found) = (
            lab.pods(&format!("explain {unit} {query}")),
            lab.try_sh(unit, &format!("pci get --strict {query}")),
        );
        assert_eq!(said.status == Some(0), found.status == Some(0), "{said:?}");
        assert!(said.stdout.lines().next().unwrap().ends_with(found.stdout.trim()), "{said:?}");
    }
    assert!(lab.pods("explain other +/secret/db").ok().contains("until `secrets` lists"));
    let secret = lab.pods("explain friend +/secret/db/data.password --json").ok();
    assert!(secret.contains("not shown") && !secret.contains("hunter2"), "{secret}");
}

#[test]
fn bash_completes_a_command_and_every_command_has_a_manual_page() {
    let lab = Lab::new();
    let script = lab.pods("completions bash").ok()
        + "\nCOMP_WORDS=(pods expl); COMP_CWORD=1; _pods pods expl pods; echo ${COMPREPLY[@]}";
    assert_eq!(run(&mut Command::new("bash"), script.as_bytes()).ok(), "explain\n");
    lab.pods("man pages").ok();
    let pages = host(&format!("ls {}", lab.path("pages").display()));
    for name in ["pods.1", "podsd.1", "pods-test.1", "pods-disk-list.1"] {
        assert!(pages.lines().any(|it| it == name), "{pages}");
    }
    assert!(std::fs::read_to_string(lab.path("pages/podsd.1")).unwrap().contains("PODS_CONSOLE"));
}
