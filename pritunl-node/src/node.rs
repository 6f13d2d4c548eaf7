//! The handle on a running node.

use std::fmt;
use std::sync::Arc;

use pritunl_agent::{ExecInput, ExecOutput, ExecRequest};
use pritunl_control::{BlockResult, Consumption, Control, Id};
use pritunl_net::Network;
use pritunl_spec::Phase;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::board::{Board, Post, Progress};
use crate::reconciler::Reconciler;
use crate::supervisor::Services;
use crate::{Channel, ImageStore, LogReader, NodeError, Runtime, Storage, results};

/// Makes this host match its assignments, on the current tokio runtime.
///
/// Dropping it leaves the guests running for the next node to adopt.
pub struct Node {
    control: Control,
    board: Arc<Board>,
    runtime: Arc<dyn Runtime>,
    network: Arc<dyn Network>,
    storage: Storage,
    images: Option<ImageStore>,
    limitations: Vec<String>,
    reconciler: Mutex<JoinSet<()>>,
}

impl Node {
    pub(crate) fn new(control: Control, services: Services, reconciler: Reconciler) -> Self {
        let Services { runtime, network, board, storage, images, .. } = services;
        let limitations = [runtime.limitations(), network.facts().limitations].concat();
        let reconciler = Mutex::new(JoinSet::from_iter([reconciler.run()]));
        Self { control, board, runtime, network, storage, images, limitations, reconciler }
    }

    /// Its id in the control plane.
    pub fn id(&self) -> Id {
        self.storage.node
    }

    /// What this node cannot provide, and the cure, a sentence each.
    pub fn limitations(&self) -> &[String] {
        &self.limitations
    }

    /// Its persistent disks.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Its images, if it was given a folder for them.
    pub fn images(&self) -> Option<&ImageStore> {
        self.images.as_ref()
    }

    /// Waits until the network matches this revision and the guests' views are on their way.
    pub async fn caught_up(&self, revision: u64) {
        self.board.caught_up(revision).await;
    }

    /// Waits until no guest has a reload running or due. A block can take for ever, so bound it.
    pub async fn settled(&self) {
        loop {
            let revision = self.control.world().revision();
            self.board.caught_up(revision).await;
            self.board.reloaded_since(0).await;
            if self.control.world().revision() == revision {
                return;
            }
        }
    }

    /// Runs a command in a deployment, which sees every change made before this call.
    pub async fn exec(
        &self,
        deployment: Id,
        request: ExecRequest,
    ) -> Result<(ExecInput, ExecOutput), NodeError> {
        Ok(self.post(deployment).await?.agent().await?.exec(request))
    }

    /// How each of a running deployment's blocks last went, in document order.
    pub async fn blocks(&self, deployment: Id) -> Result<Vec<BlockResult>, NodeError> {
        let Post { orders, progress, .. } = self.post(deployment).await?;
        let progress = progress.borrow();
        progress.agent.as_ref().ok_or(NodeError::NotRunning)?;
        Ok(results::of(&orders.borrow().assignment.blocks, &progress.status))
    }

    /// Runs a deployment's `test` blocks, after any others that are due, and says how each went.
    pub async fn test(&self, deployment: Id) -> Result<Vec<BlockResult>, NodeError> {
        let mut post = self.post(deployment).await?;
        let agent = post.agent().await?;
        let mut blocks = post.orders.borrow().assignment.blocks.clone();
        blocks.retain(|it| it.phase == Phase::Test);
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        // Callers that come together share a run.
        let number = post.progress.borrow().status.tests.saturating_add(1);
        agent.test(number);
        let is_over = |it: &Progress| it.agent.is_none() || it.status.tests >= number;
        let progress = post.progress.wait_for(is_over).await.ok().filter(|it| it.agent.is_some());
        Ok(results::of(&blocks, &progress.ok_or(NodeError::NotRunning)?.status))
    }

    /// What a running deployment uses of this host.
    pub async fn consumption(&self, deployment: Id) -> Result<Consumption, NodeError> {
        self.runtime.consumption(deployment).await
    }

    /// Opens a VNC connection to a deployment's screen, which asks for no password.
    pub async fn screen(&self, deployment: Id) -> Result<Box<dyn Channel>, NodeError> {
        let full = self.control.world().deployment(deployment).and_then(|it| it.full_machine);
        if !full.is_some_and(|it| it.vnc) {
            return Err(NodeError::Unavailable("it has no screen; give it `vnc: true`".to_owned()));
        }
        self.runtime.screen(deployment).await
    }

    /// A deployment's logs, from the oldest line that is kept.
    pub async fn logs(&self, deployment: Id) -> Result<LogReader, NodeError> {
        Ok(self.post(deployment).await?.logs.reader())
    }

    /// Stops every guest gracefully and removes the network. Their roots and logs stay.
    pub async fn shut_down(&self) -> Result<(), NodeError> {
        self.board.shutting_down.send_replace(true);
        let mut reconciler = self.reconciler.lock().await;
        reconciler.join_next().await;
        // Nothing more will be reconciled, so nobody should wait for it.
        self.board.reconciled.send_replace(u64::MAX);
        Ok(self.network.teardown().await?)
    }

    async fn post(&self, deployment: Id) -> Result<Post, NodeError> {
        self.caught_up(self.control.world().revision()).await;
        self.board.post(deployment).ok_or(NodeError::NotRunning)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("board", &self.board).finish_non_exhaustive()
    }
}
