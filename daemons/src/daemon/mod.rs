//! Composes the crates into a daemon.

pub(crate) mod console;
mod disks;
pub(crate) mod etcd;
mod guests;
mod images;
mod listen;
mod logging;
mod peers;
pub(crate) mod settings;

use std::fs::{self, File};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pritunl_api::{Daemon, Problem, Server};
use pritunl_control::{Control, ControlBuilder};
use pritunl_net::LinuxNetwork;
use pritunl_node::{
    DiskStore, Membership, MicroVmOptions, Node, NodeBuilder, NodeError, Preference, Publisher,
    Qemu, Runtime, Sandbox, StaticProgram, UserNamespace, halt, port_probe,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use self::disks::NodeDisks;
use self::guests::NodeGuests;
use self::images::NodeImages;
use self::listen::Tcp;
use self::peers::ApiPeers;
pub(crate) use self::settings::{RuntimeName, Settings};
use crate::home::{Home, HomeArgument};

use crate::{AGENT, MONITOR};

/// The Pods daemon: runs pods on this host, and serves the API on PODS_HOME/api.sock.
///
/// SIGTERM ends the daemon and leaves its guests running for the next one. SIGINT and `pods down`
/// stop the guests too.
#[derive(Debug, clap::Parser)]
#[command(name = "podsd", version)]
pub(crate) struct Arguments {
    #[command(flatten)]
    home: HomeArgument,
    #[command(flatten)]
    settings: Settings,
}

impl Arguments {
    pub(crate) fn run(self) -> Result<()> {
        let ready = || _ = sd_notify::notify(false, &[sd_notify::NotifyState::Ready]);
        run(&self.home.find()?, &self.settings, Role::Service, ready)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Role {
    /// `podsd`, which is restarted under its guests.
    Service,
    /// The daemon of `pods up`, which takes its guests with it.
    Private,
    /// The daemon of `pods test`. When its standard input closes, it ends and empties its folder.
    Test,
    /// Stops what a dead daemon left, and exits.
    CleanUp,
}

/// How serving ended.
#[derive(PartialEq, Eq)]
enum Left {
    Nothing,
    GuestsRunning,
}

/// Runs a daemon to its end. The process must still have only one thread.
pub(crate) fn run(
    home: &Home,
    settings: &Settings,
    role: Role,
    ready: impl FnOnce(),
) -> Result<()> {
    home.create()?;
    let _lock = home.lock()?;
    settings.logging.start();
    let settings = &if role == Role::Test { settings.isolated() } else { settings.clone() };
    // Each guest costs a few descriptors.
    let limit = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit })?;

    let agent = StaticProgram::install(&home.join("programs/pci"), AGENT)?;
    let was_active = home.activity_marker().exists();
    File::create(home.activity_marker())?;
    let namespace = UserNamespace::enter(&home.join("user-namespace.json"), &agent)?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start the async runtime")?;
    let mut started = false;
    let result = runtime.block_on(serve(home, settings, role, &agent, || {
        started = true;
        ready();
    }));
    runtime.shutdown_background();

    if result.as_ref().map_or(!started && !was_active, |left| *left == Left::Nothing) {
        namespace.into_iter().for_each(UserNamespace::release);
        fs::remove_file(home.activity_marker())?;
        // Only here, in the guests' user namespace, can their files be removed.
        if role == Role::Test {
            fs::remove_dir_all(home.path())?;
        }
    }
    result.map(drop)
}

async fn serve(
    home: &Home,
    settings: &Settings,
    role: Role,
    agent: &StaticProgram,
    ready: impl FnOnce(),
) -> Result<Left> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let tcp = if role == Role::CleanUp { None } else { settings.listen.open().await? };
    let console = if role == Role::CleanUp { None } else { settings.console.open().await? };
    let (runtime, reason) = open_runtime(home, settings, role, agent)?;
    let mut daemon = Daemon::new(runtime.name());
    if role == Role::CleanUp {
        return clean_up(home, settings, runtime, agent).await.map(|()| Left::Nothing);
    }
    let (control, node) = assemble(home, (settings, role), tcp.as_ref(), runtime, agent).await?;
    let socket = home.socket()?;
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).context("cannot listen on api.sock")?;
    let node = Arc::new(node.start().await?);

    tracing::info!("runtime: {}, {reason}", daemon.runtime);
    daemon.runtime_reason = reason;
    daemon.limitations = node.limitations().to_vec();
    daemon.limitations.iter().for_each(|limitation| tracing::warn!("{limitation}"));
    let server = server(&control, &node, daemon).with_audit_trail(home.join("audit"));
    let server = settings.console.add_to(server.context("cannot open the audit trail")?);
    let name = control.world().node(node.id()).map(|it| it.offer.name.clone()).unwrap_or_default();
    let server = tcp.iter().fold(server, |it, tcp| it.as_node(&name, tcp.identity.clone()));
    if role != Role::Test {
        tokio::spawn(Publisher::new(&control, node.id()).run());
    }
    tokio::spawn(server.clone().serve(listener));
    tracing::info!("listening on {}", home.join("api.sock").display());
    if let Some(listener) = console {
        tracing::info!(
            "the console is at http://{}; `pods console` logs in",
            listener.local_addr()?
        );
        tokio::spawn(server.clone().serve_loopback(listener)?);
    }
    if let Some(tcp) = tcp {
        tracing::info!("listening on https://{}", tcp.address);
        tokio::spawn(server.clone().serve_tls(tcp.listener, tcp.identity));
    }
    ready();

    // Tasks, so that they go on while the guests stop.
    let (follower, member, id) = (control.clone(), control.clone(), node.id());
    let following = tokio::spawn(async move { follower.follow().await });
    let participating = tokio::spawn(async move { member.participate(id).await });
    let (mut parent, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
    let left = tokio::select! {
        _ = tokio::io::copy(&mut parent, &mut nowhere), if role == Role::Test => Left::Nothing,
        () = server.shutdown_requested() => Left::Nothing,
        _ = interrupt.recv() => Left::Nothing,
        _ = terminate.recv() => if role == Role::Service { Left::GuestsRunning } else { Left::Nothing },
        error = following => return Err(error?.into()),
        removed = participating => {
            tracing::warn!("{}", removed?);
            Left::Nothing
        }
    };
    if left == Left::Nothing {
        tracing::info!("stopping every guest");
        node.shut_down().await?;
    }
    fs::remove_file(&socket)?;
    Ok(left)
}

/// Guests stop gracefully if there is a store to say how. A cluster's is not asked.
async fn clean_up(
    home: &Home,
    settings: &Settings,
    runtime: Arc<dyn Runtime>,
    agent: &StaticProgram,
) -> Result<()> {
    let gracefully = async {
        let parts = assemble(home, (settings, Role::CleanUp), None, Arc::clone(&runtime), agent);
        anyhow::Ok(parts.await?.1.clean_up().await?)
    };
    if let Err(error) = gracefully.await {
        tracing::warn!("killing the guests: {error:#}");
        halt(&*runtime, &*open_network(home, agent).await?).await?;
    }
    Ok(())
}

/// An API server for a control plane, which reaches this node's guests, disks and images.
pub fn server(control: &Control, node: &Arc<Node>, daemon: Daemon) -> Server {
    let server = Server::new(control.clone(), Arc::new(NodeGuests(Arc::clone(node))), daemon)
        .with_disks(Arc::new(NodeDisks(node.storage().clone())));
    let images = node.images().map(|it| Arc::new(NodeImages(it.clone())));
    images.into_iter().fold(server, |it, images| it.with_images(images))
}

/// The control plane's refusals keep their own codes.
fn problem(error: NodeError, code: &str) -> Problem {
    let code = if let NodeError::Control(error) = &error { error.code() } else { code }.to_owned();
    Problem::new(code, format!("{:#}", anyhow::Error::from(error)))
}

fn open_runtime(
    home: &Home,
    settings: &Settings,
    role: Role,
    agent: &StaticProgram,
) -> Result<(Arc<dyn Runtime>, String)> {
    let folder = home.join("guests");
    let qemu = Qemu::new(folder.join("qemu"), agent);
    let qemu = qemu.kernel(settings.qemu_kernel.clone()).emulate(settings.emulate);
    let preference = match (role, settings.runtime) {
        // It can stop any runtime's guests, and needs the least of the host.
        (Role::CleanUp, _) => {
            return Ok((qemu.beside(Arc::new(Sandbox::open(&folder, agent)?)), String::new()));
        }
        (_, Some(RuntimeName::Sandbox)) => Preference::Sandbox,
        (_, Some(RuntimeName::Qemu)) => Preference::Qemu,
        (Role::Private | Role::Test, None) => Preference::Best,
        _ => Preference::MicroVm,
    };
    let monitor = StaticProgram::install(&home.join("programs/pods-monitor"), MONITOR)?;
    let mut options = MicroVmOptions::default();
    options.kernel = settings.kernel.clone().or_else(|| home.built_kernel());
    options.cold_starts = settings.cold_starts;
    match preference.choose(&folder, &options, agent, &monitor, qemu) {
        Ok(choice) => Ok((choice.runtime, choice.reason)),
        Err(error) if role == Role::Service && settings.runtime.is_none() => {
            Err(error).context("podsd uses sandboxes only if given `--runtime sandbox`")
        }
        Err(error) => Err(error.into()),
    }
}

async fn open_network(home: &Home, agent: &StaticProgram) -> Result<Arc<LinuxNetwork>> {
    let network = LinuxNetwork::builder(home.join("network"))
        .keeper(agent.path().to_owned(), vec!["hold".to_owned()]);
    Ok(Arc::new(network.open().await?))
}

async fn assemble(
    home: &Home,
    (settings, role): (&Settings, Role),
    tcp: Option<&Tcp>,
    runtime: Arc<dyn Runtime>,
    agent: &StaticProgram,
) -> Result<(Control, NodeBuilder)> {
    let in_cluster = !settings.etcd.etcd.is_empty();
    let control = match settings.listen.tls.as_ref().filter(|_| tcp.is_some()) {
        _ if !in_cluster => home.control()?,
        Some(folder) => settings.etcd.control(home, folder).await?,
        None => bail!("`--etcd` needs `--listen` and `--tls`, for other nodes to reach this one"),
    };
    // The network comes last, as it is the first to change the host.
    let network = open_network(home, agent).await?;
    let control = control.lease(Duration::from_secs(settings.lease));
    let probe = (role != Role::Test).then(|| port_probe(network.clone()));
    let control = probe.into_iter().fold(control, ControlBuilder::port_probe).open().await?;
    let mut node = Node::builder(control.clone(), runtime, network, home.join("logs"));
    if role == Role::Test {
        node = node.without_node_ports();
    }
    if let Some(tcp) = tcp {
        node = node.peers(tcp.address, Arc::new(ApiPeers(tcp.identity.clone())));
    }
    let known = match tcp.filter(|_| in_cluster) {
        Some(tcp) => {
            let member = Membership::join(home.path(), &control.world(), settings.node.as_deref())?;
            let underlay = settings.underlay.unwrap_or(tcp.address.ip());
            node = node.member(&member).underlay(underlay);
            Some(member.name().to_owned())
        }
        None => control.world().nodes().next().map(|it| it.offer.name.clone()),
    };
    if let Some((known, asked)) = known.as_ref().zip(settings.node.as_ref()) {
        ensure!(known == asked, "this node is `{known}`, and cannot be renamed");
    }
    let node = known.or(settings.node.clone()).into_iter().fold(node, NodeBuilder::name);
    let node = settings.memory.into_iter().fold(node, NodeBuilder::memory_limit);
    let disks = DiskStore::new(home.join("disks"));
    let disks = settings.disk_classes.iter().fold(disks, |it, (name, path)| it.class(name, path));
    let node = settings.shares.iter().cloned().fold(node.disks(disks), NodeBuilder::share);
    let node = node.images(home.join("images")).zone(&settings.zone);
    Ok((control, node.node_ports(settings.node_ports.clone())))
}
