use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use pritunl_net::Protocol::{All, Broadcast, Icmp, Multicast, Tcp, Udp};

use crate::kernel::set_sysctl;
use crate::lab::{Lab, allow, as_root, at, everything, without_privilege};
use crate::packets::arrived;

fn rules_admit_only_what_they_name() {
    let mut lab = Lab::new();
    let (a, other, b) =
        (lab.guest("a", 2, vec![]), lab.guest("a", 4, vec![]), lab.guest("a", 3, vec![]));
    for address in ["10.0.0.3", "fd00::3"] {
        assert_eq!(a.tcp_to(at(address, 80), &b, 80), None);
        assert_eq!(a.udp_to(at(address, 80), &b, 80), None);
        assert!(!a.pings(address));
    }

    let sources = ["10.0.0.2/32", "fd00::2/128"];
    let ingress = vec![
        allow(Tcp, Some(80..=82), &sources),
        allow(Udp, Some(53..=53), &sources),
        allow(Icmp, None, &sources),
    ];
    lab.edit("a3", |endpoint| endpoint.ingress = ingress);
    for (address, client) in [("10.0.0.3", "10.0.0.2"), ("fd00::3", "fd00::2")] {
        for port in [53, 79, 80, 81, 82, 83] {
            let seen = |admitted: bool| admitted.then(|| client.to_owned());
            assert_eq!(
                a.tcp_to(at(address, port), &b, port),
                seen((80..=82).contains(&port)),
                "{address} {port}"
            );
            assert_eq!(a.udp_to(at(address, port), &b, port), seen(port == 53), "{address} {port}");
            assert_eq!(other.tcp_to(at(address, port), &b, port), None);
        }
        assert!(a.pings(address) && !other.pings(address));
    }
    assert!(a.pings("10.0.0.1") && a.pings("fd00::1"));
}

#[test]
fn rules_hold_as_root() {
    as_root(rules_admit_only_what_they_name);
}

#[test]
fn rules_hold_without_privilege() {
    without_privilege(rules_admit_only_what_they_name);
}

#[test]
fn networks_may_overlap_and_cover_one_family() {
    as_root(|| {
        let mut lab = Lab::new();
        let (a, b) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]));
        for (sources, expected) in [
            (&["0.0.0.0/0"][..], (true, false)),
            (&["::/0"], (false, true)),
            (&["0.0.0.0/0", "10.0.0.0/8", "::/0", "fd00::/8"], (true, true)),
            (&["10.0.0.0/31", "10.0.0.3/32", "fd00::/127", "fd00::3/128"], (false, false)),
            (&["10.0.0.0/30", "10.0.0.1/32", "10.0.0.77/24", "255.255.255.255/32"], (true, false)),
            (&[], (false, false)),
        ] {
            lab.edit("a3", |endpoint| endpoint.ingress = vec![allow(All, None, sources)]);
            let passes = |address| a.udp_to(at(address, 9), &b, 9).is_some();
            assert_eq!((passes("10.0.0.3"), passes("fd00::3")), expected, "{sources:?}");
        }
    });
}

#[test]
fn a_group_follows_its_members_and_touches_no_rule() {
    as_root(|| {
        let group = "any \"text\"; flush ruleset\0\n".repeat(50);
        let mut lab = Lab::new();
        let (a, b) =
            (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![allow(Tcp, None, &[&group])]));
        let passes =
            || ["10.0.0.3", "fd00::3"].map(|address| a.tcp_to(at(address, 80), &b, 80).is_some());
        let vpc = lab.vpc();
        let rules = || {
            vpc.nft("--handle list ruleset")
                .lines()
                .filter(|line| line.contains("# handle"))
                .collect::<String>()
        };
        let before = rules();
        assert_eq!(passes(), [false, false]);
        for (members, expected) in [
            (&["10.0.0.2"][..], [true, false]),
            (&["fd00::2"], [false, true]),
            (&[], [false, false]),
        ] {
            lab.wanted.groups.insert(
                group.clone(),
                members.iter().map(|member| member.parse().unwrap()).collect(),
            );
            lab.apply();
            assert_eq!(passes(), expected);
        }
        lab.guest("a", 4, vec![]);
        assert_eq!(rules(), before);
    });
}

#[test]
fn multicast_and_broadcast_reach_only_those_who_admit_them() {
    as_root(|| {
        let mut lab = Lab::new();
        let sender = lab.guest("a", 2, vec![]);
        let neighbours = ["10.0.0.0/16", "fd00::/64"];
        let receivers = [
            (vec![allow(Multicast, Some(5000..=5000), &neighbours)], [true, false]),
            (vec![allow(Broadcast, Some(5000..=5000), &neighbours)], [false, true]),
            (everything(), [true, true]),
            (vec![allow(Udp, None, &neighbours)], [false, false]),
            (
                vec![
                    allow(Multicast, Some(1..=4999), &neighbours),
                    allow(Broadcast, Some(1..=4999), &neighbours),
                ],
                [false, false],
            ),
            (
                vec![
                    allow(Multicast, None, &["10.0.0.9/32"]),
                    allow(Broadcast, None, &["10.0.0.9/32"]),
                ],
                [false, false],
            ),
        ];
        let mut listening = Vec::new();
        for (n, (ingress, expected)) in (3..).zip(receivers) {
            let socket = lab.guest("a", n, ingress).udp(5000);
            socket.join_multicast_v4(&Ipv4Addr::new(239, 1, 1, 1), &Ipv4Addr::UNSPECIFIED).unwrap();
            socket.join_multicast_v6(&"ff05::5".parse().unwrap(), 0).unwrap();
            listening.push((socket, expected));
        }
        for (to, kind) in
            [("239.1.1.1", 0), ("ff05::5", 0), ("10.0.255.255", 1), ("255.255.255.255", 1)]
        {
            sender.udp(0).send_to(b"?", at(to, 5000)).unwrap();
            for (index, (socket, expected)) in listening.iter().enumerate() {
                assert_eq!(arrived(socket).is_some(), expected[kind], "{to}, receiver {index}");
            }
        }
        for (address, (socket, _)) in ["10.0.0.3", "10.0.0.4"].iter().zip(&listening) {
            sender.udp(0).send_to(b"?", at(address, 5000)).unwrap();
            assert_eq!(arrived(socket), None);
        }
    });
}

#[test]
fn large_datagrams_and_icmp_errors_pass() {
    as_root(|| {
        let mut lab = Lab::new();
        let a = lab.guest("a", 2, vec![]);
        let b = lab.guest("a", 3, vec![allow(Udp, Some(9..=10), &["0.0.0.0/0", "::/0"])]);
        let host_address = lab.give_host_address("a3", 3).to_string();
        let server = b.udp(9);
        for address in ["10.0.0.3", "fd00::3", &host_address] {
            let client = a.udp(0);
            client.send_to(&[7; 9000], at(address, 9)).unwrap();
            let (data, from) = arrived(&server).expect(address);
            server.send_to(&data, from).unwrap();
            assert_eq!(arrived(&client).expect(address).0, [7; 9000]);

            client.connect(at(address, 10)).unwrap();
            client.send(b"?").unwrap();
            assert_eq!(
                client.recv(&mut [0]).unwrap_err().kind(),
                std::io::ErrorKind::ConnectionRefused
            );
        }
    });
}

#[test]
fn nothing_opens_if_the_bridge_filter_is_switched_off() {
    as_root(|| {
        let mut lab = Lab::new();
        let (a, b) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]));
        lab.vpc().run(|| set_sysctl("bridge/bridge-nf-call-iptables", "0"));
        assert_eq!(a.udp_to(at("10.0.0.3", 9), &b, 9), None);
    });
}

#[test]
fn a_reused_address_inherits_no_connection() {
    as_root(|| {
        let mut lab = Lab::new();
        let (a, old) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, everything()));
        let (client, server) = (a.udp(7), old.udp(9));
        let addresses = ["10.0.0.3", "fd00::3"];
        for address in addresses {
            client.send_to(b"?", at(address, 9)).unwrap();
            server.send_to(b"!", arrived(&server).unwrap().1).unwrap();
            arrived(&client).unwrap();
        }
        lab.edit("a3", |endpoint| endpoint.ingress.clear());
        client.send_to(b"?", at("10.0.0.3", 9)).unwrap();
        assert!(arrived(&server).is_some(), "an established flow outlives its rule");

        let endpoint = lab.wanted.endpoints.remove("a3").unwrap();
        lab.wanted.endpoints.insert("successor".into(), endpoint);
        lab.apply();
        assert!(!old.links().contains(&"eth0".into()));
        let server = lab.boot("successor").udp(9);
        for address in addresses {
            client.send_to(b"?", at(address, 9)).unwrap();
            assert_eq!(arrived(&server), None);
        }
    });
}

#[test]
fn nft_reads_back_the_rules_and_the_link_local_guard() {
    as_root(|| {
        let mut lab = Lab::new();
        let _guest = lab.guest(
            "a",
            2,
            vec![allow(Tcp, Some(80..=90), &["10.1.0.0/16", "10.1.2.0/24", "10.3.0.0/16"])],
        );
        lab.give_host_address("a2", 2);
        lab.publish(pritunl_net::Transport::Tcp, 30000, &["a2"]);
        let (vpc, host) =
            (lab.vpc().nft("list ruleset"), crate::kernel::Ns::current().nft("list ruleset"));
        for text in [
            "{ 10.1.0.0/16, 10.3.0.0/16 }",
            "tcp dport 80-90 accept",
            "10.0.0.2 : 198.18.0.64",
            "10.0.0.2:80",
        ] {
            assert!(vpc.contains(text), "{text} is not in {vpc}");
        }
        let first_rules = |listing: &str, chain: &str| -> Vec<String> {
            let lines = listing.split_once(&format!("chain {chain} {{\n")).unwrap().1.lines();
            lines
                .filter(|line| !line.contains("hook"))
                .take(3)
                .map(|line| line.trim().to_owned())
                .collect()
        };
        assert_eq!(
            first_rules(&vpc, "forward"),
            [
                r#"iifname "vpc" oifname "vpc" accept"#,
                r#"iifname "vpc" ip daddr 169.254.0.0/16 drop"#,
                r#"iifname "vpc" ip6 daddr fe80::/10 drop"#
            ]
        );
        assert_eq!(
            first_rules(&host, "guests")[0],
            r#"iifname "pnetc61200*" ip daddr 169.254.0.0/16 drop"#
        );

        // An administrator who saves the host's rules must be able to load them again.
        let saved = lab.state.path().join("saved.nft");
        std::fs::write(&saved, &host).unwrap();
        crate::kernel::Ns::new().nft(&format!("--file {}", saved.display()));
    });
}

#[test]
fn rules_that_were_flushed_come_back() {
    as_root(|| {
        let mut lab = Lab::new();
        let (a, b) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]));
        let vpc = lab.vpc();
        let rules = || BTreeSet::from_iter(vpc.nft("list ruleset").lines().map(String::from));
        let before = rules();
        vpc.nft("flush ruleset");
        assert!((0..2000).any(|_| rules() == before));
        assert_eq!(a.tcp_to(at("10.0.0.3", 80), &b, 80), None);
    });
}
