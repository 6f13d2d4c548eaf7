use std::io::{ErrorKind, Read};
use std::net::{TcpListener, TcpStream, UdpSocket};

use pritunl_net::Transport::{Tcp, Udp};
use pritunl_net::{NetError, Network, Target};

use crate::kernel::{Ns, add_address, add_route, set_sysctl};
use crate::lab::{HOST, Lab, OUTSIDE, as_root, at, neighbour, outside, wait, without_privilege};
use crate::packets::{arrived, ask_tcp, ask_udp, finish, on_host, serve};

#[test]
fn the_kernel_carries_them_from_everywhere_while_the_process_is_down() {
    as_root(|| {
        let (host, world, mut lab, mut rival) = (Ns::current(), outside(), Lab::new(), Lab::new());
        let (server, same_vpc, other_vpc) =
            (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]), lab.guest("b", 2, vec![]));
        let other_instance = rival.guest("a", 2, vec![]);
        // Its addresses are also the VPC's.
        let lan = neighbour("lan", "10.0.7", "2001:db8:1");
        lab.publish(Tcp, 443, &["a2"]);
        lab.publish(Udp, 443, &["a2"]);
        let own = lab.host_address(1).to_string();
        let _state = lab.stop();

        for reach in [Ns::tcp_to, Ns::udp_to] {
            let seen = |from: &Ns, address: &str| reach(from, at(address, 443), &server, 80);
            assert_eq!(seen(&world, HOST).unwrap(), OUTSIDE);
            assert_eq!(seen(&host, HOST).unwrap(), HOST);
            assert_eq!(seen(&host, "127.0.0.1").unwrap(), own);
            assert_eq!(seen(&lan, "10.0.7.1").unwrap(), own);
            for guest in [&server, &same_vpc, &other_vpc, &other_instance] {
                assert!(seen(guest, HOST).is_some() && seen(guest, &own).is_some());
            }
            assert!(
                reach(&same_vpc, at(OUTSIDE, 443), &world, 443).is_some(),
                "only the node's addresses lead there"
            );
        }
        assert!(matches!(wait(rival.network.check_port(Tcp, 443)), Err(NetError::Port { .. })));
        wait(rival.network.check_port(Tcp, 444)).unwrap();
    });
}

fn targets_take_turns_and_change() {
    let mut lab = Lab::new();
    let guests = [lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]), lab.guest("b", 2, vec![])];
    guests.iter().zip(["a2", "a3", "b2"]).for_each(|(guest, name)| serve(guest, name));
    for (port, address) in [(30000, "127.0.0.1"), (30001, "::1")] {
        let to = at(address, port);
        lab.publish(Tcp, port, &["a2", "a3", "b2"]);
        lab.publish(Udp, port, &["a2", "a3", "b2"]);
        let clients = [(); 6].map(|()| on_host(address));
        for mut answers in
            [[(); 6].map(|()| ask_tcp(to)), clients.each_ref().map(|client| ask_udp(client, to))]
        {
            assert_eq!(answers[..3], answers[3..]);
            answers[..3].sort();
            assert_eq!(answers[..3], ["a2", "a3", "b2"]);
        }

        // One UDP flow follows the port within a VPC and across VPCs.
        for name in ["a2", "a3", "b2", "a2"] {
            lab.publish(Udp, port, &[name]);
            assert_eq!(ask_udp(&clients[0], to), name);
        }

        let mut lasting = TcpStream::connect(to).unwrap();
        lasting.read_exact(&mut [0; 2]).unwrap();
        lab.publish(Tcp, port, &[]);
        assert_eq!(TcpStream::connect(to).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert_eq!(TcpListener::bind(to).unwrap_err().kind(), ErrorKind::AddrInUse);
        let request = "x".repeat(300_000);
        assert!(
            finish(lasting, &request) == request,
            "a connection outlives its target's withdrawal"
        );
        lab.publish(Tcp, port, &["a3"]);
        assert_eq!(ask_tcp(to), "a3");

        lab.wanted.node_ports.clear();
        lab.apply();
        TcpListener::bind(to).unwrap();
        UdpSocket::bind(to).unwrap();
    }
}

#[test]
fn balanced_as_root() {
    as_root(targets_take_turns_and_change);
}

#[test]
fn balanced_without_privilege() {
    without_privilege(targets_take_turns_and_change);
}

#[test]
fn a_udp_flow_that_began_too_early_is_picked_up() {
    as_root(|| {
        let (world, mut lab) = (outside(), Lab::new());
        let (client, server) = (world.udp(7), lab.guest("a", 2, vec![]).udp(80));
        for targets in [&[][..], &["a2"], &[], &["a2"]] {
            lab.publish(Udp, 30000, targets);
            client.send_to(b"?", at(HOST, 30000)).unwrap();
            assert_eq!(arrived(&server).is_some(), !targets.is_empty());
        }
    });
}

#[test]
fn ipv6_is_relayed_from_the_address_that_was_asked() {
    as_root(|| {
        set_sysctl("ipv6/conf/all/forwarding", "1");
        let (world, mut lab) = (outside(), Lab::new());
        add_address("lo", "2001:db8:9::1/128");
        world.run(|| add_route("::/0", "2001:db8::1"));
        let guest = lab.guest("a", 2, vec![]);
        serve(&guest, "a2");
        lab.publish(Tcp, 30000, &["a2"]);
        lab.publish(Udp, 30000, &["a2"]);
        for client in [&world, &guest] {
            for to in ["2001:db8::1", "2001:db8:9::1"].map(|address| at(address, 30000)) {
                assert_eq!(client.run(|| ask_tcp(to)), "a2");
                assert_eq!(ask_udp(&client.udp(0), to), "a2");
            }
        }
    });
}

#[test]
fn a_taken_port_is_refused_and_changes_nothing() {
    as_root(|| {
        let (host, mut lab) = (Ns::current(), Lab::new());
        let guest = lab.guest("a", 2, vec![]);
        lab.publish(Tcp, 30000, &["a2"]);
        let _rivals = (
            TcpListener::bind("127.0.0.1:30002").unwrap(),
            UdpSocket::bind("[::1]:30003").unwrap(),
        );
        let free = |transport, port| wait(lab.network.check_port(transport, port)).is_ok();
        assert!(free(Tcp, 30000) && free(Tcp, 30001) && free(Udp, 30002));
        assert!(!free(Tcp, 30002) && !free(Udp, 30003) && !free(Tcp, 0));

        let before = host.nft("--handle list ruleset");
        lab.wanted.endpoints.clear();
        lab.wanted.node_ports =
            [30001, 30002].map(|port| ((Tcp, port), Vec::<Target>::new())).into();
        assert!(matches!(lab.try_apply(), Err(NetError::Port { port: 30002, .. })));
        assert_eq!(host.nft("--handle list ruleset"), before);
        assert!(host.tcp_to(at("127.0.0.1", 30000), &guest, 80).is_some());
        TcpListener::bind("0.0.0.0:30001").unwrap();
    });
}
