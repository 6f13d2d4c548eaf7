//! Starting a node: registering it, and taking over from an earlier process.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use pritunl_control::{
    Condition, Control, DiskForm, Feature, HostNetwork, Id, NodeOffer, PortProbe, PortRanges,
    Report, Share, Stage,
};
use pritunl_net::Network;

use crate::board::Board;
use crate::error::{Doing, chain};
use crate::reconciler::Reconciler;
use crate::reporter::Reporter;
use crate::supervisor::Services;
use crate::{DiskStore, Guest, ImageStore, Node, NodeError, Runtime, Storage, topology};

/// Configures a [`Node`].
pub struct NodeBuilder {
    control: Control,
    runtime: Arc<dyn Runtime>,
    network: Arc<dyn Network>,
    log_folder: PathBuf,
    offer: NodeOffer,
    disks: Option<DiskStore>,
    image_folder: Option<PathBuf>,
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

    /// Adopts the guests that still run, removes orphans, and boots the rest.
    pub async fn start(self) -> Result<Node, NodeError> {
        self.launch(false).await
    }

    /// Stops the guests that an earlier process left and removes their network, booting nothing.
    pub async fn clean_up(self) -> Result<(), NodeError> {
        self.launch(true).await?.shut_down().await
    }

    async fn launch(self, shutting_down: bool) -> Result<Node, NodeError> {
        let id = self.control.register_node(self.complete_offer()?).await?;
        let adopted = self.adopt().await?;
        if !shutting_down {
            self.announce_boots(id, &adopted).await?;
        }
        let board = Arc::new(Board::default());
        board.shutting_down.send_replace(shutting_down);
        let Self { control, runtime, network, log_folder, disks, image_folder, .. } = self;
        let images = image_folder.map(|folder| ImageStore::new(control.clone(), folder));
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
            board,
            reporter,
        };
        let reconciler =
            Reconciler::new(control.clone(), id, services.clone(), log_folder, adopted);
        Ok(Node::new(control, services, reconciler))
    }

    fn complete_offer(&self) -> Result<NodeOffer, NodeError> {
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

        let interfaces = if_addrs::get_if_addrs().doing("list the host's addresses")?;
        let outward = interfaces.iter().filter(|it| !it.is_loopback() && !it.is_link_local());
        let is_ours = |address: &IpAddr| match (address, facts.host_network) {
            (IpAddr::V4(address), Some(network)) => network.contains(address),
            _ => false,
        };
        offer.addresses = outward.map(|it| it.ip()).filter(|address| !is_ours(address)).collect();
        Ok(offer)
    }

    async fn adopt(&self) -> Result<BTreeMap<Id, Box<dyn Guest>>, NodeError> {
        let world = self.control.world();
        let mut adopted = BTreeMap::new();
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
            self.runtime.erase(id).await?;
        }
        Ok(adopted)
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

/// Lets a control plane ask this network whether a node port is free.
pub fn port_probe(network: Arc<dyn Network>) -> Arc<dyn PortProbe> {
    Arc::new(NetworkPorts(network))
}

struct NetworkPorts(Arc<dyn Network>);

#[async_trait]
impl PortProbe for NetworkPorts {
    async fn obstacle(&self, transport: pritunl_spec::Transport, port: u16) -> Option<String> {
        let error = self.0.check_port(topology::transport(transport), port).await.err()?;
        Some(chain(std::error::Error::source(&error).unwrap_or(&error)))
    }
}
