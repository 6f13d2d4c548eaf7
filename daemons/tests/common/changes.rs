//! Commits, migrations, rollouts, checks and plans, on running guests.

use std::collections::BTreeSet;
use std::fs;
use std::io::read_to_string;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use pritunl_api::Health;

use crate::lab::{Lab, echo_service, http};

#[test]
fn a_migration_reloads_at_once_and_leaves_the_rest_for_the_next_boot() {
    let lab = Lab::new();
    let blocks = |n: u32| {
        let trace =
            |phase| format!("```shell {{phase={phase}}}\necho {phase} {n} >> /trace\n```\n");
        ["initial", "reboot", "reload"].map(trace).concat() + &echo_service(7)
    };
    let files = "files: [{source: site, path: /srv/site}]\n";
    lab.write("pod/site/old", "old");
    lab.write("pod/resources.yaml", "kind: secret\nname: word\ndata: {value: granted}");
    lab.unit("pod/app", files, &blocks(1));
    lab.pods("up pod --detach").ok();
    assert_eq!(lab.sh("app", ": > /trace; cat /srv/site/*"), "old");

    fs::remove_file(lab.path("pod/site/old")).unwrap();
    let script = lab.write("pod/site/new", "#!/bin/sh\necho new\n");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let more = "secrets: [+/secret/word]\n\
        nodePorts: [{protocol: tcp, externalPort: 30711, internalPort: 7}]\n";
    lab.unit("pod/app", &format!("{files}{more}"), &blocks(2));
    lab.pods("apply pod --wait").ok();
    let diff = lab.pods("diff app").ok();
    assert!(
        diff.contains("\n-echo reload 1 >> /trace\n") && diff.contains("\n+echo new"),
        "{diff}"
    );

    let said = lab.pods("migrate app --wait").ok();
    let when = "at once: reload blocks, files, node ports, grants; \
        at the next boot: reboot blocks; only by replacement: initial blocks";
    assert!(said.contains(when), "{said}");
    let seen =
        lab.sh("app", "cat /trace; : > /trace; /srv/site/*; pci get +/secret/word/data.value");
    assert_eq!(seen, "reload 2\nnew\ngranted");
    assert!(!read_to_string(TcpStream::connect("127.0.0.1:30711").unwrap()).unwrap().is_empty());
    assert_eq!(lab.deployment("app/0").awaiting_reboot, ["reboot blocks"]);

    lab.try_sh("app", "reboot");
    lab.deployment_when("app/0", |it| {
        it.awaiting_reboot.is_empty() && it.status == Health::Healthy
    });
    assert_eq!(lab.sh("app", "cat /trace"), "reboot 2\nreload 2");
    assert!(lab.pods("events app").ok().contains("as `reboot` was run in the guest"));

    lab.write("pod/resources.yaml", "kind: secret\nname: word\n---\nkind: disk\nname: d\nsize: 1");
    lab.unit("pod/app", "mounts: [{path: /d, disks: [+/disk/d]}]\n", "");
    lab.pods("apply pod").ok();
    lab.pods("migrate app").fails(&["cannot be migrated", "changes disks", "--replace"]);
    assert_eq!(lab.deployment("app/0").status, Health::Healthy);
}

#[test]
fn a_replacing_rollout_of_the_example_drops_no_request() {
    let Some(lab) = Lab::as_root() else { return };
    lab.copy_example("web");
    lab.pods("up web --detach").ok();
    lab.edit("web/web.md", "Hello", "Welcome");
    let greeting = || http("127.0.0.1:30080", "GET", "").split(' ').next().unwrap().to_owned();
    let mut seen = BTreeSet::from([greeting()]);
    std::thread::scope(|scope| {
        let rollout = scope.spawn(|| lab.pods("apply web --rollout --wait").ok());
        while !rollout.is_finished() {
            seen.insert(greeting());
        }
    });
    assert_eq!(Vec::from_iter(seen), ["Hello", "Welcome"]);
    assert_eq!([greeting(), greeting()], ["Welcome"; 2]);

    lab.pods("rollback web --wait").ok();
    assert_eq!([greeting(), greeting()], ["Hello"; 2]);
}

#[test]
fn checks_decide_health_and_who_may_start() {
    let lab = Lab::new();
    let check = "healthChecks:\n  - {type: command, command: cat /ready, interval: 200ms, \
        timeout: 5m, failures: 1, startPeriod: 1h}\n";
    lab.unit("pod/db", check, "");
    lab.unit("pod/app", "count: 0\nafter: [+/unit/db]\n", "");
    lab.unit("idle/idle", "count: 0\n", "");
    lab.pods("up idle --detach").ok();
    lab.pods("apply pod").ok();
    lab.pods("scale app 1").ok();
    let says = |name, text: &str| {
        lab.deployment_when(name, |it| it.detail.as_ref().is_some_and(|it| it.contains(text)))
    };
    says("db/0", "waiting for check");
    says("app/0", "waiting for `db`");

    lab.sh("db", "touch /ready");
    lab.pods("scale app 1 --wait").ok();
    lab.sh("db", "rm /ready");
    assert_eq!(says("db/0", "No such file").status, Health::Unhealthy);
    assert_eq!(lab.sh("app", "pci get +/unit/db/healthy_private_ips"), "");
}

#[test]
fn files_are_copied_and_followed() {
    let lab = Lab::new();
    let journal = "---\nname: j\nkind: journal\ninputs: [{key: audit, type: file, path: /audit}]\n";
    lab.unit("pod/app", journal, "```shell\necho from a block\n```");
    lab.pods("up pod --detach").ok();
    lab.write("tree/a b/-file", [0, 255, 10]);
    lab.pods("cp tree app:/srv").ok();
    lab.pods("cp app:/srv/tree copy").ok();
    assert_eq!(fs::read(lab.path("copy/a b/-file")).unwrap(), [0, 255, 10]);
    lab.pods("cp app:/none copy").fails(&["No such file"]);

    lab.sh("app", "echo first >> /audit");
    assert_eq!(lab.logs_until("app --stream audit", "first"), ["first"]);
    lab.sh("app", "mv /audit /audit.1; echo rotated > /audit");
    lab.logs_until("app --stream audit", "rotated");
}

#[test]
fn the_primary_fails_over_and_a_plan_starts_the_old_one_again() {
    let lab = Lab::new();
    let plan =
        "kind: plan\nname: up\nstatements: [\"IF instance.state == 'stopped' THEN 'start'\"]";
    lab.write("pod/resources.yaml", plan);
    lab.unit("pod/db", "count: 2\nfailover: primary\nplan: +/plan/up\n", "");
    lab.pods("up pod --detach").ok();
    let primary = lab.sh("db/1", "pci set-primary; pci get +/unit/db/primary");
    assert_eq!(primary, lab.deployment("db/1").id);

    lab.try_sh("db/1", "poweroff");
    lab.deployment_when("db/0", |it| it.primary);
    assert!(!lab.deployment_when("db/1", |it| it.status == Health::Healthy).primary);
    assert!(lab.pods("events db/1").ok().contains("reboot: its plan says `IF instance.state"));
}
