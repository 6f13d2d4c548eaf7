//! The `pci` commands.

use std::process::Command;

use pritunl_spec::Phase::{Initial, Reboot, Reload};

use crate::harness::{Machine, sh};

#[test]
fn misuse_exits_with_2() {
    let misuses: [&[&str]; 6] = [
        &[],
        &["gte"],
        &["get"],
        &["get", "--jsn", "x"],
        &["service", "signal", "a", "NO"],
        &["init"],
    ];
    for arguments in misuses {
        let output = Command::new(env!("CARGO_BIN_EXE_pci")).args(arguments).output().unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(2), &b""[..]), "{arguments:?}");
    }
}

#[tokio::test]
async fn get_prints_raw_or_json_and_is_lenient_unless_strict() {
    let machine = Machine::new([]);
    let (_init, host) = machine.start().await;
    assert_eq!(host.output("pci get +/instance/self/roles").await, "a,b");
    assert_eq!(host.output("pci get /instance/self/roles --json").await, "[\"a\",\"b\"]\n");
    for query in ["+/secret/none/data", "+/instance/self/none", "nonsense"] {
        for (flag, expected) in [("", 0), ("--strict", 1)] {
            let (out, err, status) = host.run(&format!("pci get {flag} {query}")).await;
            assert_eq!((&*out, err.starts_with("pci: "), status), ("", true, expected));
        }
    }
    assert_eq!(host.output("stat -c %a /run/pci").await, "700\n");
    let (_, err, status) = host.run("pci init --listen-fd 3").await;
    assert_eq!((&*err, status), ("pci: cannot be init: this process is not PID 1\n", 1));
}

#[tokio::test]
async fn get_sees_changes_in_mid_run_and_they_queue_one_reload() {
    let mut machine = Machine::new([
        sh(Initial, "mkfifo /go; echo waiting; cat /go; pci get +/instance/self/name"),
        sh(Reload, "echo reload"),
    ]);
    let (_init, mut host) = machine.start().await;
    host.line("waiting").await;
    for name in ["second", "third", "fourth"] {
        host.agent.assign(machine.change_view(name));
        assert_eq!(host.output("pci get +/instance/self/name").await, name);
    }
    host.output(": >/go").await;
    host.settled(4).await;
    assert_eq!(host.printed(), ["waiting", "fourth", "reload", "reload"]);
}

#[tokio::test]
async fn blocks_restart_and_signal_services_without_flapping_health() {
    let server = "trap 'echo reloaded' HUP; trap 'sleep 0.1; echo drained; exit' TERM
echo ready; while :; do sleep 600 & wait; done";
    let mut machine = Machine::new([
        sh(
            Initial,
            &format!("set -e; cat >/server <<'END'\n{server}\nEND\npci service restart web"),
        ),
        sh(Reboot, "bash /server; echo wrapper went on").with_service("web"),
        sh(Reload, "set -e; [ ! -e /restart ] || { pci service restart web; : >/restarted; }"),
    ]);
    let (_init, mut host) = machine.start().await;
    host.line("ready").await;
    host.status(|status| status.is_healthy()).await;
    host.output("pci service signal web; : >/restart").await;
    host.line("reloaded").await;

    host.statuses.clear();
    host.agent.assign(machine.change_view("second"));
    host.settled(2).await;
    host.until(|host| host.lines.len() == 5).await;
    assert_eq!(
        host.printed(),
        ["pci: `web` has yet to start", "ready", "reloaded", "drained", "ready"]
    );
    assert!(host.statuses.iter().all(|status| status.is_healthy()));
    let table = "NAME  STATE  RESTARTS  LAST EXIT\nweb   up     0         -\n";
    assert_eq!(host.output("pci service list").await, table);
    assert_eq!(host.run("pci service restart db").await.2, 1);
}
