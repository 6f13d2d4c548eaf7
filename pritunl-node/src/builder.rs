//! Starting a node: registering it, and taking over from an earlier process.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use pritunl_control::{
    Condition, Control, DiskForm, Feature, HostNetwork, Id, NodeOffer, PortRanges, Report, Share,
    Stage, Underlay,
};
use pritunl_net::Network;

use crate::board::Board;
use crate::error::Doing;
use crate::logs::LogWriter;
use crate::peers::Others;
use crate::reconciler::Reconciler;
use crate::reporter::Reporter;
use crate::supervisor::Services;
use crate::{DiskStore, Guest, ImageStore, Membership, Node, NodeError, Peers, Runtime, Storage};

/// Configures a [`Node`].
pub struct NodeBuilder {
    control: Control,
    runtime: Arc<dyn Runtime>,
    network: Arc<dyn Network>,
    log_folder: PathBuf,
    offer: NodeOffer,
    disks: Option<DiskStore>,
    image_folder: Option<PathBuf>,
    underlay: Option<IpAddr>,
    peers: Option<Arc<dyn Peers>>,
    opens_ports: bool,
}

impl Node {
    /// A node named `local` in the zone `local`, which keeps its guests' logs in `log_folder`.
    pub fn builder(
        control: Control,
        runtime: Arc<dyn Runtime>,
        network: Arc<dyn Network>,
        log_folder: impl Into<PathBuf>,
    ) -> NodeBuilder {
        let offer = NodeOffer::new("local", "local", runtime.name());
        NodeBuilder {
            control,
            runtime,
            network,
            log_folder: log_folder.into(),
            offer,
            disks: None,
            image_folder: None,
            underlay: None,
            peers: None,
            opens_ports: true,
        }
    }
}

impl NodeBuilder {
    /// Names the node. Under another name it is another node, with none of this one's deployments.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.offer.name = name.into();
        self
    }

    /// Puts the node in this zone, which is created if it is new.
    #[must_use]
    pub fn zone(mut self, zone: impl Into<String>) -> Self {
        self.offer.zone = zone.into();
        self
    }

    /// Lets units take these node ports.
    #[must_use]
    pub fn node_ports(mut self, ports: PortRanges) -> Self {
        self.offer.node_ports = ports;
        self
    }

    /// Opens no node port on the host, whatever units ask for. For trying a pod beside a copy of itself.
    #[must_use]
    pub fn without_node_ports(self) -> Self {
        Self { opens_ports: false, ..self }
    }

    /// Lets units have persistent disks, which are kept in this store.
    #[must_use]
    pub fn disks(mut self, store: DiskStore) -> Self {
        self.offer.disk_classes = store.classes();
        Self { disks: Some(store), ..self }
    }

    /// Lets units have other images than `+/image/host`, which are kept in this folder.
    #[must_use]
    pub fn images(self, folder: impl Into<PathBuf>) -> Self {
        Self { image_folder: Some(folder.into()), ..self }
    }

    /// Lets units mount this folder, or any below it.
    #[must_use]
    pub fn share(mut self, share: Share) -> Self {
        self.offer.shares.push(share);
        self
    }

    /// Promises its deployments no more than this many MiB together. By default there is no limit.
    #[must_use]
    pub fn memory_limit(mut self, limit: u64) -> Self {
        self.offer.memory_limit = Some(limit);
        self
    }

    /// Carries its VPCs to other nodes from this address of the host. It needs root.
    #[must_use]
    pub fn underlay(self, address: IpAddr) -> Self {
        Self { underlay: Some(address), ..self }
    }

    /// Tells other nodes where its API is, and reaches theirs through `peers`.
    #[must_use]
    pub fn peers(mut self, api: SocketAddr, peers: Arc<dyn Peers>) -> Self {
        self.offer.api = Some(api);
        Self { peers: Some(peers), ..self }
    }

    /// Gives the node its name in a cluster, which no other host can then take.
    #[must_use]
    pub fn member(mut self, membership: &Membership) -> Self {
        self.offer.identity = Some(membership.identity().to_owned());
        self.name(membership.name())
    }

    /// Adopts the guests that still run, removes orphans, and boots the rest.
    pub async fn start(self) -> Result<Node, NodeError> {
        self.launch(false).await
    }

    /// Stops the guests that an earlier process left and removes their network, booting nothing.
    pub async fn clean_up(self) -> Result<(), NodeError> {
        self.launch(true).await?.shut_down().await
    }

    async fn launch(self, shutting_down: bool) -> Result<Node, NodeError> {
        let id = self.control.register_node(self.complete_offer().await?).await?;
        let (adopted, stubborn) = self.adopt().await?;
        if !shutting_down {
            self.announce_boots(id, &adopted).await?;
        }
        let board = Arc::new(Board::default());
        board.shutting_down.send_replace(shutting_down);
        let Self { control, runtime, network, log_folder, disks, image_folder, peers, .. } = self;
        let others = peers.map(|link| Others { own: id, link });
        let images = image_folder.map(|it| ImageStore::new(control.clone(), it, others.clone()));
        if let Some(images) = &images {
            images.tidy().await;
        }
        let has_images = runtime.features().contains(&Feature::DiskImages);
        let form = if has_images { DiskForm::Image } else { DiskForm::Folder };
        let storage = Storage { control: control.clone(), node: id, store: disks, form };
        let reporter = Reporter::spawn(control.clone());
        let services = Services {
            runtime,
            network,
            control: control.clone(),
            storage,
            images,
            others,
            board,
            reporter,
            opens_ports: self.opens_ports,
        };
        let mut reconciler =
            Reconciler::new(control.clone(), id, services.clone(), log_folder, adopted);
        stubborn.into_iter().for_each(|it| reconciler.keep_erasing(it));
        Ok(Node::new(control, services, reconciler))
    }

    async fn complete_offer(&self) -> Result<NodeOffer, NodeError> {
        let facts = self.network.facts();
        let mut offer = self.offer.clone();
        offer.features = self.runtime.features();
        offer.features.extend(
            facts.host_network.iter().flat_map(|_| [Feature::HostAddress, Feature::PublicAddress]),
        );
        offer.features.extend(facts.routes_ipv6.then_some(Feature::PublicAddress6));
        offer.features.extend(self.disks.as_ref().map(|_| Feature::Disks));
        offer.features.extend(self.image_folder.as_ref().map(|_| Feature::Builds));
        offer.host_network =
            facts.host_network.map(|network| HostNetwork::new(network, facts.first_host_address));
        if let Some(address) = self.underlay {
            if facts.host_network.is_none() {
                return Err(NodeError::Unavailable("a node of a cluster needs root".to_owned()));
            }
            offer.underlay = Some(Underlay::new(address, self.network.overlay_mtu(address).await?));
        }
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        offer.processors = processors.try_into().unwrap_or(u32::MAX);
        let host = rustix::system::sysinfo();
        offer.memory = (host.totalram * u64::from(host.mem_unit)) >> 20;

        let interfaces = if_addrs::get_if_addrs().doing("list the host's addresses")?;
        let outward = interfaces.iter().filter(|it| !it.is_loopback() && !it.is_link_local());
        let is_ours = |address: &IpAddr| match (address, facts.host_network) {
            (IpAddr::V4(address), Some(network)) => network.contains(address),
            _ => false,
        };
        offer.addresses = outward.map(|it| it.ip()).filter(|address| !is_ours(address)).collect();
        Ok(offer)
    }

    /// Also returns the orphans that could not be erased.
    async fn adopt(&self) -> Result<(BTreeMap<Id, Box<dyn Guest>>, Vec<Id>), NodeError> {
        let world = self.control.world();
        let (mut adopted, mut stubborn) = (BTreeMap::new(), Vec::new());
        for id in self.runtime.machines().await? {
            let guest = self.runtime.adopt(id).await?;
            if world.deployment(id).is_some() {
                adopted.extend(guest.map(|guest| (id, guest)));
                continue;
            }
            tracing::warn!("removing machine {id}, which belongs to no deployment");
            if let Some(guest) = guest {
                guest.finish().await;
            }
            // What ails one machine must not keep the node from the others.
            if self.runtime.erase(id).await.is_err() {
                stubborn.push(id);
            }
        }
        for entry in self.log_folder.read_dir().into_iter().flatten().flatten() {
            let id = entry.file_name().to_str().and_then(|it| it.parse().ok());
            if id.is_some_and(|it| world.deployment(it).is_none()) {
                LogWriter::new(entry.path()).erase();
            }
        }
        Ok((adopted, stubborn))
    }

    /// One transaction retracts what was said before a crash and publishes every address, so that
    /// each guest's first view has its peers in it.
    async fn announce_boots(
        &self,
        node: Id,
        adopted: &BTreeMap<Id, Box<dyn Guest>>,
    ) -> Result<(), NodeError> {
        let world = self.control.world();
        let reports: Vec<_> = world
            .deployments_on(node)
            .filter(|it| it.should_run() && !adopted.contains_key(&it.id))
            .map(|it| Report::new(it, Stage::Starting, Condition::Unknown).with_detail("starting"))
            .collect();
        self.control.report(&reports).await?;
        Ok(())
    }
}

impl fmt::Debug for NodeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuilder").field("offer", &self.offer).finish_non_exhaustive()
    }
}

/// Kills the guests that an earlier process left and removes their network. Their roots stay. Unlike
/// [`NodeBuilder::clean_up`] it needs no control plane, and runs no `stop` block.
pub async fn halt(runtime: &dyn Runtime, network: &dyn Network) -> Result<(), NodeError> {
    for id in runtime.machines().await? {
        if let Some(guest) = runtime.adopt(id).await? {
            guest.finish().await;
        }
    }
    Ok(network.teardown().await?)
}
