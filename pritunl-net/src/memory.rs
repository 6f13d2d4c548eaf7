use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use ipnet::Ipv4Net;

use crate::{Facts, NetError, Network, Plug, Tap, Topology, Transport, validate};

/// A [`Network`] for tests: it validates like the real one, and touches nothing.
///
/// By default its host network is 198.18.0.0/22.
#[derive(Debug)]
pub struct MemoryNetwork {
    facts: Facts,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    topology: Topology,
    connected: BTreeSet<String>,
}

impl Default for MemoryNetwork {
    fn default() -> Self {
        let host_network = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 22);
        Self::with_facts(Facts::new(Some(host_network), validate::FIRST_HOST_ADDRESS))
    }
}

impl MemoryNetwork {
    /// A network that plays another kind of host, such as one without privilege.
    pub fn with_facts(facts: Facts) -> Self {
        Self { facts, state: Mutex::default() }
    }

    /// The topology last applied.
    pub fn topology(&self) -> Topology {
        self.state().topology.clone()
    }

    /// The endpoints that have a link.
    pub fn connected(&self) -> BTreeSet<String> {
        self.state().connected.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Network for MemoryNetwork {
    async fn apply(&self, wanted: &Topology) -> Result<(), NetError> {
        validate::topology(wanted, &self.facts)?;
        let State { topology, connected } = &mut *self.state();
        connected.retain(|name| {
            let both = topology.endpoints.get(name).zip(wanted.endpoints.get(name));
            both.is_some_and(|(old, new)| {
                old.vpc == new.vpc && topology.vpcs[&old.vpc].same_addresses(&wanted.vpcs[&new.vpc])
            })
        });
        topology.clone_from(wanted);
        Ok(())
    }

    async fn connect(&self, endpoint: &str, _plug: Plug) -> Result<(), NetError> {
        let mut state = self.state();
        if !state.topology.endpoints.contains_key(endpoint) {
            return Err(NetError::UnknownEndpoint(endpoint.to_owned()));
        }
        state.connected.insert(endpoint.to_owned());
        Ok(())
    }

    /// Its descriptor is a socket that leads nowhere.
    async fn connect_tap(&self, endpoint: &str) -> Result<Tap, NetError> {
        let mut state = self.state();
        let unknown = || NetError::UnknownEndpoint(endpoint.to_owned());
        let found = state.topology.endpoints.get(endpoint).ok_or_else(unknown)?;
        let socket = std::os::unix::net::UnixDatagram::unbound()
            .map_err(|source| NetError::System { action: "make a socket".to_owned(), source })?;
        let tap = Tap::new(socket.into(), found.mac(), state.topology.vpcs[&found.vpc].mtu);
        state.connected.insert(endpoint.to_owned());
        Ok(tap)
    }

    async fn check_port(&self, transport: Transport, port: u16) -> Result<(), NetError> {
        validate::port(transport, port)
    }

    async fn teardown(&self) -> Result<(), NetError> {
        *self.state() = State::default();
        Ok(())
    }

    fn facts(&self) -> Facts {
        self.facts.clone()
    }
}
