//! Nodes joining, being lost, drained and removed.

use std::collections::BTreeSet;

use pritunl_resolve::{ResolveError, Resolver};
use pritunl_spec::{Kind, Reference};

use crate::draft::Draft;
use crate::error::counted;
use crate::planner::Step;
use crate::records::Table;
use crate::{Action, Control, ControlError, Id, Node, NodeOffer, Outcome, World, defaults};

impl World {
    /// The node of this name.
    pub fn select_node(&self, name: &str) -> Result<&Node, ControlError> {
        self.node(Id::of_node(name)).ok_or_else(|| {
            let hint = match Resolver::new(self, "").resolve(&Reference::new(Kind::Node, name)) {
                Err(ResolveError::Unknown { known, .. }) if !known.is_empty() => {
                    format!("; did you mean `{}`?", known[0])
                }
                _ => String::new(),
            };
            ControlError::NotFound(format!("there is no node `{name}`{hint}"))
        })
    }

    /// The name of the datacenter that a node's zone is in.
    pub fn datacenter_of(&self, node: &Node) -> Option<&str> {
        Some(&self.resource(self.resource(node.zone)?.parent?)?.current.name)
    }
}

impl Control {
    /// Records what a node can run, gives it a lease, and returns its id. A node is known by its
    /// name.
    pub async fn register_node(&self, offer: NodeOffer) -> Result<Id, ControlError> {
        defaults::check_name(Kind::Node, &offer.name)?;
        defaults::check_name(Kind::Zone, &offer.zone)?;
        let id = Id::of_node(&offer.name);
        // Before the lease too, which would keep the true bearer of the name from being missed.
        check_identity(&self.world(), &offer)?;
        self.storage().0.renew(&offer.name, self.lease()).await?;
        self.doubt();
        self.transact(|draft| {
            draft.require_operator("add a node")?;
            check_identity(&draft.world, &offer)?;
            check_underlay(&draft.world, &offer)?;
            let drained = draft.world.node(id).is_some_and(|it| it.drained);
            let zone = defaults::zone(draft, &offer.zone);
            draft.put(Node { id, zone, offer: offer.clone(), lost: false, drained });
            draft.resettle(&[id]);
            Ok(())
        })
        .await?;
        Ok(id)
    }

    /// Keeps new deployments off a node, and moves those that can move: each stops once its
    /// replacement is healthy. The outcome's notes name those that stay.
    pub async fn drain_node(&self, name: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let node = draft.set_drained(name, true)?;
            let world = draft.world.clone();
            for it in
                world.deployments_on(node).filter(|it| it.should_run() && it.successor.is_none())
            {
                let why = match world.waiting(it.unit) {
                    _ if !it.disks.is_empty() => "its disk is there",
                    _ if it.by_hand => "it stands outside its unit's count",
                    waiting => waiting.unwrap_or_default(),
                };
                let pod = world.pod_of(it.unit).map_or("", |it| &it.name);
                draft.outcome.notes.push(format!("{pod}:{} stays: {why}", world.label(it)));
            }
            let moving = world.deployments_on(node).filter(|it| it.successor.is_some());
            draft.concern(&Vec::from_iter(BTreeSet::from_iter(moving.map(|it| it.unit))));
            Ok(())
        })
        .await
    }

    /// Lets a drained node take deployments again. What has moved stays where it is.
    pub async fn resume_node(&self, name: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| draft.set_drained(name, false).map(drop)).await
    }

    /// Forgets a node that is lost or empty, and its deployments, whose addresses are free from
    /// then on. Its disks wait for a node of the same name.
    pub async fn remove_node(&self, name: &str) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            draft.require_operator("remove a node")?;
            let world = draft.world.clone();
            let node = world.select_node(name)?;
            let left = world.usage(node.id).deployments;
            if !node.lost && left > 0 {
                let message = format!(
                    "node `{name}` still runs {}; `pods node drain {name}` empties it",
                    counted(left, "deployment")
                );
                return Err(ControlError::refused("node_in_use", message));
            }
            let _ = draft.decide(|planner| {
                for it in world.deployments_on(node.id) {
                    if !it.destroying {
                        planner.take(Step::Destroy(it.id), format!("node `{name}` is removed"));
                    }
                }
                Ok(())
            });
            let _ = draft.decide(|planner| {
                for it in world.deployments_on(node.id) {
                    planner.take(Step::Release(it.id), "");
                    planner.take(Step::Forget(it.id), "");
                }
                Ok(())
            });
            for disk in draft.world.clone().doomed_disks().filter(|it| it.node == Some(node.id)) {
                draft.edit(((Table::Disk, disk.id), None));
            }
            draft.edit(((Table::Node, node.id), None));
            draft.tell(Action::Destroy, Kind::Node, name, "");
            draft.settle_with_waiting(world.deployments_on(node.id).map(|it| it.unit));
            Ok(())
        })
        .await
    }
}

fn check_identity(world: &World, offer: &NodeOffer) -> Result<(), ControlError> {
    let known = world.node(Id::of_node(&offer.name)).and_then(|it| it.offer.identity.as_ref());
    if known.zip(offer.identity.as_ref()).is_some_and(|(known, new)| known != new) {
        let name = &offer.name;
        let message = format!(
            "another host is node `{name}`; choose another `--node`, or run `pods node remove {name}`"
        );
        return Err(ControlError::refused("node_name_taken", message));
    }
    Ok(())
}

/// Nodes reach one another's guests at distinct addresses of one family.
fn check_underlay(world: &World, offer: &NodeOffer) -> Result<(), ControlError> {
    let Some(own) = offer.underlay.map(|it| it.address) else { return Ok(()) };
    let others = world.nodes().map(|it| &it.offer).filter(|it| it.name != offer.name);
    let mut others = others.filter_map(|it| Some((&it.name, it.underlay?.address)));
    let clash = others.find_map(|(name, theirs)| match theirs == own {
        true => {
            Some(format!("node `{name}` has {own}; if it is gone, run `pods node remove {name}`"))
        }
        false => (theirs.is_ipv4() != own.is_ipv4())
            .then(|| format!("{own} cannot reach node `{name}` at {theirs}")),
    });
    let mut blocks = world.indexes.of_kind(None, Kind::Block);
    let block = blocks.find(|it| world.block(it.1).is_some_and(|it| it.network.contains(&own)));
    let clash = clash.or(block.map(|(name, _)| format!("{own} is in block `{name}`")));
    clash.map_or(Ok(()), |message| Err(ControlError::refused("node_address", message)))
}

impl Draft {
    pub(crate) fn set_lost(&mut self, nodes: &[Id], lost: bool) -> Result<(), ControlError> {
        for id in nodes {
            if let Some(node) = self.world.node(*id).cloned() {
                self.put(Node { lost, ..node });
            }
        }
        self.resettle(nodes);
        Ok(())
    }

    fn set_drained(&mut self, name: &str, drained: bool) -> Result<Id, ControlError> {
        self.require_operator("drain or resume a node")?;
        let node = self.world.select_node(name)?.clone();
        if node.drained != drained {
            self.tell(
                Action::Update,
                Kind::Node,
                name,
                if drained { "drained" } else { "resumed" },
            );
        }
        let id = node.id;
        self.put(Node { drained, ..node });
        self.resettle(&[id]);
        Ok(id)
    }

    /// Plans for the units that a change to these nodes may help or harm.
    fn resettle(&mut self, nodes: &[Id]) {
        let world = self.world.clone();
        let closed = nodes.iter().filter(|id| world.node(**id).is_some_and(|it| !it.is_open()));
        self.settle_with_waiting(closed.flat_map(|id| world.deployments_on(*id)).map(|it| it.unit));
    }

    /// Plans for these units and for all that wait for room. What has happened is a fact, and
    /// stands even if a unit cannot reach its count.
    pub(crate) fn settle_with_waiting(&mut self, units: impl IntoIterator<Item = Id>) {
        let units = BTreeSet::from_iter(units);
        // These come last, as the others may make room for them.
        let waiting = self.world.indexes.waiting.iter().copied().filter(|it| !units.contains(it));
        let all: Vec<_> = units.iter().copied().chain(waiting).collect();
        self.settle(&all);
        self.claimants.clear();
    }
}
