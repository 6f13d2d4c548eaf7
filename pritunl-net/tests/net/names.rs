use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use crate::lab::{Lab, NAME_SERVERS, as_root, at, without_privilege};
use crate::packets::{PATIENCE, finish};

const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x04test\0\0\x01\0\x01";

fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = [0; 512];
    let length = socket.recv(&mut buffer).unwrap();
    buffer[..length].to_vec()
}

/// Only the second name server ever listens.
fn gateways_forward_queries() {
    let mut lab = Lab::new();
    let guest = lab.guest("a", 2, vec![]);
    let client = guest.udp(0);
    client.send_to(b"too short", at("10.0.0.1", 53)).unwrap();
    client.send_to(QUERY, at("10.0.0.1", 53)).unwrap();
    assert_eq!(receive(&client)[..4], *b"id\x81\x82", "SERVFAIL while nobody listens");

    let (udp, tcp) =
        (UdpSocket::bind(NAME_SERVERS[1]).unwrap(), TcpListener::bind(NAME_SERVERS[1]).unwrap());
    udp.set_read_timeout(PATIENCE).unwrap();
    for gateway in ["10.0.0.1", "fd00::1"].map(|address| at(address, 53)) {
        client.send_to(QUERY, gateway).unwrap();
        let mut query = [0; QUERY.len()];
        let (_, forwarder) = udp.recv_from(&mut query).unwrap();
        assert_eq!(query, QUERY);
        udp.send_to(b"no: the answer to another", forwarder).unwrap();
        udp.send_to(b"id and the answer", forwarder).unwrap();
        assert_eq!(receive(&client), b"id and the answer");

        let mut stream = guest.run(|| TcpStream::connect(gateway)).unwrap();
        stream.write_all(QUERY).unwrap();
        let (mut server, _) = tcp.accept().unwrap();
        server.read_exact(&mut query).unwrap();
        server.write_all(b"the answer").unwrap();
        drop(server);
        assert_eq!(finish(stream, ""), "the answer");
    }
}

#[test]
fn resolves_as_root() {
    as_root(gateways_forward_queries);
}

#[test]
fn resolves_without_privilege() {
    without_privilege(gateways_forward_queries);
}

#[test]
fn one_guest_cannot_take_every_connection() {
    as_root(|| {
        let mut lab = Lab::new();
        let (greedy, modest) = (lab.guest("a", 2, vec![]), lab.guest("a", 3, vec![]));
        let server = TcpListener::bind(NAME_SERVERS[1]).unwrap();
        let connect = || TcpStream::connect("10.0.0.1:53").unwrap();
        let _held: Vec<_> =
            (0..8).map(|_| (greedy.run(connect), server.accept().unwrap())).collect();
        assert_eq!(greedy.run(connect).read(&mut [0]).unwrap(), 0);
        let stream = modest.run(connect);
        server.accept().unwrap().0.write_all(b"the answer").unwrap();
        assert_eq!(finish(stream, ""), "the answer");
    });
}
