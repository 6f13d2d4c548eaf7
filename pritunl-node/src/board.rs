//! What the node's tasks tell one another, and the waits that are built on it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pritunl_agent::{Agent, Status};
use pritunl_control::Id;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::NodeError;
use crate::logs::LogSource;
use crate::orders::Orders;

#[derive(Debug, Default)]
pub(crate) struct Board {
    posts: Mutex<BTreeMap<Id, Post>>,
    /// The newest revision that the network matches and that every supervisor has been handed.
    pub(crate) reconciled: watch::Sender<u64>,
    pub(crate) shutting_down: watch::Sender<bool>,
}

/// One deployment's place on the board.
#[derive(Debug, Clone)]
pub(crate) struct Post {
    pub(crate) orders: watch::Sender<Orders>,
    pub(crate) progress: watch::Receiver<Progress>,
    pub(crate) logs: LogSource,
}

impl Post {
    /// The way to the guest, once that has been sent the present orders.
    pub(crate) async fn agent(&mut self) -> Result<Agent, NodeError> {
        let wanted = self.orders.borrow().generation();
        let decided = |it: &Progress| it.agent.as_ref().map_or(!it.starting, |it| it.1 >= wanted);
        let progress = self.progress.wait_for(decided).await.ok();
        progress.and_then(|it| Some(it.agent.clone()?.0)).ok_or(NodeError::NotRunning)
    }
}

/// How far a supervisor has got with its orders.
#[derive(Debug, Clone, Default)]
pub(crate) struct Progress {
    /// The way to the guest, and the generation that it was last sent.
    pub(crate) agent: Option<(Agent, u64)>,
    /// A guest is on its way.
    pub(crate) starting: bool,
    /// The generation whose reloads have finished, while the guest is one that runs reloads.
    pub(crate) reloaded: Option<u64>,
    /// When the guest last answered a ping.
    pub(crate) heard: Option<Instant>,
    /// What it last said of itself.
    pub(crate) status: Status,
}

impl Board {
    pub(crate) fn posts(&self) -> MutexGuard<'_, BTreeMap<Id, Post>> {
        self.posts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn post(&self, id: Id) -> Option<Post> {
        self.posts().get(&id).cloned()
    }

    pub(crate) async fn caught_up(&self, revision: u64) {
        // The sender is `self`'s own, so it cannot have gone.
        let _ = self.reconciled.subscribe().wait_for(|reached| *reached >= revision).await;
    }

    /// Waits for the reloads of every guest whose orders have changed at or since `revision`.
    pub(crate) async fn reloaded_since(&self, revision: u64) {
        let posts: Vec<_> = self.posts().values().cloned().collect();
        for Post { orders, mut progress, .. } in posts {
            let wanted = orders.borrow().generation();
            if wanted >= revision {
                let done = |it: &Progress| it.reloaded.is_none_or(|reloaded| reloaded >= wanted);
                // A supervisor that has gone has no reloads left.
                let _ = progress.wait_for(done).await;
            }
        }
    }
}
