//! What a unit may count on, whatever it runs on.

use std::io::read_to_string;
use std::net::{TcpStream, UdpSocket};

use pritunl_api::{Health, Outlook};

use crate::lab::{Lab, echo_service, kill, run};

#[tokio::test]
async fn the_runtime_passes_the_suite_that_other_backends_use() {
    use pritunl_node::{Preference, Qemu, StaticProgram, conformance};

    let Some(lab) = Lab::as_root() else { return };
    let [agent, monitor] = [("pci", pods::AGENT), ("pods-monitor", pods::MONITOR)]
        .map(|(name, bytes)| StaticProgram::install(&lab.path(name), bytes).unwrap());
    let [kernel, qemu_kernel] = ["PODS_KERNEL", "PODS_QEMU_KERNEL"]
        .map(|it| std::env::var_os(it).map(std::path::PathBuf::from));
    let qemu = Qemu::new(lab.path("guests/qemu"), &agent).kernel(qemu_kernel).emulate(true);
    let preference = match crate::RUNTIME {
        "sandbox" => Preference::Sandbox,
        "microvm" => Preference::MicroVm,
        _ => Preference::Qemu,
    };
    let mut options = pritunl_node::MicroVmOptions::default();
    options.kernel = kernel;
    let choice = preference.choose(&lab.path("guests"), &options, &agent, &monitor, qemu);
    let runtime = choice.unwrap().runtime;
    let network = pritunl_net::LinuxNetwork::builder(lab.path("network")).open().await.unwrap();
    assert_eq!(runtime.name(), crate::RUNTIME);
    conformance::lifecycle(&*runtime, &network).await;
    conformance::blocks(&*runtime, &network).await;
    pritunl_node::halt(&*runtime, &network).await.unwrap();
}

#[test]
fn test_blocks_see_what_other_blocks_left() {
    let lab = Lab::new();
    lab.unit(
        "pod/app",
        "",
        "```shell\nexport MARK=set\n```\n```shell {phase=test}\ntest $MARK = set\n```",
    );
    assert!(lab.pods("test pod").ok().ends_with("1 passed, 0 failed\n"));
}

#[test]
fn phases_run_in_order_and_the_root_persists() {
    let lab = Lab::new();
    let blocks = r#"
```shell {phase=reload}
echo reload >> /trace
```
```shell
echo initial >> /trace
export NOTE=$'it\'s "two"\nlines é'
cd /srv
```
```python {phase=reboot}
print("reboot", file=open("/trace", "a"), flush=True)
export("SEEN", os.environ.get("NOTE", "nothing") + " in " + os.getcwd())
```
```shell {phase=stop}
echo "stop $(pci get +/unit/app/private_ips)" >> /trace
```
"#;
    lab.unit("pod/app", "", blocks);
    lab.pods("up pod --detach").ok();
    let first = lab.deployment("app/0");
    assert_eq!(first.runtime, crate::RUNTIME);
    assert_eq!(lab.sh("app", "echo \"$SEEN\""), "it's \"two\"\nlines é in /srv");
    assert_eq!(lab.sh("app", "cat /trace; : > /trace"), "reload\ninitial\nreboot");

    // Its address is withdrawn before its stop block runs.
    let one_more_boot = "stop \nreload\nreboot";
    lab.pods("reboot app --wait").ok();
    assert_eq!(lab.sh("app", "cat /trace; : > /trace"), one_more_boot);

    lab.pods("down").ok();
    lab.pods("up pod --detach").ok();
    assert_eq!(lab.sh("app", "cat /trace"), one_more_boot);
    let again = lab.deployment("app/0");
    assert_eq!((again.id, again.private_ips), (first.id, first.private_ips));
}

#[test]
fn a_guest_can_reboot_itself_and_power_itself_off() {
    let lab = Lab::new();
    lab.unit(
        "pod/app",
        "",
        "```shell {phase=reboot}\necho >> /boots; echo boot $(wc -l < /boots)\n```",
    );
    lab.pods("up pod --detach").ok();
    lab.try_sh("app", "reboot");
    lab.logs_until("app", "boot 2");
    lab.deployment_when("app/0", |it| it.status == Health::Healthy);

    lab.try_sh("app", "poweroff");
    let off = lab.deployment_when("app/0", |it| it.outlook == Outlook::Failed);
    assert!(off.detail.unwrap().contains("powered itself off"));
    lab.try_sh("app", "true").fails(&["not running"]);
    lab.pods("reboot app --wait").ok();
    assert_eq!(lab.sh("app", "wc -l < /boots"), "3");
}

#[test]
fn a_failed_block_is_named_and_can_be_retried() {
    let lab = Lab::new();
    let blocks = "```shell\necho checking\ntest -e /mended || exit 3\n```\n```shell\necho later >> /trace\n```";
    lab.unit("pod/app", "", blocks);
    lab.pods("up pod --detach")
        .fails(&["initial block at line 11 failed: exit status 3", "checking"]);
    lab.logs_until("app", "checking");
    lab.pods("retry app --wait").fails(&["line 11"]);

    lab.sh("app", "touch /mended");
    lab.pods("retry app --wait").ok();
    assert_eq!(lab.deployment("app/0").status, Health::Healthy);
    assert_eq!(lab.sh("app", "cat /trace"), "later");
}

#[test]
fn a_secret_reloads_its_readers_and_nobody_else_sees_it() {
    let lab = Lab::new();
    let set = |value: &str| {
        lab.pods_with_input("secret set db", format!(r#"{{"word": "{value}"}}"#).as_bytes()).ok()
    };
    let reload = r#"```shell {phase=reload}
echo "reload $(pci get +/secret/db/data.word | rev)"
if [ -p /gate ]; then read -r < /gate; rm /gate; fi
```"#;
    lab.unit("pod/reader", "secrets: [+/secret/db]\n", reload);
    lab.unit("other/bystander", "", reload);
    set("swordfish-1");
    lab.pods("up pod --detach").ok();
    lab.pods("apply other --wait").ok();

    // Any number of changes during a run queue one more.
    lab.sh("reader", "mkfifo /gate");
    set("swordfish-2");
    lab.logs_until("reader", "reload 2");
    set("swordfish-3");
    set("swordfish-4");
    assert_eq!(lab.sh("reader", "pci get +/secret/db/data.word; echo > /gate"), "swordfish-4");
    assert_eq!(set("swordfish-4"), "no changes\n");
    lab.pods("apply pod --wait").ok();
    let runs = [1, 2, 4].map(|number| format!("reload {number}-hsifdrows\n")).concat();
    assert_eq!(lab.pods("logs reader").ok(), runs);

    assert_eq!(lab.pods("logs bystander").ok().matches("reload").count(), 1);
    assert_eq!(lab.sh("bystander", "pci get +/secret/db/data.word; pci get +/unit/reader/id"), "");
    lab.try_sh("bystander", "pci get --strict +/secret/db/data").fails(&["granted"]);

    lab.pods("down").ok();
    let mut search = std::process::Command::new("grep");
    assert_eq!(run(search.args(["-rl", "swordfish"]).arg(lab.home()), b"").stdout, "");
}

#[test]
fn exec_passes_streams_status_and_a_terminal() {
    let lab = Lab::new();
    lab.unit("pod/app", "", "```shell\ncat\nyes > /dev/null &\nkill $!\n```");
    lab.pods("up pod --detach").ok();

    let ran = lab.try_sh("app", "echo out; echo err >&2; exit 7");
    assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (Some(7), "out\n", "err\n"));
    assert_eq!(lab.pods("exec app -- no-such-program").status, Some(127));

    let text = String::from_iter((0..200_000).map(|number| format!("{number}\n")));
    assert!(lab.pods_with_input("exec app -- cat", text.as_bytes()).ok() == text);

    assert_eq!(lab.pods("exec app -- tty").stdout, "not a tty\n");
    assert!(lab.pods("exec -t app -- tty").ok().contains("/dev/pts/"));
    assert_eq!(lab.sh("app", "hostname; id -u"), "app\n0");
}

#[test]
fn a_service_is_supervised_and_stopped_gracefully() {
    let lab = Lab::new();
    let blocks = r#"
```shell {service=worker}
trap 'echo terminated >> /trace; exit' TERM
echo $$ > /run/worker.pid
echo >> /starts; echo "start $(wc -l < /starts)"
while true; do sleep 1000 & wait; done
```
```shell {service=stubborn}
trap '' TERM
exec sleep 1000000
```
```shell {phase=stop}
kill -0 "$(cat /run/worker.pid)" && echo "stop block, worker up" >> /trace
```
"#;
    lab.unit("pod/app", "stopTimeout: 3s\n", blocks);
    lab.pods("up pod --detach").ok();
    lab.logs_until("app", "start 1");
    lab.sh("app", "kill -9 $(cat /run/worker.pid)");
    lab.logs_until("app", "start 2");

    lab.pods("reboot app --wait").ok();
    assert_eq!(lab.sh("app", "cat /trace"), "stop block, worker up\nterminated");
}

#[test]
fn firewalls_follow_units_and_roles_and_node_ports_bypass_them() {
    let lab = Lab::new();
    let yaml = "roles: [monitored]
nodePorts:
  - {protocol: tcp, externalPort: 30701, internalPort: 7}
  - {protocol: udp, externalPort: 30701, internalPort: 7}
---
name: rules
kind: firewall
ingress:
  - {protocol: tcp, port: 5-7, source: [+/unit/friend, +/unit/friend/private_ips6]}
";
    lab.unit("pod/server", yaml, &[echo_service(7), echo_service(9)].concat());
    lab.unit("pod/friend", "count: 0\n", "");
    lab.unit("pod/stranger", "", "");
    let by_role = "kind: firewall\nname: probes\nroles: [monitored]\n\
        ingress: [{protocol: tcp, port: 9, source: [10.0.0.0/8, 'fd00::/8']}]";
    lab.write("pod/resources.yaml", by_role);
    lab.pods("up pod --detach").ok();
    lab.pods("scale friend 1 --wait").ok();

    let (server, friend) = (lab.deployment("server/0"), lab.deployment("friend/0"));
    let families =
        [(server.private_ips, friend.private_ips), (server.private_ips6, friend.private_ips6)];
    for (server, friend) in families.map(|(a, b)| (a[0].to_string(), b[0].to_string())) {
        assert_eq!(lab.sh("friend", &format!("cat < /dev/tcp/{server}/7")), friend);
        assert!(lab.is_dropped("stranger", (&server, 7), (&server, 9)));
    }

    assert!(!read_to_string(TcpStream::connect("127.0.0.1:30701").unwrap()).unwrap().is_empty());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_read_timeout(Some(std::time::Duration::from_secs(600))).unwrap();
    udp.send_to(b"?", "127.0.0.1:30701").unwrap();
    assert!(udp.recv(&mut [0; 99]).unwrap() > 0);

    // The stranger's next deployment takes over the friend's address, but not its welcome.
    let (server, reused) = (lab.address("server/0"), lab.address("friend/0"));
    lab.pods("destroy friend --wait").ok();
    lab.pods("scale stranger 2 --wait").ok();
    assert_eq!(lab.address("stranger/1"), reused);
    assert!(lab.is_dropped("stranger/1", (&server, 7), (&server, 9)));
}

#[test]
fn guests_outlive_a_killed_daemon() {
    let lab = Lab::new();
    lab.write("pod/resources.yaml", "kind: secret\nname: word\ndata: {value: one}");
    let yaml = "secrets: [+/secret/word]\n\
        nodePorts: [{protocol: tcp, externalPort: 30702, internalPort: 7}]\n";
    let reload = "```shell {phase=reload}\necho word $(pci get +/secret/word/data.value)\n```\n";
    lab.unit("pod/app", yaml, &(echo_service(7) + reload));
    lab.pods("up pod --detach").ok();
    lab.sh("app", "touch /run/this-boot");

    lab.logs_until("app", "word one");
    kill(lab.daemon_pid());
    lab.pods("up pod --detach").ok();
    lab.sh("app", "test -e /run/this-boot");
    assert!(!read_to_string(TcpStream::connect("127.0.0.1:30702").unwrap()).unwrap().is_empty());
    lab.pods_with_input("secret set word", br#"{"value": "two"}"#).ok();
    assert_eq!(lab.logs_until("app", "word two"), ["word one", "word two"]);
}
