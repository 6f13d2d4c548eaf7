use std::collections::BTreeSet;

use pritunl_net::Protocol::Tcp;
use pritunl_net::{NetError, Network, Transport, probe};

use crate::kernel::{Ns, add_address, add_route, set_sysctl, sysctl};
use crate::lab::{
    HOST, Lab, OUTSIDE, allow, as_root, at, builder, everything, neighbour, outside, wait,
};
use crate::packets::arrived;

#[test]
fn guests_reach_the_outside_as_the_host() {
    as_root(|| {
        let (world, mut lab) = (outside(), Lab::new());
        let (a, b) = (lab.guest("a", 2, vec![]), lab.guest("b", 2, vec![]));
        lab.give_host_address("a2", 2);
        for guest in [&a, &b] {
            assert_eq!(guest.tcp_to(at(OUTSIDE, 80), &world, 80).unwrap(), HOST);
            assert_eq!(guest.udp_to(at(OUTSIDE, 80), &world, 80).unwrap(), HOST);
            assert!(guest.pings(OUTSIDE));
            assert_eq!(guest.udp_to(at("2001:db8::2", 80), &world, 80), None);
        }
        assert_eq!(sysctl("ipv6/conf/all/forwarding"), "0");
    });
}

#[test]
fn ipv6_goes_out_where_the_host_forwards_it() {
    as_root(|| {
        set_sysctl("ipv6/conf/all/forwarding", "1");
        let (world, mut lab) = (outside(), Lab::new());
        let a = lab.guest("a", 2, vec![]);
        assert_eq!(a.tcp_to(at("2001:db8::2", 80), &world, 80).unwrap(), "2001:db8::1");
        assert_eq!(a.tcp_to(at("2001:db8::1", 22), &Ns::current(), 22), None);
    });
}

#[test]
fn host_addresses_obey_the_rules_and_stay_within_their_vpc() {
    as_root(|| {
        let (host, world, mut lab, mut rival) = (Ns::current(), outside(), Lab::new(), Lab::new());
        let (a, b, plain) =
            (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]), lab.guest("a", 4, vec![]));
        let (other_vpc, other_instance) =
            (lab.guest("b", 2, everything()), rival.guest("a", 2, everything()));
        let (address_a, address_b) =
            (lab.give_host_address("a2", 2), lab.give_host_address("a3", 3));
        let elsewhere = [lab.give_host_address("b2", 4), rival.give_host_address("a2", 2)];
        let to_b = |from: &Ns| from.tcp_to(at(address_b, 80), &b, 80);
        assert_eq!((to_b(&host), to_b(&a)), (None, None));

        lab.edit("a3", |endpoint| {
            endpoint.ingress = vec![allow(Tcp, None, &[&format!("{address_a}/32")])]
        });
        assert_eq!(to_b(&a), Some(address_a.to_string()));
        assert_eq!((to_b(&host), to_b(&plain)), (None, None));

        lab.edit("a3", |endpoint| endpoint.ingress = everything());
        assert_eq!(to_b(&host), Some(lab.host_address(1).to_string()));
        assert_eq!(to_b(&b), Some(address_b.to_string()));
        assert!(to_b(&plain).is_some());
        world.run(|| add_route("198.18.0.0/15", HOST));
        assert_eq!([&other_vpc, &other_instance, &world].map(to_b), [None, None, None]);
        assert_eq!(other_vpc.tcp_to(at("10.0.0.3", 80), &b, 80), None);
        assert!(elsewhere.iter().all(|address| host.pings(address) && !a.pings(address)));

        lab.edit("a3", |endpoint| endpoint.host_address = None);
        assert_eq!(to_b(&host), None);
    });
}

#[test]
fn guests_cannot_reach_the_hosts_services() {
    as_root(|| {
        let (host, _world, mut lab) = (Ns::current(), outside(), Lab::new());
        let a = lab.guest("a", 2, vec![]);
        for address in [HOST.to_owned(), lab.host_address(1).to_string()] {
            assert_eq!(a.tcp_to(at(&address, 22), &host, 22), None);
            assert_eq!(a.udp_to(at(&address, 22), &host, 22), None);
        }
        let rules = host.nft("list chain inet pritunl-c61200 arrive");
        assert!(rules.contains(r#"iifname "pnetc61200*" ip daddr 127.0.0.0/8 drop"#), "{rules}");
    });
}

#[test]
fn forwarding_serves_guests_alone_and_is_put_back() {
    as_root(|| {
        let (world, lan, vpn) = (
            outside(),
            neighbour("lan", "192.0.2", "2001:db8:1"),
            neighbour("vpn", "198.51.100", "2001:db8:2"),
        );
        lan.run(|| add_route("0.0.0.0/0", "192.0.2.1"));
        vpn.run(|| add_route("0.0.0.0/0", "198.51.100.1"));
        world.run(|| add_route("0.0.0.0/0", HOST));
        set_sysctl("ipv4/conf/vpn/forwarding", "1");
        set_sysctl("ipv4/conf/all/accept_redirects", "0");
        let routed = |from: &Ns| {
            let server = world.udp(9);
            from.udp(0).send_to(b"?", at(OUTSIDE, 9)).unwrap();
            arrived(&server).is_some()
        };
        let settings = || {
            ["ip_forward", "conf/vpn/forwarding", "conf/all/accept_redirects"]
                .map(|name| sysctl(&format!("ipv4/{name}")))
        };
        let before = settings();

        let (first, mut second) = (Lab::new(), Lab::new());
        assert!(!routed(&lan) && routed(&vpn));
        wait(first.network.teardown()).unwrap();
        assert!(routed(&second.guest("a", 2, vec![])) && !routed(&lan));
        wait(second.network.teardown()).unwrap();
        assert_eq!(settings(), before);

        set_sysctl("ipv4/ip_forward", "1");
        let lab = Lab::new();
        assert!(routed(&lan));
        wait(lab.network.teardown()).unwrap();
        assert!(routed(&lan));
    });
}

#[test]
fn instances_claim_distinct_networks_and_remember_them() {
    as_root(|| {
        add_address("lo", "198.18.1.1/32");
        let opening: Vec<_> = (0..6).map(|_| std::thread::spawn(Lab::new)).collect();
        let mut labs: Vec<_> = opening.into_iter().map(|thread| thread.join().unwrap()).collect();
        let network = |lab: &Lab| lab.network.facts().host_network.unwrap();
        let networks: BTreeSet<_> = labs.iter().map(network).collect();
        assert_eq!(
            (networks.len(), networks.first().unwrap().to_string()),
            (6, "198.18.4.0/22".into())
        );

        let state = tempfile::tempdir().unwrap();
        let open = |network: &str| {
            wait(builder(state.path()).host_network(network.parse().unwrap()).open())
        };
        assert!(matches!(open("198.18.5.0/24"), Err(NetError::Unavailable(_))));
        assert!(matches!(open("172.30.0.0/28"), Err(NetError::Invalid { .. })));
        assert_eq!(
            open("172.30.0.0/20").unwrap().facts().host_network.unwrap().to_string(),
            "172.30.0.0/20"
        );

        labs.sort_by_key(network);
        labs.iter().for_each(|lab| wait(lab.network.teardown()).unwrap());
        let (state, wanted) = labs.pop().unwrap().stop();
        assert_eq!(Some(&network(&Lab::open(state, wanted))), networks.last());
        assert_eq!(sysctl("ipv4/ip_forward"), "1");
    });
}

#[test]
fn the_table_returns_after_a_firewall_reload() {
    as_root(|| {
        let (host, world, mut lab) = (Ns::current(), outside(), Lab::new());
        let a = lab.guest("a", 2, vec![]);
        lab.publish(Transport::Tcp, 30000, &["a2"]);
        let before = host.nft("list ruleset").lines().map(String::from).collect::<BTreeSet<_>>();
        for damage in ["flush ruleset", "flush chain inet pritunl-c61200 input"] {
            host.nft(damage);
            let restored = || {
                host.nft("list ruleset").lines().map(String::from).collect::<BTreeSet<_>>()
                    == before
            };
            assert!((0..2000).any(|_| restored()));
            assert_eq!(world.tcp_to(at(HOST, 30000), &a, 80).unwrap(), OUTSIDE);
        }
    });
}

#[test]
fn probe_points_out_a_forward_drop_policy() {
    as_root(|| {
        let host = Ns::current();
        assert!(probe().iter().all(|finding| finding.ok), "{:?}", probe());
        assert_eq!(host.nft("list ruleset"), "");
        host.nft("add table ip filter ; add chain ip filter FORWARD { type filter hook forward priority 0 ; policy drop ; }");
        let problem = probe().into_iter().find(|finding| !finding.ok).unwrap();
        assert!(problem.detail.contains("chain FORWARD of table filter"), "{problem:?}");
    });
}
