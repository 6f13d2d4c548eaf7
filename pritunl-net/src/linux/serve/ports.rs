//! The sockets that hold node ports on the host.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{Shutdown, listen, shutdown, sockopt};
use tokio::net::{TcpListener, UdpSocket};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::relay::{self, Balancer};
use super::{BACKLOG, Server, bind, datagram};
use crate::linux::namespace::Door;
use crate::linux::rules::NodePort;
use crate::{NetError, Transport};

/// A target of a node port, as the relay reaches it.
#[derive(Clone, PartialEq)]
pub(in crate::linux) struct Backend {
    pub(in crate::linux) endpoint: String,
    pub(in crate::linux) address: SocketAddr,
    pub(in crate::linux) door: Door,
}

/// A port that nobody else can take, and that serves nothing yet.
pub(in crate::linux) struct Binding {
    port: NodePort,
    sockets: Vec<OwnedFd>,
}

struct Held {
    tcp: Vec<Server<TcpListener>>,
    udp: Vec<Server<UdpSocket>>,
    binding: Binding,
    backends: watch::Sender<Vec<Backend>>,
}

pub(in crate::linux) struct NodePorts {
    runtime: Handle,
    addresses: [IpAddr; 2],
    held: BTreeMap<NodePort, Held>,
}

impl NodePorts {
    pub(in crate::linux) fn new(runtime: Handle, every_address: bool) -> Self {
        let addresses = if every_address {
            [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]
        } else {
            [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        };
        Self { runtime, addresses, held: BTreeMap::new() }
    }

    pub(in crate::linux) fn holds(&self, port: NodePort) -> bool {
        self.held.contains_key(&port)
    }

    pub(in crate::linux) fn bind(&self, port: NodePort) -> io::Result<Binding> {
        let mut sockets = Vec::new();
        for address in self.addresses {
            let socket = match bind(port.0, SocketAddr::new(address, port.1)) {
                Err(error) if address.is_ipv6() && lacks_ipv6(&error) => continue,
                other => other?,
            };
            if port.0 == Transport::Tcp {
                // Only listening finds every rival.
                listen(&socket, BACKLOG)?;
                refuse(&socket)?;
            }
            sockets.push(socket);
        }
        Ok(Binding { port, sockets })
    }

    /// Holds exactly the wanted ports. `bindings` are those that are not held yet.
    pub(in crate::linux) fn sync(
        &mut self,
        bindings: Vec<Binding>,
        mut wanted: BTreeMap<NodePort, Vec<Backend>>,
    ) -> Result<(), NetError> {
        for binding in bindings {
            let held = Held {
                tcp: Vec::new(),
                udp: Vec::new(),
                binding,
                backends: watch::Sender::default(),
            };
            self.held.insert(held.binding.port, held);
        }
        self.held.retain(|port, _| wanted.contains_key(port));
        for (&(transport, port), held) in &mut self.held {
            let backends = wanted.remove(&(transport, port)).unwrap_or_default();
            if *held.backends.borrow() != backends {
                held.lead_to(backends, &self.runtime).map_err(|source| {
                    held.backends.send_replace(Vec::new());
                    NetError::Port { transport, port, source }
                })?;
            }
        }
        Ok(())
    }

    pub(in crate::linux) fn clear(&mut self) {
        self.held.clear();
    }
}

impl Held {
    fn lead_to(&mut self, backends: Vec<Backend>, runtime: &Handle) -> io::Result<()> {
        let open = !backends.is_empty();
        let was_open = !self.backends.send_replace(backends).is_empty();
        let balancer = Balancer::new(self.backends.subscribe());
        let _context = runtime.enter();
        let sockets = &self.binding.sockets;
        match self.binding.port.0 {
            // New servers have no sessions, so every client is led afresh.
            Transport::Udp => {
                self.udp.clear();
                for socket in sockets {
                    if !was_open {
                        discard_queued(socket);
                    }
                    let socket = datagram::prepare(socket.try_clone()?)?;
                    self.udp.push(Server::spawn(runtime, socket, |socket| {
                        relay::serve_udp(socket, balancer.clone())
                    }));
                }
            }
            Transport::Tcp if open == was_open => {}
            Transport::Tcp if open => {
                self.tcp.clear();
                for socket in sockets {
                    sockopt::set_socket_reuseaddr(socket, true)?;
                    listen(socket, BACKLOG)?;
                    let socket = TcpListener::from_std(socket.try_clone()?.into())?;
                    self.tcp.push(Server::spawn(runtime, socket, |socket| {
                        relay::serve_tcp(socket, balancer.clone())
                    }));
                }
            }
            Transport::Tcp => {
                self.tcp.clear();
                sockets.iter().try_for_each(refuse)?;
            }
        }
        Ok(())
    }
}

/// Stops listening but keeps the port, which without `SO_REUSEADDR` is shared with nobody.
fn refuse(socket: &OwnedFd) -> io::Result<()> {
    sockopt::set_socket_reuseaddr(socket, false)?;
    Ok(shutdown(socket, Shutdown::Read)?)
}

/// Drops what arrived while the port led nowhere. The bound keeps a flood from holding us here.
fn discard_queued(socket: &OwnedFd) {
    let _ = (0..BACKLOG).try_for_each(|_| rustix::io::read(socket, &mut [0u8; 1]).map(drop));
}

fn lacks_ipv6(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL))
}
