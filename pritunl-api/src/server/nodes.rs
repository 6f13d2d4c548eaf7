//! The routes of nodes.

use axum::Json;
use axum::extract::Path;
use pritunl_control::{Node, World};

use super::Context;
use super::paging::Pager;
use super::requests::{Changer, Reply};
use crate::bodies::NodeList;
use crate::{NodeState, NodeStatus, Room};

pub(super) async fn list(shared: Context, paging: Pager) -> Json<NodeList> {
    let world = shared.control.world();
    let page = paging.cut(world.nodes_after(paging.key()), |it| it.offer.name.clone());
    Json(page.filter_map(|it| Some(describe(&world, it))).into())
}

pub(super) fn describe(world: &World, node: &Node) -> NodeStatus {
    NodeStatus {
        id: node.id.to_string(),
        name: node.offer.name.clone(),
        zone: node.offer.zone.clone(),
        runtime: node.offer.runtime.clone(),
        addresses: node.offer.addresses.clone(),
        deployments: world.usage(node.id).deployments as usize,
        datacenter: world.datacenter_of(node).map(str::to_owned),
        state: match (node.lost, node.drained) {
            (true, _) => NodeState::Lost,
            (_, true) => NodeState::Drained,
            _ => NodeState::Ready,
        },
        leader: world.leader() == Some(node.id),
        api: node.offer.api,
        underlay: node.offer.underlay.map(|it| it.address),
        processors: Room {
            used: world.usage(node.id).processors,
            total: node.offer.processors.into(),
        },
        memory: Room {
            used: world.usage(node.id).memory,
            total: node.offer.memory_limit.unwrap_or(node.offer.memory),
        },
    }
}

pub(super) async fn drain(it: Changer, Path(name): Path<String>) -> Reply {
    it.change(it.control.drain_node(&name)).await
}

pub(super) async fn resume(it: Changer, Path(name): Path<String>) -> Reply {
    it.change(it.control.resume_node(&name)).await
}

pub(super) async fn remove(it: Changer, Path(name): Path<String>) -> Reply {
    it.change(it.control.remove_node(&name)).await
}
