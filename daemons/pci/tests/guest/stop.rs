//! Stopping, whoever asks for it.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use pritunl_agent::{Exit, Terminal};
use pritunl_spec::Phase::{Initial, Reboot, Stop};

use crate::harness::{Machine, bash, sh};

/// How the kernel reports that the init of a PID namespace restarted, or powered off.
const RESTARTED: Option<i32> = Some(1);
const POWERED_OFF: Option<i32> = Some(2);

#[tokio::test]
async fn stop_blocks_run_first_and_then_every_process_gets_sigterm() {
    let server =
        |name| format!("trap 'echo {name} ends; exit' TERM; sleep 600 & echo {name}; wait");
    let machine = Machine::new([
        sh(Reboot, &server("service")).with_service("web"),
        sh(Reboot, &format!("setsid bash -c \"{}\" &", server("daemon"))),
        sh(Initial, "echo slow; sleep 600"),
        sh(Stop, "pci get +/instance/self/name"),
    ]);
    let (mut init, mut host) = machine.start().await;
    let mut shell = bash("exec bash --norc");
    shell.terminal = Some(Terminal::new(24, 80, "dumb"));
    let mut shell = host.agent.exec(shell);
    shell.1.next().await;
    host.until(|host| host.lines.len() == 3).await;
    host.lines.clear();

    host.agent.stop();
    assert_eq!(host.exit().await, Exit::PowerOff);
    host.lines.retain(|line| line.source != "initial:30");
    host.lines[1..].sort_by(|a, b| a.text.cmp(&b.text));
    assert_eq!(host.printed(), ["first", "daemon ends", "service ends"]);
    assert_eq!(host.statuses.last().unwrap().failures, []);
    assert_eq!(init.0.wait().unwrap().signal(), POWERED_OFF);
}

#[tokio::test]
async fn what_ignores_sigterm_is_killed() {
    let stubborn = "trap '' TERM; echo ready; sleep 600";
    let mut machine = Machine::new([
        sh(Reboot, stubborn).with_service("web"),
        sh(Reboot, &format!("({stubborn}) & {stubborn}")),
        sh(Stop, "sleep 600"),
    ]);
    machine.assignment.stop_timeout = Duration::from_millis(100);
    let (_init, mut host) = machine.start().await;
    host.until(|host| host.lines.len() == 3).await;
    host.agent.stop();
    assert_eq!(host.exit().await, Exit::PowerOff);
}

#[tokio::test]
async fn an_initial_block_may_end_in_reboot() {
    let machine = Machine::new([sh(Initial, "echo one; reboot"), sh(Initial, "echo two")]);
    let (mut init, mut host) = machine.start().await;
    host.until(|host| host.requested == Some(Exit::Reboot)).await;
    host.agent.stop();
    assert_eq!((host.exit().await, host.printed()), (Exit::Reboot, vec!["one"]));
    assert_eq!(init.0.wait().unwrap().signal(), RESTARTED);

    let (_init, mut host) = machine.start().await;
    host.settled(1).await;
    assert_eq!(host.printed(), ["two"]);
}

#[tokio::test]
async fn a_request_is_carried_out_when_the_host_does_not_answer() {
    let machine = Machine::new([sh(Initial, "halt"), sh(Stop, "echo stopping")]);
    let (_init, mut host) = machine.start().await;
    assert_eq!((host.exit().await, host.requested), (Exit::PowerOff, Some(Exit::PowerOff)));
    assert_eq!(host.printed(), ["stopping"]);
}

#[tokio::test]
async fn a_request_is_carried_out_with_no_host() {
    let machine = Machine::new([
        sh(Initial, "mkfifo /go; echo waiting; cat /go; pci reboot"),
        sh(Stop, ": >/stopped"),
    ]);
    let (mut init, mut host) = machine.start().await;
    host.line("waiting").await;
    drop(host);
    tokio::task::yield_now().await;
    std::fs::write(machine.path("/go"), "").unwrap();
    assert_eq!(init.0.wait().unwrap().signal(), RESTARTED);
    assert!(machine.path("/stopped").exists());
}
