//! Booting, init's duties, and hosts that come and go.

use pritunl_agent::{Failure, Interface, LogLine};
use pritunl_spec::Phase::{Initial, Reboot, Reload};
use pritunl_spec::{Block, Language};

use crate::harness::{Machine, bash, sh};

/// Makes `eth0` and its peer `veth0`, which a fresh host has no `ip` for.
const ADD_ETH0: &str = r#"echo '10.9.9.9 mine' >/etc/hosts; ln -s /nowhere /etc/resolv.conf
python3 -c "
import socket, struct
def attribute(kind, data): return struct.pack('HH', 4 + len(data), kind) + data
def send(kind, flags, up, name, rest):
    body = struct.pack('8xII', up, up) + attribute(3, name.ljust(8, b'\0')) + rest
    netlink.send(struct.pack('IHH8x', 16 + len(body), kind, flags) + body)
    assert netlink.recv(999)[16:20] == bytes(4)
netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
send(16, 0x405, 0, b'eth0', attribute(18, attribute(1, b'veth')))
send(19, 5, 1, b'veth0', b'')""#;

#[tokio::test]
async fn the_guest_gets_its_name_addresses_and_routes() {
    for (gateway, gateway6) in [("10.1.0.1", "fd00::1"), ("10.2.0.1", "fe80::1")] {
        // Connecting a UDP socket picks a route and a source address, and sends nothing.
        let probe = "import socket
for family, target in (socket.AF_INET, '192.0.2.1'), (socket.AF_INET6, '2001:db8::1'):
    probe = socket.socket(family, socket.SOCK_DGRAM)
    probe.connect((target, 9))
    print(probe.getsockname()[0])
print(socket.gethostname())
server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(server.getsockname())";
        let mut machine = Machine::new([Block::new(Language::Python, Initial, probe)]);
        let (address, address6) = ("10.1.0.5/24".parse().unwrap(), "fd00::5/64".parse().unwrap());
        let mut interface =
            Interface::new(address, gateway.parse().unwrap(), address6, gateway6.parse().unwrap());
        interface.name_servers.push("10.1.0.2".parse().unwrap());
        machine.boot.network = Some(interface);
        machine.prepare = ADD_ETH0;
        let (_init, mut host) = machine.start().await;
        host.settled(1).await;
        assert_eq!(host.printed(), ["10.1.0.5", "fd00::5", "web-0"]);
        let files = host.output("cat /etc/hostname /etc/resolv.conf /etc/hosts").await;
        assert!(files.starts_with("web-0\nnameserver 10.1.0.2\n10.9.9.9 mine\n"), "{files}");
        assert!(files.contains("10.1.0.5 web-0"), "{files}");
    }
}

#[tokio::test]
async fn initial_runs_once_across_power_cuts() {
    let mut machine = Machine::new([
        sh(Initial, "echo one; [ -e /mended ] || exit 3"),
        sh(Reboot, "echo every"),
        sh(Initial, "[ -e /cut ] || { : >/cut; echo waiting; sleep 600; }; echo two"),
    ]);
    machine.start().await.1.line("waiting").await;
    for expected in [&["every", "two"][..], &["every"]] {
        let (_init, mut host) = machine.start().await;
        assert_eq!(host.settled(1).await.failures, [Failure::new(Initial, 10, "exit status 3")]);
        assert_eq!(host.printed(), expected);
    }

    std::fs::write(machine.path("/mended"), "").unwrap();
    machine.assignment.retries = 1;
    let (init, mut host) = machine.start().await;
    assert!(host.status(|status| status.retries == 1).await.is_healthy());
    drop(init);

    std::fs::write(machine.path("/.pci/progress.json"), "{").unwrap();
    let (_init, mut host) = machine.start().await;
    host.settled(1).await;
    assert!(host.printed()[0].starts_with("cannot read /.pci") && host.printed()[1..] == ["every"]);
}

#[tokio::test]
async fn children_start_clean_and_orphans_are_reaped() {
    let mut machine = Machine::new([
        // The C library keeps signals 32 and 33 for itself, so only the first 28 are compared.
        sh(
            Initial,
            "ls /proc/self/fd | xargs; grep -E 'Sig(Blk|Ign)' /proc/self/status | cut -c18-",
        ),
        sh(Initial, "cat /proc/self/oom_score_adj; echo $PWD $HOME $LANG"),
        sh(Initial, "for i in {1..50}; do (true &); done; exit 7"),
    ]);
    machine.prepare = "exec 7</dev/null; trap '' HUP";
    let (_init, mut host) = machine.start().await;
    assert_eq!(host.settled(1).await.failures, [Failure::new(Initial, 30, "exit status 7")]);
    assert_eq!(
        host.printed()[..5],
        ["0 1 2 3", "0000000", "0000000", "500", "/root /root C.UTF-8"]
    );
    host.output("until all=(/proc/[0-9]*); [ ${#all[@]} = 2 ]; do :; done").await;
}

#[tokio::test]
async fn blocks_run_without_bash_and_fail_clearly_without_python() {
    let mut machine = Machine::new([
        sh(
            Initial,
            "echo ${BASH_VERSION-sh}; trap 'echo bye' EXIT; export a=\"it's\nhere\"; exit 0",
        ),
        Block::new(Language::Python, Initial, "pass"),
        sh(Initial, "set -u; (export a=no; exit 0); cd /tmp; false"),
        sh(Initial, "echo $a $PWD; false; exit"),
    ]);
    machine.prepare = "for name in bash python3; do
        while path=$(PATH=/usr/local/bin:/usr/bin:/bin command -v $name) && [ -f $path ]; do
            mount --bind /dev/null $path
        done
    done";
    let (_init, mut host) = machine.start().await;
    let failures = [(20, "python3 is not installed"), (40, "exit status 1")];
    let failures = failures.map(|(line, reason)| Failure::new(Initial, line, reason));
    assert_eq!(host.settled(1).await.failures, failures);
    host.lines.retain(|line| line.source != "pci");
    assert_eq!(host.printed(), ["sh", "bye", "it's here /tmp"]);
}

#[tokio::test]
async fn init_survives_running_out_of_descriptors() {
    let mut machine = Machine::new([sh(Reload, "echo ran")]);
    let (_init, mut host) = machine.start().await;
    host.settled(1).await;
    let script = "prlimit -p 1 -n12: && echo low && read -r; prlimit -p 1 -n1024:";
    let (input, mut output) = host.agent.exec(bash(script));
    output.next().await;
    host.agent.assign(machine.change_view("second"));
    assert!(host.settled(2).await.failures[0].reason.starts_with("cannot start"));
    drop(input);
    while output.next().await.is_some() {}
    host.agent.assign(machine.change_view("third"));
    assert!(host.settled(3).await.is_healthy());
}

#[tokio::test]
async fn a_listening_host_gets_every_line() {
    let machine = Machine::new([sh(Initial, "seq 200000")]);
    let (_init, mut host) = machine.start().await;
    host.until(|host| host.lines.last().is_some_and(|line| line.text == "200000")).await;
    assert_eq!(host.lines.len(), 200_000);
}

#[tokio::test]
async fn the_guest_carries_on_without_a_host() {
    let mut machine = Machine::new([
        sh(Initial, "mkfifo /go /done; echo waiting; cat /go; seq 200000"),
        sh(Initial, "pci get +/instance/self/name; : >/done"),
        sh(Reload, "echo reload $(pci get +/instance/self/name)"),
    ]);
    let (_init, mut host) = machine.start().await;
    host.line("waiting").await;
    drop(host);
    tokio::task::yield_now().await;
    std::fs::write(machine.path("/go"), "").unwrap();
    std::fs::read(machine.path("/done")).unwrap();

    let mut replaced = machine.attach().await;
    replaced.settled(1).await;
    assert!(replaced.printed()[0].starts_with("dropped "));
    assert!(replaced.printed().ends_with(&["200000", "first", "reload first"]));

    machine.change_view("second");
    let mut host = machine.attach().await;
    host.settled(2).await;
    assert_eq!(host.lines, [LogLine::new("reload:30", "reload second")]);
}
