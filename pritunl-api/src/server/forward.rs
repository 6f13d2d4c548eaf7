//! Passes a request on to the node that has its guest or its disk.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use pritunl_control::{Control, Id, Node, World};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};

use super::connections::{Door, Entrance};
use super::reply::{Refusal, with_causes};
use super::route::{FORWARDED, Route};
use super::{Server, Shared};
use crate::{Identity, Problem, Remote};

const CATCH_UP_PATIENCE: Duration = Duration::from_secs(5);
const PEERS_AT_ONCE: usize = 32;

pub(super) struct Peers {
    own_name: String,
    identity: Identity,
}

impl Server {
    /// Acts as the node of this name, and passes requests about guests and disks of other nodes on
    /// to them. Only the first call counts.
    #[must_use]
    pub fn as_node(self, name: impl Into<String>, identity: Identity) -> Self {
        self.0.peers.get_or_init(|| Peers { own_name: name.into(), identity });
        self
    }
}

pub(super) async fn route(
    shared: State<Arc<Shared>>,
    Extension(door): Extension<Door>,
    route: Route,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let known = request.headers().get(FORWARDED).and_then(|it| it.to_str().ok()?.parse().ok());
    if let (Entrance::Node, Some(revision)) = (door.entrance, known) {
        let caught_up = shared.control.world_after(u64::saturating_sub(revision, 1));
        let _ = tokio::time::timeout(CATCH_UP_PATIENCE, caught_up).await;
    } else if let Some(peers) = shared.peers.get() {
        let holder = shared.holder(&route).and_then(|id| shared.control.world().node(id).cloned());
        if let Some(node) = holder.filter(|it| it.offer.name != peers.own_name) {
            return peers.pass_on(&shared.control, &node, request).await;
        }
    }
    Ok(next.run(request).await)
}

impl Shared {
    pub(super) fn is_here(&self, world: &World, node: Id) -> bool {
        self.peers
            .get()
            .zip(world.node(node))
            .is_none_or(|(peers, it)| it.offer.name == peers.own_name)
    }

    /// What is not found is left for the handler to refuse.
    fn holder(&self, route: &Route) -> Option<Id> {
        let (organization, rest) = route.in_organization()?;
        match Vec::from_iter(rest.split('/'))[..] {
            [_, "deployments", _, _, ..] => {
                let id = self.deployment(organization, route.parameter("id")?).ok()?;
                Some(self.control.world().deployment(id)?.node)
            }
            [_, "disks", _, "contents" | "snapshots", ..] => {
                self.control.world().select_disk(organization, route.parameter("disk")?).ok()?.node
            }
            _ => None,
        }
    }

    /// A node that is out of reach has nothing to wait for.
    pub(super) async fn peers_settled(&self, organization: &str) {
        let Some(peers) = self.peers.get() else { return };
        let world = self.control.world();
        let units = world.pods_of(organization).flat_map(|pod| world.units_of(pod.id));
        let ids =
            BTreeSet::from_iter(units.flat_map(|it| world.deployments_of(it.id)).map(|it| it.node));
        let nodes = ids.into_iter().filter_map(|id| world.node(id));
        let others = Vec::from_iter(nodes.filter(|it| it.offer.name != peers.own_name).cloned());
        let ask = |node: Node| async move {
            let mut request = Request::new(Body::empty());
            (*request.method_mut(), *request.uri_mut()) =
                (Method::POST, Uri::from_static("/v1/daemon/settle"));
            let _ = peers.pass_on(&self.control, &node, request).await;
        };
        stream::iter(others).for_each_concurrent(PEERS_AT_ONCE, ask).await;
    }
}

impl Peers {
    async fn pass_on(
        &self,
        control: &Control,
        node: &Node,
        mut request: Request,
    ) -> Result<Response, Refusal> {
        let out_of_reach = |why: &str| {
            let message = format!("it is on the node `{}`, {why}", node.offer.name);
            Refusal(StatusCode::BAD_GATEWAY, Problem::new("node_unreachable", message))
        };
        if node.lost {
            return Err(out_of_reach("which is lost"));
        }
        let address = node.offer.api.ok_or_else(|| out_of_reach("which has no `--listen`"))?;
        let caller = hyper::upgrade::on(&mut request);
        request.headers_mut().insert(FORWARDED, control.world().revision().into());
        let peer = Remote::peer(address, &self.identity);
        let reply = peer.send(request, until_lost(control.clone(), node.id)).await;
        let mut reply = reply
            .map_err(|it| out_of_reach(&format!("which did not answer: {}", with_causes(&it))))?;
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let peer = hyper::upgrade::on(&mut reply);
            tokio::spawn(async move {
                let (caller, peer) = tokio::try_join!(caller, peer).ok()?;
                let ((from_caller, to_caller), (from_peer, to_peer)) =
                    (io::split(TokioIo::new(caller)), io::split(TokioIo::new(peer)));
                // Unlike `copy_bidirectional` it takes turns, so a flood one way cannot stop the other.
                tokio::try_join!(pour(from_caller, to_peer), pour(from_peer, to_caller)).ok()
            });
        }
        Ok(reply.map(Body::new))
    }
}

async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    io::copy(&mut from, &mut to).await?;
    to.shutdown().await
}

async fn until_lost(control: Control, node: Id) {
    let while_there =
        |world: World| world.node(node).filter(|it| !it.lost).map(|_| world.revision());
    while let Some(revision) = while_there(control.world()) {
        control.world_after(revision).await;
    }
}
