//! Runs requests as transactions, and publishes each new world.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pritunl_spec::Diagnostic;
use tokio::sync::{Mutex, MutexGuard, watch};

use crate::draft::Draft;
use crate::revisions::Expectation;
use crate::{
    Blocked, Clock, ControlError, Id, Outcome, PortProbe, SealingKey, Store, StoreError,
    SystemClock, World, Write, codec, defaults,
};

const DEFAULT_LEASE: Duration = Duration::from_secs(15);

/// The control plane. Clones share one state.
///
/// Each request is one transaction, planning included: it happens whole or not at all.
#[derive(Clone)]
pub struct Control(Arc<Shared>, Mode, Option<Arc<Expectation>>);

struct Shared {
    settings: ControlBuilder,
    world: watch::Sender<World>,
    writing: Mutex<()>,
    /// The revision that a commit would follow, whose fate is unknown. It may yet arrive.
    in_doubt: watch::Sender<Option<u64>>,
}

/// Configures a [`Control`].
pub struct ControlBuilder {
    store: Arc<dyn Store>,
    key: SealingKey,
    clock: Arc<dyn Clock>,
    probe: Option<Arc<dyn PortProbe>>,
    seed: Option<u64>,
    lease: Duration,
}

impl ControlBuilder {
    /// Takes the time from this clock instead of the host's.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Refuses node ports that this probe finds taken.
    #[must_use]
    pub fn port_probe(self, probe: Arc<dyn PortProbe>) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// Makes every id repeatable, for tests and simulation.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// How long a node may be silent before it is lost: 15 seconds by default, and at least one.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.max(Duration::from_secs(1)), ..self }
    }

    /// Reads the store, and gives an empty one the default zone, shape and image.
    pub async fn open(self) -> Result<Control, ControlError> {
        let world = watch::Sender::new(World::default());
        let control = Control(
            Arc::new(Shared {
                settings: self,
                world,
                writing: Mutex::new(()),
                in_doubt: watch::Sender::default(),
            }),
            Mode::default(),
            None,
        );
        control.reload().await?;
        let install = |draft: &mut Draft| {
            defaults::install(draft);
            draft.join_cluster(control.storage().1)
        };
        control.transact(install).await?;
        Ok(control)
    }
}

/// On what terms a handle's transactions run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    pub(crate) is_dry_run: bool,
    pub(crate) is_tenant: bool,
    /// The node that must be the leader.
    fence: Option<Id>,
}

impl Control {
    /// A control plane over this store, which encrypts secrets with this key.
    pub fn builder(store: Arc<dyn Store>, key: SealingKey) -> ControlBuilder {
        ControlBuilder {
            store,
            key,
            clock: Arc::new(SystemClock),
            probe: None,
            seed: None,
            lease: DEFAULT_LEASE,
        }
    }

    /// A handle whose requests say what they would do, and change nothing. That includes every
    /// step of a rollout, taking each batch to become healthy.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self(Arc::clone(&self.0), Mode { is_dry_run: true, ..self.1 }, self.2.clone())
    }

    /// A handle that refuses to change what all organisations share: nodes, tokens, datacenters,
    /// zones, shapes, blocks and other organisations.
    #[must_use]
    pub fn tenant(&self) -> Self {
        Self(Arc::clone(&self.0), Mode { is_tenant: true, ..self.1 }, self.2.clone())
    }

    /// A handle whose requests are refused, with the code `not_leader`, unless this node is the
    /// [leader](World::leader) at the moment that they are stored.
    #[must_use]
    pub fn as_leader(&self, node: Id) -> Self {
        Self(Arc::clone(&self.0), Mode { fence: Some(node), ..self.1 }, self.2.clone())
    }

    /// A handle whose requests are refused, with the code `revision_stale`, unless a pod has this
    /// [revision](crate::Pod::revision) at the moment that they are stored. With 0, it must not exist.
    #[must_use]
    pub fn expecting(&self, organization: &str, pod: &str, revision: u64) -> Self {
        let (organization, pod) = (organization.to_owned(), pod.to_owned());
        Self(
            Arc::clone(&self.0),
            self.1,
            Some(Arc::new(Expectation { organization, pod, revision })),
        )
    }

    /// The time by its [clock](ControlBuilder::clock).
    pub fn now(&self) -> Timestamp {
        self.0.settings.clock.now()
    }

    pub(crate) fn lease(&self) -> Duration {
        self.0.settings.lease
    }

    /// To be held from reading the world to [publishing](Self::publish) the next.
    pub(crate) async fn lock(&self) -> MutexGuard<'_, ()> {
        self.0.writing.lock().await
    }

    pub(crate) fn publish(&self, world: World) {
        self.0.world.send_replace(world);
    }

    pub(crate) fn storage(&self) -> (&dyn Store, &SealingKey) {
        (&*self.0.settings.store, &self.0.settings.key)
    }

    /// The newest world.
    pub fn world(&self) -> World {
        self.0.world.borrow().clone()
    }

    /// Waits for a world newer than `revision`.
    pub async fn world_after(&self, revision: u64) -> World {
        let mut worlds = self.0.world.subscribe();
        let newer = worlds.wait_for(|world| world.revision > revision).await.map(|it| it.clone());
        newer.unwrap_or_else(|_| self.world())
    }

    /// Runs a request that has no file to place its errors in.
    pub(crate) async fn transact(
        &self,
        request: impl Fn(&mut Draft) -> Result<(), ControlError> + Sync,
    ) -> Result<Outcome, ControlError> {
        self.transact_as(request, |_, blocked| refusal(&blocked)).await
    }

    /// Runs `request` on the newest world until no other writer gets in between. `refuse` words
    /// the error if a node port turns out to be taken.
    pub(crate) async fn transact_as(
        &self,
        request: impl Fn(&mut Draft) -> Result<(), ControlError> + Sync,
        refuse: impl Fn(&Draft, Vec<Blocked>) -> ControlError + Sync,
    ) -> Result<Outcome, ControlError> {
        let _writing = self.lock().await;
        loop {
            let base = self.world();
            if self.1.fence.is_some_and(|it| base.leader() != Some(it)) {
                return Err(ControlError::refused("not_leader", "another node leads now"));
            }
            let mut draft = Draft::new(base.clone(), self.now(), self.seed(&base)?, self.1);
            self.2.iter().try_for_each(|it| it.check(&base))?;
            request(&mut draft)?;
            draft.revise_pods(&base);
            let taken = self.taken_ports(&draft).await;
            if !taken.is_empty() {
                return Err(refuse(&draft, taken));
            }
            if !self.1.is_dry_run {
                match self.store(&base, &mut draft).await {
                    Err(ControlError::Store(StoreError::Conflict)) => {
                        self.catch_up().await?;
                        continue;
                    }
                    result => result?,
                }
            }
            return Ok(Outcome { revision: draft.world.revision, ..draft.outcome });
        }
    }

    fn seed(&self, world: &World) -> Result<u64, ControlError> {
        match self.0.settings.seed {
            Some(seed) => Ok(seed.rotate_left(32) ^ world.revision),
            None => getrandom::u64().map_err(ControlError::random),
        }
    }

    async fn store(&self, base: &World, draft: &mut Draft) -> Result<(), ControlError> {
        let sealing = &self.0.settings.key;
        let encoded = draft.edits(base).map(|(key, record)| codec::encode(sealing, key, record));
        let mut writes = encoded.collect::<Result<Vec<_>, _>>()?;
        if writes.is_empty() {
            return self.confirm(draft).await;
        }
        if base.revision == 0 {
            writes.push(codec::format_marker());
        }
        Ok(self.commit(draft, writes).await?)
    }

    async fn commit(&self, draft: &mut Draft, writes: Vec<Write>) -> Result<(), StoreError> {
        // Set first, as this future may be dropped.
        self.0.in_doubt.send_replace(Some(draft.world.revision));
        let result = self.storage().0.commit(draft.world.revision, writes).await;
        if !result.as_ref().is_err_and(StoreError::is_transient) {
            self.0.in_doubt.send_replace(None);
        }
        draft.world.revision = result?;
        self.publish(draft.world.clone());
        Ok(())
    }

    /// A request that changes nothing here is done only if the store has this world too, and no
    /// commit that is on its way can undo it.
    async fn confirm(&self, draft: &mut Draft) -> Result<(), ControlError> {
        let revision = draft.world.revision;
        if *self.0.in_doubt.borrow() == Some(revision) {
            match self.commit(draft, vec![codec::format_marker()]).await {
                // It takes no commits, so a request that needs none can still succeed.
                Err(StoreError::Backend { .. }) => {}
                result => return Ok(result?),
            }
        }
        let is_current = self.storage().0.revision().await? == revision;
        if is_current { Ok(()) } else { Err(StoreError::Conflict.into()) }
    }

    /// Makes the next request shut out any commit that an earlier process has left on its way.
    pub(crate) fn doubt(&self) {
        self.0.in_doubt.send_replace(Some(self.world().revision));
    }

    async fn taken_ports(&self, draft: &Draft) -> Vec<Blocked> {
        let mut taken = Vec::new();
        for commit in draft.claimants.iter().filter_map(|id| draft.world.commit(*id)) {
            let Some(unit) = draft.world.unit(commit.unit) else { continue };
            for (index, port) in commit.spec.machine.node_ports.iter().enumerate() {
                let (transport, number) = (port.protocol, port.external_port);
                let mut obstacle = draft.world.foreign_claim(unit, port);
                if let (None, Some(probe)) = (&obstacle, &self.0.settings.probe) {
                    obstacle = probe.obstacle(transport, number).await;
                }
                taken.extend(obstacle.map(|reason| {
                    let message = format!("node port {number}/{transport} is taken: {reason}");
                    let diagnostic = Diagnostic::error("node_port_unavailable", message)
                        .with_help("choose another `externalPort`, or free this one");
                    let path = format!("machine.nodePorts.{index}.externalPort");
                    Blocked::new(unit, path, diagnostic)
                }));
            }
        }
        taken
    }
}

/// The reasons in one line, for a request that has no file to show.
pub(crate) fn refusal(blocked: &[Blocked]) -> ControlError {
    let help = blocked.last().and_then(|it| it.diagnostic.help.as_deref());
    let reasons: Vec<_> =
        blocked.iter().map(|it| it.diagnostic.message.as_str()).chain(help).collect();
    let code = blocked.first().map_or("blocked", |it| &it.diagnostic.code);
    ControlError::refused(code, reasons.join("; "))
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("revision", &self.world().revision).finish_non_exhaustive()
    }
}

impl fmt::Debug for ControlBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlBuilder").field("seed", &self.seed).finish_non_exhaustive()
    }
}
