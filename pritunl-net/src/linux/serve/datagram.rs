//! UDP on a wildcard socket, answering from the address that was asked.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::task::{Context, Poll, ready};

use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use tokio::io::Interest;
use tokio::net::UdpSocket;

pub(super) const LARGEST: usize = 65535;

/// A client, and for IPv6 the address it wrote to. IPv4 reaches only sockets on loopback.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Caller {
    pub(super) client: SocketAddr,
    asked: Option<[u8; 16]>,
}

pub(super) fn prepare(socket: OwnedFd) -> io::Result<UdpSocket> {
    let socket = UdpSocket::from_std(socket.into())?;
    if socket.local_addr()?.is_ipv6() {
        setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
    }
    Ok(socket)
}

pub(super) fn poll_receive(
    socket: &UdpSocket,
    cx: &mut Context<'_>,
) -> Poll<io::Result<(Vec<u8>, Caller)>> {
    ready!(socket.poll_recv_ready(cx))?;
    Poll::Ready(socket.try_io(Interest::READABLE, || {
        let mut data = vec![0; LARGEST];
        let mut control = nix::cmsg_space!(libc::in6_pktinfo);
        let mut slices = [IoSliceMut::new(&mut data)];
        let message = recvmsg::<SockaddrStorage>(
            socket.as_raw_fd(),
            &mut slices,
            Some(&mut control),
            MsgFlags::empty(),
        )?;
        let asked = message.cmsgs()?.find_map(|control| match control {
            ControlMessageOwned::Ipv6PacketInfo(info) => Some(info.ipi6_addr.s6_addr),
            _ => None,
        });
        let client = message.address.and_then(|address| {
            let v4 =
                address.as_sockaddr_in().map(|v4| SocketAddr::new(IpAddr::V4(v4.ip()), v4.port()));
            v4.or_else(|| address.as_sockaddr_in6().map(|v6| SocketAddr::V6((*v6).into())))
        });
        let length = message.bytes;
        Ok((
            data[..length].to_vec(),
            Caller { client: client.ok_or(io::ErrorKind::InvalidData)?, asked },
        ))
    }))
}

/// Sends without waiting; like any datagram, it may be lost.
pub(super) fn answer(socket: &UdpSocket, data: &[u8], caller: Caller) {
    let source = caller.asked.map(|s6_addr| libc::in6_pktinfo {
        ipi6_addr: libc::in6_addr { s6_addr },
        ipi6_ifindex: 0,
    });
    let control = source.as_ref().map(ControlMessage::Ipv6PacketInfo);
    let client = SockaddrStorage::from(caller.client);
    let _ = sendmsg(
        socket.as_raw_fd(),
        &[IoSlice::new(data)],
        control.as_slice(),
        MsgFlags::empty(),
        Some(&client),
    );
}
