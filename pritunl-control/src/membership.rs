//! A node's part in its cluster: keeping its lease, standing for leader, and leading.
//!
//! The leader is a record, so an election is one transaction, and a deposed leader's next one fails.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::{Control, ControlError, Id, Node, World};

/// So that a lease outlasts a few failures.
const RENEWALS_PER_LEASE: u32 = 5;

/// The time for which the store has answered without a break.
#[derive(Clone, Copy)]
struct Contact {
    since: Instant,
    last: Instant,
}

impl Control {
    /// Keeps a node's lease, takes the lead when the leader's has ended, and while it leads,
    /// replaces the deployments of lost nodes and keeps schedules and time limits.
    ///
    /// Run it beside [`follow`](Self::follow). It waits out a store that is away, and returns only
    /// once the node has been removed, with the code `node_removed`.
    pub async fn participate(&self, node: Id) -> ControlError {
        let contact = watch::Sender::new(None);
        tokio::select! {
            () = self.keep_lease(node, &contact) => {}
            () = self.keep_watch(node, &contact) => {}
            () = self.keep_deadlines(Some(node)) => {}
        }
        ControlError::refused("node_removed", "this node has been removed from its cluster")
    }

    /// Checks with the store that a node leads, before it acts where no transaction can fence it.
    pub async fn confirm_lead(&self, node: Id) -> Result<(), ControlError> {
        let deposed = || ControlError::refused("not_leader", "another node leads now");
        let name = self.world().node(node).ok_or_else(deposed)?.offer.name.clone();
        self.storage().0.renew(&name, self.lease()).await?;
        if self.world().leader() == Some(node) { Ok(()) } else { Err(deposed()) }
    }

    async fn keep_lease(&self, node: Id, contact: &watch::Sender<Option<Contact>>) {
        let lease = self.lease();
        while let Some(name) = self.world().node(node).map(|it| it.offer.name.clone()) {
            let renewed = timeout(lease / 2, self.storage().0.renew(&name, lease)).await;
            let last = Instant::now();
            // A long silence, as of a process that was paused, is a break too.
            let unbroken = contact.borrow().filter(|it| last - it.last < lease);
            let since = unbroken.map_or(last, |it| it.since);
            contact.send_replace(matches!(renewed, Ok(Ok(()))).then_some(Contact { since, last }));
            sleep(lease / RENEWALS_PER_LEASE).await;
        }
    }

    async fn keep_watch(&self, node: Id, contact: &watch::Sender<Option<Contact>>) {
        let (store, lease) = (self.storage().0, self.lease());
        let pause = lease / RENEWALS_PER_LEASE;
        // Read before the leases, so that a node that joins in between is not taken for lost.
        while let Some(world) = Some(self.world()).filter(|it| it.node(node).is_some()) {
            let contact = *contact.borrow();
            // After an outage, the others get a whole lease to be heard from again.
            let may_judge =
                contact.is_some_and(|it| it.last - it.since >= lease && it.last.elapsed() < lease);
            let live = store.leases(None).await;
            let acted = match &live {
                Ok(live) => self.act(&world, node, live, may_judge).await.is_ok(),
                Err(_) => false,
            };
            let news = async {
                if !acted || store.leases(live.as_ref().ok()).await.is_err() {
                    std::future::pending::<()>().await;
                }
            };
            let _ = timeout(pause.max(Duration::from_millis(1)), news).await;
        }
    }

    async fn act(
        &self,
        world: &World,
        node: Id,
        live: &BTreeSet<String>,
        may_judge: bool,
    ) -> Result<(), ControlError> {
        let is_live = |it: &Node| live.contains(&it.offer.name);
        let Some(own) = world.node(node).filter(|it| is_live(it)) else { return Ok(()) };
        if own.lost {
            self.transact(|draft| draft.set_lost(&[node], false)).await?;
        }
        let leader = world.leader();
        if !leader.and_then(|it| world.node(it)).is_some_and(is_live) {
            self.transact(|draft| {
                if draft.world.leader() == leader {
                    draft.set_leader(Some(node));
                }
                Ok(())
            })
            .await?;
        }
        let silent = world.nodes().filter(|it| !it.lost && !is_live(it));
        let silent: Vec<_> = silent.map(|it| it.id).collect();
        if may_judge && !silent.is_empty() && self.world().leader() == Some(node) {
            self.as_leader(node).transact(|draft| draft.set_lost(&silent, true)).await?;
        }
        Ok(())
    }
}
