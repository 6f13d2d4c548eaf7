use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use pritunl_net::Protocol::{All, Icmp, Multicast, Tcp, Udp};
use pritunl_net::{Rule, Source, Target, Topology, Transport};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::kernel::Ns;
use crate::lab::{Lab, allow, as_root, at, endpoint, vpc};

#[test]
fn a_thousand_endpoints_and_thousands_of_sources() {
    as_root(|| {
        let mut lab = Lab::new();
        lab.wanted.vpcs.insert("a".into(), vpc());
        let scattered = |n: u32| IpAddr::from(Ipv4Addr::from_bits(0xac10_0000 + 2 * n));
        lab.wanted
            .groups
            .insert("many".into(), (0..5000).map(scattered).chain("10.0.0.2".parse()).collect());
        for n in 2..1002 {
            let mut endpoint = endpoint("a", n);
            endpoint.ingress.push(allow(Tcp, Some(n..=n), &["many"]));
            endpoint.host_address = (n < 900).then(|| lab.host_address(n.into()));
            lab.wanted.endpoints.insert(format!("a{n}"), endpoint);
            lab.wanted
                .node_ports
                .entry((Transport::Tcp, 30000))
                .or_default()
                .push(Target::new(format!("a{n}"), 80));
        }
        let sources = (0..5000)
            .map(scattered)
            .chain("10.0.0.2".parse())
            .map(|address| Source::Network(address.into()));
        lab.edit("a1001", |endpoint| {
            endpoint.ingress.push(Rule::new(Udp, None, sources.collect()))
        });

        let (a, last) = (lab.boot("a2"), lab.boot("a1001"));
        assert!(a.tcp_to(at("10.0.3.233", 1001), &last, 1001).is_some());
        assert!(a.tcp_to(at("10.0.3.233", 1000), &last, 1000).is_none());
        assert!(a.udp_to(at("10.0.3.233", 9), &last, 9).is_some());
        lab.wanted.node_ports.clear();
        lab.wanted.endpoints.clear();
        lab.apply();
        assert!(!lab.vpc().nft("list ruleset").contains("ingress-"));
    });
}

#[test]
fn a_change_larger_than_the_socket_buffer_is_installed() {
    as_root(|| {
        let mut lab = Lab::new();
        let (a, b) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]));
        let limit: u128 = crate::kernel::sysctl("core/wmem_max").parse().unwrap();
        // The buffer is twice the limit, and each member takes 28 bytes.
        let members = (0..(limit / 13).min(400_000))
            .map(|n| IpAddr::from(Ipv6Addr::from_bits((0xfc << 120) + n)));
        lab.wanted.groups.insert("huge".into(), members.chain("fd00::2".parse()).collect());
        lab.edit("a3", |endpoint| endpoint.ingress = vec![allow(Icmp, None, &["huge"])]);
        assert!(a.pings("fd00::3") && !a.pings("10.0.0.3") && !b.pings("fd00::2"));
    });
}

fn topologies() -> impl Strategy<Value = Topology> {
    let sources = prop::sample::subsequence(
        vec!["10.0.0.0/24", "10.0.0.2/32", "10.2.0.0/16", "::/0", "fd00::/64", "g", "h"],
        0..4,
    );
    let rule = (prop::sample::select(vec![All, Icmp, Tcp, Udp, Multicast]), 1..3u16, sources)
        .prop_map(|(protocol, port, sources)| {
            allow(protocol, (![All, Icmp].contains(&protocol)).then_some(port..=2), &sources)
        });
    let endpoints = prop::collection::btree_map(
        2..6u16,
        (prop::collection::vec(rule, 0..3), any::<[bool; 4]>()),
        0..4,
    );
    (endpoints, prop::collection::btree_set(2..6u8, 0..3), 0..2u8).prop_map(
        |(endpoints, members, shift)| {
            let mut topology = Topology::default();
            topology.vpcs.insert("a".into(), vpc());
            topology.groups.insert(
                "g".into(),
                members.into_iter().map(|n| IpAddr::from([10, 0, 0, n])).collect(),
            );
            for (n, (ingress, [check, addressed, tcp, udp])) in endpoints {
                let mut endpoint = endpoint("a", n + u16::from(shift));
                (endpoint.ingress, endpoint.source_check) = (ingress, check);
                endpoint.host_address = addressed
                    .then(|| Ipv4Addr::new(198, 18, 0, 70 + u8::try_from(n).unwrap() - shift));
                topology.endpoints.insert(n.to_string(), endpoint);
                for (transport, _) in
                    [(Transport::Tcp, tcp), (Transport::Udp, udp)].into_iter().filter(|port| port.1)
                {
                    topology
                        .node_ports
                        .entry((transport, 30000))
                        .or_default()
                        .push(Target::new(n.to_string(), 80));
                }
            }
            topology
        },
    )
}

/// Each chain and set with its content; `nft` lists objects and elements in no fixed order.
fn objects(listing: &str) -> BTreeSet<Vec<&str>> {
    let objects = listing.split("\n\t}\n").map(|object| {
        object.rsplit_once("table ").map_or(object, |(_, rest)| rest.split_once('\n').unwrap().1)
    });
    objects
        .map(|object| {
            let mut words: Vec<_> =
                object.split([' ', ',', '\n', '\t']).filter(|word| !word.is_empty()).collect();
            if words.first() != Some(&"chain") {
                words.sort_unstable();
            }
            words
        })
        .collect()
}

#[test]
fn a_series_of_changes_equals_a_fresh_install() {
    as_root(|| {
        let config = ProptestConfig {
            cases: 8,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let property = |series: Vec<Topology>| {
            let mut lab = Lab::new();
            // A table keeps its handle unless a refused change made the library replace it.
            let mut handles = BTreeSet::new();
            for topology in series {
                lab.wanted = topology;
                lab.apply();
                let listing = lab.vpc().nft("--handle list ruleset")
                    + &Ns::current().nft("--handle list ruleset");
                handles.extend(
                    listing.lines().filter(|line| line.starts_with("table")).map(String::from),
                );
            }
            prop_assert_eq!(handles.len(), 3);
            let listing =
                |lab: &Lab| lab.vpc().nft("list ruleset") + &Ns::current().nft("list ruleset");
            let changed = listing(&lab);
            let (state, wanted) = lab.stop();
            let lab = Lab::open(state, wanted);
            lab.apply();
            let fresh = listing(&lab);
            crate::lab::wait(pritunl_net::Network::teardown(&lab.network)).unwrap();
            prop_assert_eq!(objects(&changed), objects(&fresh));
            Ok(())
        };
        TestRunner::new(config).run(&prop::collection::vec(topologies(), 2..6), property).unwrap();
    });
}
