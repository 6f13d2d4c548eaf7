//! Three nodes in their own network namespaces, on a real etcd.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use pritunl_api::{Health, Status};
use serde_json::json;

use crate::browser::Browser;
use crate::images::{busybox_root, unit_on};
use crate::jobs::{duty, job};
use crate::lab::{Lab, Ran, echo_service, family, host, host_state, http, is_running, kill, run};

struct Cluster(Lab);

impl Cluster {
    /// Starts what is not running.
    fn up(&self, arguments: &str) -> String {
        self.0.pods(&format!("cluster up --lease 5 {arguments}")).ok()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.home().join("cluster").join(name)
    }

    fn pods(&self, node: u8, arguments: &str) -> Ran {
        run(self.0.command(arguments).env("PODS_HOME", self.path(&format!("node{node}"))), b"")
    }

    fn sh(&self, node: u8, target: &str, script: &str) -> Ran {
        let mut command = self.0.command(&format!("exec {target} -- sh -c"));
        run(command.arg(script).env("PODS_HOME", self.path(&format!("node{node}"))), b"")
    }

    fn status_when(&self, node: u8, wanted: impl Fn(&Status) -> bool) -> Status {
        Lab::status_in(&self.path(&format!("node{node}")), wanted)
    }

    /// Waits until a node sees `web` healthy on these nodes, and on no others.
    fn web_is_on(&self, node: u8, expected: &str) -> Status {
        self.status_when(node, |status| homes(status, "web") == expected)
    }

    fn pid(&self, name: &str) -> u32 {
        fs::read_to_string(self.path(&format!("{name}.pid"))).unwrap().parse().unwrap()
    }

    /// A node's daemon, guests and keepers.
    fn processes(&self, node: u8) -> Vec<u32> {
        family(self.status_when(node, |_| true).daemon.pid)
    }

    fn set_link(&self, node: u8, state: &str) {
        host(&format!(
            "nsenter --net --target {} ip link set node{node} {state}",
            self.pid("switch")
        ));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let down = self.0.pods("cluster down");
        if !std::thread::panicking() {
            return drop(down.ok());
        }
        for node in 1..=3 {
            let log = fs::read_to_string(self.path(&format!("node{node}/daemon.log")));
            let _ = writeln!(std::io::stderr(), "node{node}:\n{}", log.unwrap_or_default());
        }
    }
}

/// The numbers of the nodes of a unit's healthy deployments.
fn homes(status: &Status, unit: &str) -> String {
    let all = status.units.iter().filter(|it| it.name == unit).flat_map(|it| &it.deployments);
    let healthy = all.filter(|it| it.status == Health::Healthy);
    let mut numbers = Vec::from_iter(healthy.map(|it| it.node.replace("node", "")));
    numbers.sort();
    numbers.concat()
}

fn page(node: u8) -> String {
    http(&format!("198.19.255.{node}:30080"), "GET", "")
}

/// Every request to a node's balancer must succeed for as long as `trouble` lasts.
fn serving(node: u8, trouble: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while page(node).starts_with("Hello from") && !is_over.load(Ordering::Relaxed) {
                // A pace, which leaves the processors to the cluster.
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            assert!(is_over.load(Ordering::Relaxed), "a wrong page");
        });
        let _stop = Stop(&is_over);
        trouble();
    });
}

#[test]
fn the_example_serves_through_a_dead_node_a_partition_and_a_restart_of_etcd() {
    let Some(cluster) = Lab::as_root().map(Cluster) else { return };
    let untouched = host_state();
    cluster.0.copy_example("web");
    assert!(cluster.up("web").contains("balancer is at http://198.19.255."));
    let status = cluster.status_when(1, |_| true);
    assert_eq!(BTreeSet::from_iter(status.deployments().map(|it| &it.node)).len(), 3);
    cluster.pods(2, "scale web 3 --wait").ok();
    cluster.pods(3, "scale balancer 3 --wait").ok();
    cluster.web_is_on(3, "123");
    assert_eq!(BTreeSet::from_iter((0..3).map(|_| page(3))).len(), 3);
    assert!(cluster.pods(3, "node list").ok().contains("node1  ready, leader"));

    serving(3, || {
        cluster.processes(1).into_iter().for_each(kill);
        cluster.status_when(3, |it| ["223", "233"].contains(&&*homes(it, "web")));
        assert!(cluster.pods(2, "node list").ok().contains("node1  lost"));
        cluster.up("");
        cluster.status_when(1, |it| it.deployments().count() == 6);
    });

    let (old, guests) = (cluster.status_when(2, |_| true), cluster.processes(2));
    let stranded = Vec::from_iter(old.deployments().filter(|it| it.node == "node2"));
    serving(3, || {
        cluster.set_link(2, "down");
        let moved = |it: &Status| homes(it, "web").len() == 3 && !homes(it, "web").contains('2');
        let status = cluster.status_when(3, moved);
        let addresses = BTreeSet::from_iter(status.deployments().map(|it| it.private_ips[0]));
        assert_eq!(addresses.len(), status.deployments().count(), "no address twice");
        assert!(stranded.iter().all(|it| addresses.contains(&it.private_ips[0])));
        assert_eq!(cluster.sh(2, &stranded[0].name, "echo alive").ok(), "alive\n");
        cluster.pods(2, "scale web 9").fails(&["etcd"]);

        cluster.set_link(2, "up");
        cluster.status_when(2, |it| it.deployments().all(|it| it.node != "node2"));
        assert!(
            guests.iter().filter(|it| is_running(**it)).count() <= 2,
            "the daemon and a keeper"
        );
    });

    let ids = |status: Status| Vec::from_iter(status.deployments().map(|it| it.id.clone()));
    let before = ids(cluster.status_when(3, |it| homes(it, "balancer").len() == 3));
    serving(3, || {
        kill(cluster.pid("etcd"));
        // Each waits five seconds for etcd, so together they outlast a lease.
        for node in [1, 3] {
            cluster.pods(node, "scale web 9").fails(&["etcd"]);
        }
        assert_eq!(cluster.sh(2, "web/0", "echo alive").ok(), "alive\n");
        cluster.up("");
        cluster.pods(1, "scale web 4 --wait").ok();
    });
    let after = ids(cluster.status_when(2, |it| homes(it, "web").len() == 4));
    assert!(before.iter().all(|it| after.contains(it)) && after.len() == 7, "nobody was replaced");

    cluster.0.pods("cluster down").ok();
    assert_eq!(host_state(), untouched);
}

#[test]
fn a_drain_and_a_rollout_lose_no_request() {
    let Some(cluster) = Lab::as_root().map(Cluster) else { return };
    cluster.0.copy_example("web");
    // So that a request to a backend that has stopped fails.
    cluster.0.edit("web/balancer.md", "range(len(backends))", "range(1)");
    cluster.0.edit("web/balancer.md", "count: 1", "count: 1\nnode: +/node/node1");
    cluster.up("web");
    cluster.web_is_on(1, "23");
    serving(1, || {
        cluster.pods(2, "node drain node3").ok();
        cluster.status_when(2, |it| it.deployments().all(|it| it.node != "node3"));
        cluster.0.edit("web/web.md", "Two small", "Some small");
        cluster.pods(3, "apply web").ok();
        cluster.pods(3, "rollout web --replace --wait").ok();
    });
    let daemon = cluster.processes(3)[0];
    cluster.pods(1, "node remove node3").ok();
    let process = rustix::process::Pid::from_raw(daemon.cast_signed()).unwrap();
    if let Ok(process) = rustix::process::pidfd_open(process, rustix::process::PidfdFlags::empty())
    {
        let ended = rustix::event::PollFd::new(&process, rustix::event::PollFlags::IN);
        rustix::event::poll(&mut [ended], None).unwrap();
    }
    assert!(!cluster.pods(1, "node list").ok().contains("node3"));
}

#[test]
fn guests_builds_and_names_are_reached_from_any_node() {
    let Some(cluster) = Lab::as_root().map(Cluster) else { return };
    let lab = &cluster.0;
    cluster.up("--nodes 2");
    busybox_root(lab, "tiny");
    cluster.pods(1, "image import tiny tiny").ok();
    unit_on(
        lab,
        "pod/base",
        "tiny",
        "count: 0\nnode: +/node/node2\n",
        "```shell\necho v1 > /made\n```\n",
    );
    lab.edit("pod/base.md", "kind: instance", "kind: image");
    cluster.pods(1, "apply pod").ok();
    cluster.pods(1, "build base").ok();
    unit_on(lab, "pod/app", "x", "node: +/node/node1\n", "```shell\ncat /made\n```\n");
    lab.edit("pod/app.md", "+/image/x", "+/build/base");
    cluster.pods(2, "apply pod --wait").ok();
    assert!(cluster.pods(2, "logs app").ok().contains("v1"));
    assert_eq!(cluster.sh(2, "app", "cat /sys/class/net/eth0/mtu; exit 3").stdout, "1450\n");

    let rules = "node: +/node/node2\n---\nname: rules\nkind: firewall\n\
        ingress: [{protocol: tcp, port: 7, source: [0.0.0.0/0, '::/0']}]\n";
    lab.unit("far/echo", rules, &echo_service(7));
    lab.edit("far/echo.md", "vpc/vpc\nsubnet: +/subnet/primary", "vpc/far\nsubnet: +/subnet/all");
    let networks = "{kind: vpc, name: far, network: 10.8.0.0/16, multicast: 239.1.1.1}\n---\n\
        {kind: subnet, name: all, vpc: +/vpc/far, network: 10.8.1.0/24, min_networks: 10}\n";
    lab.write("far/resources.yaml", networks);
    let egress = "node: +/node/node1\n---\nname: rules\nkind: firewall\n\
        egress: [{protocol: tcp, port: 7, destination: [+/unit/echo]}]\n";
    lab.unit("near/client", egress, "");
    for arguments in ["apply far --wait", "apply near --wait"] {
        cluster.pods(1, arguments).ok();
    }
    let look_up = || cluster.sh(2, "client", "getent ahostsv4 echo.far.internal");
    assert_eq!(look_up().stdout, "");
    let link = "---\n{kind: connection, name: both, vpcs: [+/vpc/far, +/vpc/vpc]}";
    lab.write("far/resources.yaml", format!("{networks}{link}"));
    cluster.pods(2, "apply far --wait").ok();
    assert!(look_up().ok().starts_with("10.8.1.3 "));
    let status = cluster.status_when(1, |_| true);
    let client = status.deployments().find(|it| it.name == "client/0").unwrap();
    let seen = cluster.sh(2, "client", "bash -c 'cat < /dev/tcp/10.8.1.3/7'").ok();
    assert_eq!(seen, client.private_ips[0].to_string());

    let home = cluster.path("node1");
    let mut plugin = Command::new(crate::cni::PLUGIN);
    plugin.args(["config", "jobs", "--network", "10.9.0.0/24", "--match", ".*2"]);
    let settings = crate::cni::settings(&run(plugin.env("PODS_HOME", home), b"").ok());
    let only = json!([{"name": "node2", "address": "198.19.255.2", "segment": 0}]);
    assert_eq!(settings["members"], only);

    // What a dead daemon left goes even without etcd.
    let processes = cluster.processes(2);
    kill(processes[0]);
    kill(cluster.pid("etcd"));
    cluster.pods(2, "up far").fails(&["belongs to a node of a cluster"]);
    lab.pods("cluster down").ok();
    assert!(!processes.into_iter().any(is_running));
}

#[test]
fn a_single_host_moves_into_etcd_with_its_guests_and_secrets() {
    let Some(cluster) = Lab::as_root().map(Cluster) else { return };
    let lab = &cluster.0;
    lab.write("pod/resources.yaml", "kind: secret\nname: db\ndata: {password: swordfish}");
    lab.unit("pod/app", "secrets: [+/secret/db]\n", "");
    lab.pods("up pod --detach").ok();
    lab.sh("app", "echo kept > /file");

    // The trial cluster lends its etcd.
    cluster.up("--nodes 1");
    lab.pods("cluster init keys").ok();
    lab.pods("cluster init keys").fails(&["has a sealing key already"]);
    lab.pods("cluster certify keys local 198.19.255.254").ok();
    for file in ["ca.pem", "node.pem", "node.key"] {
        lab.write(
            &format!("etcd/{file}"),
            fs::read(cluster.path(&format!("tls/node1/{file}"))).unwrap(),
        );
    }
    let plain = "--tls keys/local --etcd https://198.19.255.253:2379";
    let etcd =
        format!("{plain} --etcd-ca etcd/ca.pem --etcd-cert etcd/node.pem --etcd-key etcd/node.key");
    let up = |prefix: &str| {
        lab.pods(&format!(
            "up pod --detach --listen 198.19.255.254:7400 {etcd} --etcd-prefix {prefix}"
        ))
    };
    let import = format!("cluster import {etcd} --etcd-prefix /moved");
    lab.pods(&import).fails(&["a daemon is already using"]);
    lab.pods("down").ok();
    up("/moved").fails(&["`pods cluster import`"]);
    lab.pods(&format!("cluster import {plain}")).fails(&["certificate"]);
    lab.pods(&format!("cluster import {etcd}")).fails(&["already has a cluster"]);
    lab.pods(&import).ok();

    lab.pods("up pod --detach").fails(&["`--etcd`"]);
    up("/typo").fails(&["etcd has nothing under /typo"]);
    up("/pods").fails(&["needs the sealing key"]);
    up("/moved").ok();
    assert_eq!(lab.sh("app", "cat /file; pci get +/secret/db/data.password"), "kept\nswordfish");
    assert!(lab.pods("node list").ok().contains("local  ready"));
    let stored = host(&format!(
        "cd '{}'; cat member/wal/*.wal | grep -ac swordfish || true",
        cluster.path("etcd").display()
    ));
    assert_eq!(stored, "0\n");
}

#[test]
fn each_occurrence_runs_once_though_the_leader_dies() {
    let Some(cluster) = Lab::as_root().map(Cluster) else { return };
    let lab = &cluster.0;
    let yaml = "schedule: every second\nhistory: 1000\noverlap: allow";
    job(lab, "pod/tick", yaml, "```shell\npci get +/instance/self/id\n```\n");
    cluster.up("pod");
    let nodes: serde_json::Value = cluster.pods(1, "node list --json").ok().parse().unwrap();
    let leader = nodes["nodes"].as_array().unwrap().iter().position(|it| it["leader"] == true);
    let leader = u8::try_from(leader.unwrap() + 1).unwrap();
    let other = leader % 3 + 1;
    let runs_after = |count| {
        duty(&cluster.status_when(other, |it| duty(it, "tick").run_count > count), "tick").run_count
    };
    let before = runs_after(2);
    cluster.processes(leader).into_iter().for_each(kill);
    runs_after(runs_after(before) + 4);

    let runs: pritunl_api::Runs =
        serde_json::from_str(&cluster.pods(other, "runs tick --json").ok()).unwrap();
    assert!(runs.runs.is_sorted_by(|a, b| a.occurrence < b.occurrence), "{runs:#?}");
    // A run with a second guest would have printed two ids.
    assert!(runs.runs.iter().all(|it| [0, 25].contains(&it.output.len())), "{runs:#?}");
    assert!(
        runs.runs.iter().any(|it| it.number > before + 1 && !it.output.is_empty()),
        "{runs:#?}"
    );
}

#[test]
fn the_console_of_one_node_reaches_a_guest_on_another_over_tls() {
    let Some(cluster) = Lab::as_root().map(Cluster) else { return };
    cluster.0.unit("pod/web", "node: +/node/node2\n", "```shell\necho from afar\n```");
    cluster.up("pod --nodes 2");
    let token = cluster.pods(1, "token create operator --cluster").ok();
    let browser = Browser::start();
    let nodes: serde_json::Value =
        serde_json::from_str(&cluster.pods(1, "node list --json").ok()).unwrap();
    browser.open(&format!("https://{}", nodes["nodes"][0]["api"].as_str().unwrap()));
    browser.replace("[name=token]", "", &token);
    browser.press("web");
    browser.see("figure.succeeded .output", "from afar");
    browser.press("web/0");
    browser.see(".chart b", "MiB");
    browser.press("Terminal");
    browser.see("[role=status]", "Connected");
    browser.keys("echo on $(pci get +/node/self/name)\n");
    browser.see(".terminal", "on node2");
    browser.press("Nodes");
    browser.press("Actions for node1");
    browser.press("Drain");
    browser.confirm("Drain", "node1");
    browser.see("tr", "drained");
    assert!(cluster.pods(1, "audit").ok().contains("/terminal"));
    assert!(!cluster.pods(2, "audit").ok().contains("/terminal"));
}
