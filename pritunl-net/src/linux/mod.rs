//! The backend that drives the real kernel.

mod claim;
#[cfg(feature = "cni")]
pub mod cni;
mod engine;
mod host;
pub(crate) mod keeper;
mod layout;
mod namespace;
pub(crate) mod netlink;
mod nft;
mod overlay;
mod paths;
mod probe;
mod public;
mod reach;
mod rules;
mod segment;
pub(crate) mod serve;
mod state;
mod system;
mod tap;

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io, iter};

use async_trait::async_trait;
use ipnet::Ipv4Net;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use self::engine::Engine;
use self::keeper::Program;
pub use self::probe::{Finding, probe};
use self::serve::Task;
use self::system::Context;
use crate::{Facts, NetError, Network, Plug, Tap, Topology, Transport, validate};

/// Settings for a [`LinuxNetwork`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LinuxNetworkBuilder {
    state_dir: PathBuf,
    keeper: Option<Program>,
    name_servers: Option<Vec<SocketAddr>>,
    host_network: Option<Ipv4Net>,
}

impl LinuxNetworkBuilder {
    /// Lets guests keep their network while this process is down.
    ///
    /// The program is started once in each VPC's namespace, and must only sleep until it is killed.
    /// Give an absolute path, or a name to look up in `PATH`.
    pub fn keeper(mut self, program: PathBuf, args: Vec<String>) -> Self {
        self.keeper = Some(Program { path: program, args });
        self
    }

    /// Whom the gateways ask, in order. By default, those in the host's `/etc/resolv.conf` at the time.
    pub fn name_servers(mut self, servers: Vec<SocketAddr>) -> Self {
        self.name_servers = Some(servers);
        self
    }

    /// Where host addresses come from: a /16 to /24. By default, a free /22 of 198.18.0.0/15.
    pub fn host_network(mut self, network: Ipv4Net) -> Self {
        self.host_network = Some(network);
        self
    }

    /// Claims a host network if privileged, and adopts what keepers have kept.
    ///
    /// The network runs its name servers and relays on the calling Tokio runtime, which needs I/O
    /// and timers enabled.
    pub async fn open(self) -> Result<LinuxNetwork, NetError> {
        if let Some(network) = self.host_network {
            let invalid = |why: String| NetError::invalid("host network", why);
            if !(16..=24).contains(&network.prefix_len()) {
                return Err(invalid(format!("{network} is not between a /16 and a /24")));
            }
            validate::ordinary_network(network.into()).map_err(invalid)?;
        }
        let runtime =
            Handle::try_current().map_err(io::Error::other).context("open the network")?;
        // All of it in one job, so that a caller who gives up leaves nothing half made.
        let open = move || {
            let engine = Engine::open(self, runtime.clone())?;
            let (facts, bell) = (engine.facts.clone(), engine.bell.try_clone());
            let shared = Shared(Arc::new(std::sync::Mutex::new(Some(engine))));
            let mut network =
                LinuxNetwork { facts, turn: Arc::default(), engine: shared.clone(), mender: None };
            let bell = bell.and_then(register).context("watch nftables")?;
            network.mender = Some(Task::spawn(&runtime, mend(bell, shared)));
            Ok(network)
        };
        spawn_blocking(open).await.context("open the network")?
    }
}

/// A [`Network`] of namespaces, bridges and nftables.
///
/// With `CAP_NET_ADMIN` over its network namespace it links each VPC to the host. As root of a user
/// namespace alone it keeps VPCs to themselves and relays node ports from loopback; see
/// [`Facts::limitations`]. `examples/two_guests.rs` shows it at work.
///
/// Dropping it leaves the kernel as it is if a keeper is set. Otherwise it blocks to remove
/// everything, which [`Network::teardown`] does without blocking.
pub struct LinuxNetwork {
    facts: Facts,
    /// Keeps calls in order, even those whose caller has stopped waiting.
    turn: Arc<Mutex<()>>,
    engine: Shared,
    mender: Option<Task>,
}

/// The engine, until the network is dropped. Only blocking threads wait for it.
#[derive(Clone)]
struct Shared(Arc<std::sync::Mutex<Option<Engine>>>);

impl Shared {
    fn lock(&self) -> std::sync::MutexGuard<'_, Option<Engine>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    async fn run<T: Send + 'static>(
        self,
        job: impl FnOnce(&mut Engine) -> Result<T, NetError> + Send + 'static,
    ) -> Result<T, NetError> {
        let closed = || NetError::Unavailable("the network has been closed".to_owned());
        spawn_blocking(move || self.lock().as_mut().map_or_else(|| Err(closed()), job))
            .await
            .context("change the network")?
    }
}

#[allow(unsafe_code)]
fn register(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` is one open descriptor for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}

/// Restores our tables whenever another program has changed one.
async fn mend(bell: AsyncFd<OwnedFd>, engine: Shared) {
    while let Ok(mut news) = bell.readable().await {
        news.clear_ready();
        let engine = engine.clone();
        match spawn_blocking(move || engine.lock().as_mut().map(Engine::repair)).await {
            Ok(Some(Err(error))) => tracing::error!(?error, "rules may be missing"),
            Ok(None) => return,
            // It is cancelled only as the runtime ends, and a panic reports itself.
            Ok(Some(Ok(_))) | Err(_) => {}
        }
    }
}

impl LinuxNetwork {
    /// Starts describing the network that keeps its state in `state_dir`, a directory of its own.
    pub fn builder(state_dir: impl Into<PathBuf>) -> LinuxNetworkBuilder {
        LinuxNetworkBuilder {
            state_dir: state_dir.into(),
            keeper: None,
            name_servers: None,
            host_network: None,
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> Result<T, NetError> + Send + 'static,
    ) -> Result<T, NetError> {
        let turn = self.turn.clone().lock_owned().await;
        let in_turn = move |engine: &mut Engine| {
            let _turn = turn;
            job(engine)
        };
        self.engine.clone().run(in_turn).await
    }
}

#[async_trait]
impl Network for LinuxNetwork {
    async fn apply(&self, wanted: &Topology) -> Result<(), NetError> {
        let wanted = wanted.clone();
        self.run(move |engine| engine.apply(wanted)).await
    }

    async fn connect(&self, endpoint: &str, plug: Plug) -> Result<(), NetError> {
        let endpoint = endpoint.to_owned();
        self.run(move |engine| engine.connect(&endpoint, plug)).await
    }

    async fn connect_tap(&self, endpoint: &str) -> Result<Tap, NetError> {
        let endpoint = endpoint.to_owned();
        self.run(move |engine| engine.connect_tap(&endpoint)).await
    }

    async fn check_port(&self, transport: Transport, port: u16) -> Result<(), NetError> {
        validate::port(transport, port)?;
        self.run(move |engine| engine.bind(iter::once((transport, port))).map(drop)).await
    }

    async fn overlay_mtu(&self, underlay: IpAddr) -> Result<u32, NetError> {
        self.run(move |_| overlay::largest_mtu(underlay)).await
    }

    async fn teardown(&self) -> Result<(), NetError> {
        self.run(Engine::teardown).await
    }

    fn facts(&self) -> Facts {
        self.facts.clone()
    }
}

impl Drop for LinuxNetwork {
    fn drop(&mut self) {
        if let Some(engine) = self.engine.lock().take() {
            engine.close();
        }
    }
}

impl fmt::Debug for LinuxNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LinuxNetwork").field("facts", &self.facts).finish_non_exhaustive()
    }
}
