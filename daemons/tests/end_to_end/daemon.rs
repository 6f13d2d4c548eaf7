//! `podsd`, and daemons that die.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::lab::{Lab, Running, family, host_state, is_running, kill, run};

fn podsd(lab: &Lab) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", "exec \"$0\" \"$@\" 2>&1", env!("CARGO_BIN_EXE_podsd")]);
    command
        .env("PODS_HOME", lab.home())
        .env_remove("PODS_RUNTIME")
        .env("PODS_KERNEL", "/no/kernel")
        .stderr(Stdio::null());
    command
}

#[test]
fn podsd_needs_leave_to_use_sandboxes_and_is_restarted_under_its_guests() {
    let lab = Lab::new();
    assert!(run(&mut podsd(&lab), b"").stdout.contains("--runtime sandbox"));
    let start = || {
        let mut daemon = Running::start(podsd(&lab).args(["--runtime", "sandbox"]));
        daemon.read_until("listening");
        daemon
    };
    let mut daemon = start();
    assert_eq!(lab.daemon_pid(), daemon.pid());
    assert!(run(podsd(&lab).args(["--runtime", "sandbox"]), b"").stdout.contains("already using"));
    for name in ["api.sock", "store.redb", "sealing.key", "guests"] {
        let mode = fs::metadata(lab.home().join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }

    lab.unit("pod/app", "", "");
    lab.pods("apply pod --wait").ok();
    lab.sh("app", "touch /run/this-boot");
    assert_eq!(daemon.end(Signal::TERM), Some(0));
    let _daemon = start();
    lab.sh("app", "test -e /run/this-boot");
    lab.pods("down").ok();
}

#[test]
fn down_cleans_up_after_a_killed_daemon() {
    cleans_up(&Lab::new());
}

#[test]
fn down_cleans_up_after_an_ordinary_users_killed_daemon() {
    cleans_up(&Lab::as_ordinary_user(""));
}

fn cleans_up(lab: &Lab) {
    let before = host_state();
    lab.unit("pod/app", "count: 2\n", "```shell {phase=stop}\necho gracefully > /stopped\n```");
    lab.pods("up pod --detach").ok();
    let processes = family(lab.daemon_pid());
    kill(processes[0]);
    lab.pods("status").fails(&["no daemon is running"]);

    lab.pods("down").ok();
    assert!(!processes.into_iter().any(is_running));
    assert_eq!(host_state(), before);
    lab.pods("up pod --detach").ok();
    assert_eq!(lab.sh("app/1", "cat /stopped"), "gracefully");
}

#[test]
fn an_interrupted_first_boot_resumes_at_the_unfinished_block() {
    let lab = Lab::new();
    let blocks = "```shell\necho first >> /trace\n```\n\
        ```shell\necho second >> /trace\n[ -e /seen ] || { touch /seen; echo waiting; sleep 1000000; }\n```";
    lab.unit("pod/app", "count: 0\n", blocks);
    lab.pods("up pod --detach").ok();
    lab.pods("scale app 1").ok();
    lab.logs_until("app", "waiting");

    let is_init = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("pci\0init"))
    };
    kill(family(lab.daemon_pid()).into_iter().find(is_init).unwrap());
    lab.logs_until("app", "the guest died");
    lab.pods("scale app 1 --wait").ok();
    assert_eq!(lab.sh("app", "cat /trace"), "first\nsecond\nsecond");
}

#[test]
fn up_says_why_it_falls_back_to_sandboxes_and_keeps_to_them() {
    let lab = Lab::new();
    lab.unit("pod/app", "", "");
    let up = |more: &str| {
        let mut command = lab.command(&format!("up pod --detach --kernel /no/kernel {more}"));
        run(command.env_remove("PODS_RUNTIME"), b"")
    };
    up("--runtime microvm").fails(&["cannot run microVMs: "]);
    assert!(up("").stderr.contains("runtime: sandbox, as microVMs cannot run here: "));
    lab.pods("down").ok();
    up("--runtime microvm").fails(&["made on the sandbox runtime"]);
    assert!(up("").stderr.contains("sandbox, which the existing deployments were made on"));
}
