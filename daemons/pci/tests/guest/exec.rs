//! Commands that the host runs.

use pritunl_agent::{ExecEvent, ExecOutput, ExecRequest, Terminal};
use pritunl_spec::Phase::{Initial, Reload};

use crate::harness::{Machine, bash, collect, sh, soon};

async fn read_until(output: &mut ExecOutput, text: &str) {
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains(text) {
        match soon(output.next()).await {
            Some(ExecEvent::Stdout(data)) => seen.extend(data),
            other => panic!("{other:?} after {}", String::from_utf8_lossy(&seen)),
        }
    }
}

#[tokio::test]
async fn streams_statuses_and_carried_state_pass_through() {
    let machine = Machine::new([sh(Initial, "export colour=red; cd /tmp")]);
    let (_init, mut host) = machine.start().await;
    host.settled(1).await;
    let ran = host.run("echo $colour $PWD; echo oops >&2; exit 3").await;
    assert_eq!(ran, ("red /tmp\n".into(), "oops\n".into(), 3));
    assert_eq!(host.run("kill -9 $$").await.2, 137);
    for (command, expected) in [(&["missing"][..], 127), (&["/tmp"], 126), (&[], 127)] {
        let request = ExecRequest::new(command.iter().map(|word| word.to_string()).collect());
        let (_, err, status) = collect(host.agent.exec(request).1).await;
        assert_eq!((err.starts_with("pci: cannot run"), status), (true, expected));
    }

    let data: Vec<u8> = (0..=255).cycle().take(3_000_001).collect();
    let (mut input, output) = host.agent.exec(bash("cat"));
    let feed = async {
        input.write(&data).await.unwrap();
        input.close();
    };
    assert!(tokio::join!(feed, collect(output)).1 == (data.clone(), String::new(), 0));
}

#[tokio::test]
async fn a_command_ends_though_its_background_child_keeps_the_pipes() {
    let machine = Machine::new([]);
    let (_init, host) = machine.start().await;
    let script = "mkfifo /go /done; (cat /go; echo late; : >/done) & echo early";
    assert_eq!(host.output(script).await, "early\n");
    host.output(": >/go; cat /done").await;
}

#[tokio::test]
async fn a_stalled_command_and_a_log_flood_block_nothing() {
    let mut machine = Machine::new([sh(Initial, "yes & cat /dev/zero &"), sh(Reload, "true")]);
    let (_init, mut host) = machine.start().await;
    let (mut input, mut stalled) = host.agent.exec(bash("yes"));
    stalled.next().await;
    tokio::spawn(async move { input.write(&vec![0; 4 << 20]).await });
    assert_eq!(host.output("head -c 2000000 /dev/zero").await.len(), 2_000_000);
    host.agent.assign(machine.change_view("second"));
    assert!(host.settled(2).await.is_healthy());
}

#[tokio::test]
async fn dropping_the_output_hangs_up() {
    let machine = Machine::new([]);
    let (_init, host) = machine.start().await;
    let script = "mkfifo /hung; trap ': >/hung' HUP; sleep 600 & echo ready; wait";
    let (_input, mut output) = host.agent.exec(bash(script));
    read_until(&mut output, "ready").await;
    drop(output);
    host.output("cat /hung").await;
}

#[tokio::test]
async fn a_terminal_has_a_size_and_job_control() {
    let machine = Machine::new([]);
    let (_init, host) = machine.start().await;
    let mut request = bash("PS1='prompt> ' exec bash --norc");
    request.terminal = Some(Terminal::new(24, 80, "vt100"));
    let (mut input, mut output) = host.agent.exec(request);
    input.write(b"echo $TERM $(stty size)\n").await.unwrap();
    read_until(&mut output, "vt100 24 80").await;
    input.resize(50, 132);
    input.write(b"sh -c 'stty size; exec sleep 600'\n").await.unwrap();
    read_until(&mut output, "50 132").await;
    input.write(b"\x03").await.unwrap();
    read_until(&mut output, "prompt> ").await;
    input.write(b"exit\n").await.unwrap();
    assert_eq!(collect(output).await.2, 130);

    let mut request = bash("cat >/dev/null; seq 20000");
    request.terminal = Some(Terminal::new(24, 80, "vt100"));
    let (mut input, output) = host.agent.exec(request);
    input.write(b"half a line").await.unwrap();
    input.close();
    assert!(collect(output).await.0.ends_with(b"19999\r\n20000\r\n"));
}
