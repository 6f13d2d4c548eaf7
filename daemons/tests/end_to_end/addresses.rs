//! Addresses that a unit asks for: by DHCP, and from public blocks.

use std::io::read_to_string;
use std::net::{IpAddr, TcpListener, TcpStream};

use crate::lab::{Lab, echo_service, host, host_state};

#[test]
fn a_real_dhcp_client_gets_its_address_mtu_and_routes_if_its_unit_asks() {
    let lab = Lab::new();
    lab.unit("pod/asks", "dhcpServer: true\n", "");
    lab.unit("pod/quiet", "", "");
    lab.pods("up pod --detach").ok();
    let client = r#"
        printf '#!/bin/sh\n[ $1 != bound ] || echo $ip/$mask $router $dns $mtu $staticroutes\n' > /lease
        chmod +x /lease; ip address flush dev eth0
        busybox udhcpc -fqn -i eth0 -s /lease -O mtu -O staticroutes -T 1 -t"#;
    let lease =
        format!("{}/16 10.97.0.1 10.97.0.1 1500 0.0.0.0/0 10.97.0.1", lab.address("asks/0"));
    assert_eq!(lab.sh("asks", &format!("{client} 300")), lease);
    lab.try_sh("quiet", &format!("{client} 1")).fails(&["no lease"]);
}

#[test]
fn a_public_address_is_reached_through_the_firewall_and_is_what_others_see() {
    let Some(lab) = Lab::as_root() else { return };
    let outside = lab.path("outside").display().to_string();
    host(&format!(
        "sysctl -qw net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0
         touch {outside}; unshare --net={outside} sysctl -qw net.ipv6.conf.default.accept_dad=0
         ip link add wan up type veth peer name wan netns {outside}
         ip address add 192.0.2.1/24 dev wan; ip address add 2001:db8::1/64 dev wan
         nsenter --net={outside} sh -ec 'ip link set wan up
           ip address add 192.0.2.2/24 dev wan; ip address add 2001:db8::2/64 dev wan
           ip route add default via 192.0.2.1; ip route add default via 2001:db8::1'"
    ));
    let untouched = host_state();
    let yaml = "publicAddress: true\npublicAddress6: true\n---\nname: rules\nkind: firewall\n\
        ingress: [{protocol: tcp, port: 7, source: [192.0.2.2, '2001:db8::2']}]\n";
    lab.unit("pod/app", yaml, &[echo_service(7), echo_service(9)].concat());
    lab.pods("up pod --detach").fails(&["no free public IPv4 address", "`block`"]);
    let blocks = "{kind: block, name: a, network: 203.0.113.9/32}\n---\n\
        {kind: block, name: b, network: '2001:db8:7::/64', node: +/node/local}";
    lab.write("pod/resources.yaml", blocks);
    lab.pods("up pod --detach").ok();
    lab.pods("scale app 2").fails(&["no free public IPv4 address"]);
    let own = "pci get +/instance/self/public_ips; echo; pci get +/unit/app/public_ips6";
    assert_eq!(lab.sh("app", own), "203.0.113.9\n2001:db8:7::1");

    for (public, stranger) in [("203.0.113.9", "192.0.2.2"), ("2001:db8:7::1", "2001:db8::2")] {
        let from_outside = || {
            let namespace = std::fs::File::open(&outside).unwrap();
            rustix::thread::move_into_link_name_space(std::os::fd::AsFd::as_fd(&namespace), None)
                .unwrap();
            let seen = read_to_string(TcpStream::connect((public, 7)).unwrap()).unwrap();
            let closed = (public.parse::<IpAddr>().unwrap(), 9).into();
            assert!(
                TcpStream::connect_timeout(&closed, std::time::Duration::from_millis(300)).is_err()
            );
            (seen, TcpListener::bind((stranger, 70)).unwrap())
        };
        let (seen, listener) = std::thread::scope(|it| it.spawn(from_outside).join().unwrap());
        lab.sh("app", &format!(": < /dev/tcp/{stranger}/70"));
        assert_eq!([seen, listener.accept().unwrap().1.ip().to_string()], [stranger, public]);
    }
    lab.pods("down").ok();
    assert_eq!(host_state(), untouched);
    host(&format!("umount {outside}"));
}
