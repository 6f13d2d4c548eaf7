use std::fs;
use std::path::Path;

use pritunl_net::Transport::{Tcp, Udp};
use pritunl_net::{NetError, Network, Plug, Topology, probe};
use rustix::process::{Pid, Signal, kill_process};

use crate::kernel::{Ns, index, sysctl};
use crate::lab::{
    Lab, as_root, at, builder, everything, wait, with_keeper, without_capabilities,
    without_privilege,
};
use crate::packets::{arrived, ask_udp, on_host, serve};

fn has_link(guest: &Ns) -> bool {
    guest.links().contains(&"eth0".into())
}

fn exists(pid: i64) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

fn host_state() -> (Vec<String>, String, String, String) {
    let routes = fs::read_to_string("/proc/thread-self/net/fib_trie").unwrap();
    (Ns::current().links(), Ns::current().nft("list ruleset"), routes, sysctl("ipv4/ip_forward"))
}

fn a_restart_keeps_the_living_and_removes_orphans() {
    let mut lab = Lab::new();
    let (a, b) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, everything()));
    let (orphan, orphan_vpc) = (lab.guest("a", 4, vec![]), lab.guest("b", 2, vec![]));
    serve(&a, "a2");
    serve(&b, "a3");
    lab.publish(Udp, 30000, &["a2"]);
    let flow = on_host("127.0.0.1");
    assert_eq!(ask_udp(&flow, at("127.0.0.1", 30000)), "a2");
    let (client, server) = (a.udp(7), b.udp(9));
    let round_trip = || {
        client.send_to(b"?", at("10.0.0.3", 9)).unwrap();
        server.send_to(b"!", arrived(&server).unwrap().1).unwrap();
        arrived(&client).unwrap();
    };
    let (keepers, link, facts) = (lab.keepers(), a.run(|| index("eth0")), lab.network.facts());

    let (state, mut wanted) = lab.stop();
    round_trip();
    wanted.vpcs.remove("b");
    wanted.endpoints.retain(|key, _| ["a2", "a3"].contains(&key.as_str()));
    wanted.endpoints.get_mut("a3").unwrap().ingress.clear();
    let mut lab = Lab::open(state, wanted);
    assert!(has_link(&orphan) && a.pings("10.0.0.3"));
    lab.publish(Udp, 30000, &["a3"]);

    round_trip();
    assert_eq!(a.tcp_to(at("10.0.0.3", 81), &b, 81), None);
    assert_eq!(ask_udp(&flow, at("127.0.0.1", 30000)), "a3");
    assert_eq!(
        (lab.keepers(), a.run(|| index("eth0")), lab.network.facts()),
        (vec![keepers[0]], link, facts)
    );
    assert!(!has_link(&orphan) && !has_link(&orphan_vpc) && !exists(keepers[1]));
}

#[test]
fn restarts_as_root() {
    as_root(a_restart_keeps_the_living_and_removes_orphans);
}

#[test]
fn restarts_without_privilege() {
    without_privilege(a_restart_keeps_the_living_and_removes_orphans);
}

#[test]
fn teardown_leaves_nothing_even_after_a_crash() {
    as_root(|| {
        let before = host_state();
        let mut lab = Lab::new();
        for crash in [false, true] {
            let guests = [lab.guest("a", 2, everything()), lab.guest("b", 2, vec![])];
            let address = lab.give_host_address("a2", 2);
            lab.publish(Tcp, 30000, &["a2"]);
            assert!(Ns::current().pings(address));
            let keepers = lab.keepers();
            if crash {
                lab = Lab::open(lab.stop().0, Topology::default());
            }
            wait(lab.network.teardown()).unwrap();
            assert_eq!(host_state(), before);
            assert!(!guests.iter().any(has_link) && !keepers.into_iter().any(exists));
            std::net::TcpListener::bind("0.0.0.0:30000").unwrap();
            wait(lab.network.teardown()).unwrap();
        }
    });
}

#[test]
fn dropping_without_a_keeper_removes_everything() {
    as_root(|| {
        let (before, state) = (host_state(), tempfile::tempdir().unwrap());
        let mut lab = Lab {
            network: wait(builder(state.path()).open()).unwrap(),
            wanted: Topology::default(),
            state,
        };
        let guest = lab.guest("a", 2, vec![]);
        drop(lab);
        assert!(host_state() == before && !has_link(&guest));
    });
}

#[test]
fn a_keeper_inherits_nothing_and_a_dead_one_is_replaced() {
    as_root(|| {
        let _inheritable = rustix::io::dup(std::io::stderr()).unwrap();
        let mut lab = Lab::new();
        let _guest = lab.guest("a", 2, everything());
        let address = lab.give_host_address("a2", 2);
        let keeper = lab.keepers()[0];
        let pid = Pid::from_raw(keeper.try_into().unwrap()).unwrap();
        assert_eq!(rustix::process::getsid(Some(pid)).unwrap(), pid);
        let only_null = || {
            let mut open = fs::read_dir(format!("/proc/{keeper}/fd")).unwrap().flatten();
            open.all(|fd| {
                fs::read_link(fd.path()).is_ok_and(|target| target == Path::new("/dev/null"))
            })
        };
        // It opens its own libraries as it starts.
        assert!((0..100_000).any(|_| only_null()));

        let (state, wanted) = lab.stop();
        kill_process(pid, Signal::KILL).unwrap();
        rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty()).unwrap();
        let lab = Lab::open(state, wanted);
        lab.apply();
        let _guest = lab.boot("a2");
        assert!(Ns::current().pings(address));
    });
}

#[test]
fn connect_replaces_an_old_link_and_refuses_bad_input() {
    as_root(|| {
        let mut lab = Lab::new();
        let (a, first_boot) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, everything()));
        let no_namespace = Plug::Namespace(fs::File::open("/dev/null").unwrap().into());
        assert!(matches!(
            wait(lab.network.connect("a3", no_namespace)),
            Err(NetError::System { .. })
        ));
        assert!(matches!(
            wait(lab.network.connect("a9", Ns::new().plug())),
            Err(NetError::UnknownEndpoint(_))
        ));
        assert!(a.pings("10.0.0.3"));

        lab.wanted.vpcs.get_mut("a").unwrap().mtu = 1400;
        lab.apply();
        let second_boot = lab.boot("a3");
        assert!(!has_link(&first_boot) && a.udp_to(at("10.0.0.3", 9), &second_boot, 9).is_some());
        assert_eq!(second_boot.run(|| sysctl("ipv6/conf/eth0/mtu")), "1400");
    });
}

#[test]
fn an_unchanged_or_invalid_topology_touches_nothing() {
    as_root(|| {
        let mut lab = Lab::new();
        let _guest = lab.guest("a", 2, everything());
        let vpc = lab.vpc();
        let rules = || [&vpc, &Ns::current()].map(|ns| ns.nft("--handle list ruleset"));
        let before = rules();
        lab.apply();
        lab.wanted.vpcs.clear();
        assert!(matches!(lab.try_apply(), Err(NetError::Invalid { .. })));
        assert_eq!(rules(), before);
    });
}

#[test]
fn bad_state_and_a_missing_keeper_are_errors() {
    as_root(|| {
        let state = tempfile::tempdir().unwrap();
        let network =
            wait(builder(state.path()).keeper("/nonexistent".into(), vec![]).open()).unwrap();
        assert!(matches!(wait(with_keeper(state.path()).open()), Err(NetError::Unavailable(_))));
        let mut lab = Lab { network, wanted: Topology::default(), state };
        lab.wanted.vpcs.insert("a".into(), crate::lab::vpc());
        assert_eq!(
            lab.try_apply().unwrap_err().to_string(),
            "cannot start the keeper /nonexistent"
        );

        let (state, _) = lab.stop();
        fs::write(state.path().join("host-network.json"), r#"{"version":2,"content":{}}"#).unwrap();
        assert!(
            format!("{:?}", wait(builder(state.path()).open()).unwrap_err()).contains("version 2")
        );
    });
}

#[test]
fn without_privilege_it_says_what_is_missing() {
    without_privilege(|| {
        let mut lab = Lab::new();
        let facts = lab.network.facts();
        assert!(facts.host_network.is_none() && facts.limitations[0].contains("Without root"));
        let _guest = lab.guest("a", 2, vec![]);
        assert!(!lab.vpc().links().contains(&"uplink".into()));
        lab.wanted.endpoints.get_mut("a2").unwrap().host_address = "198.18.0.64".parse().ok();
        assert!(lab.try_apply().unwrap_err().to_string().contains("need root"));
    });
}

#[test]
fn an_ordinary_user_can_probe_but_not_open() {
    without_capabilities(|| {
        assert!(
            probe().iter().any(|finding| !finding.ok && finding.detail.contains("run as root"))
        );
        let state = tempfile::tempdir().unwrap();
        assert!(
            wait(builder(state.path()).open()).unwrap_err().to_string().contains("user namespace")
        );
    });
}
