//! Runs requests as transactions, and publishes each new world.

use std::fmt;
use std::sync::Arc;

use pritunl_spec::Diagnostic;
use tokio::sync::{Mutex, watch};

use crate::draft::Draft;
use crate::{
    Blocked, Clock, ControlError, Outcome, PortProbe, SealingKey, Store, StoreError, SystemClock,
    World, codec, defaults,
};

/// The control plane. Clones share one state.
///
/// Each request is one transaction, planning included: it happens whole or not at all.
#[derive(Clone)]
pub struct Control(Arc<Shared>, Mode);

struct Shared {
    settings: ControlBuilder,
    world: watch::Sender<World>,
    /// Held while the published world is being moved on.
    writing: Mutex<()>,
}

/// Configures a [`Control`].
pub struct ControlBuilder {
    store: Arc<dyn Store>,
    key: SealingKey,
    clock: Arc<dyn Clock>,
    probe: Option<Arc<dyn PortProbe>>,
    seed: Option<u64>,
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

    /// Reads the store, and gives an empty one the default zone, shape and image.
    pub async fn open(self) -> Result<Control, ControlError> {
        let world = watch::Sender::new(World::default());
        let control = Control(
            Arc::new(Shared { settings: self, world, writing: Mutex::new(()) }),
            Mode::Commit,
        );
        control.reload().await?;
        control.transact(defaults::install).await?;
        Ok(control)
    }
}

/// Whether a transaction is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Commit,
    DryRun,
}

impl Control {
    /// A control plane over this store, which encrypts secrets with this key.
    pub fn builder(store: Arc<dyn Store>, key: SealingKey) -> ControlBuilder {
        ControlBuilder { store, key, clock: Arc::new(SystemClock), probe: None, seed: None }
    }

    /// A handle whose requests say what they would do, and change nothing. That includes every
    /// step of a rollout, taking each batch to become healthy.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self(Arc::clone(&self.0), Mode::DryRun)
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

    /// Keeps the world in step with commits that were not seen through here: another process's,
    /// or that of a request that was dropped halfway. It also keeps rollouts' time limits, for which
    /// it needs tokio's timers. It returns only if the store fails.
    pub async fn follow(&self) -> ControlError {
        loop {
            if let Err(error) = self.follow_once().await {
                return error;
            }
        }
    }

    async fn follow_once(&self) -> Result<(), ControlError> {
        let (seen, deadline) =
            (self.world().revision, self.world().indexes.deadlines.get_min().copied());
        let watch = self.0.settings.store.watch(seen);
        let next = match deadline {
            None => watch.await,
            Some((deadline, _)) => {
                let left = deadline.duration_since(self.0.settings.clock.now()).try_into();
                match tokio::time::timeout(left.unwrap_or_default(), watch).await {
                    Ok(next) => next,
                    Err(_) => return self.tick_or_pause().await,
                }
            }
        };
        let _writing = self.0.writing.lock().await;
        let mut world = self.world();
        match next {
            _ if world.revision != seen => Ok(()),
            Ok(batch) => {
                world.absorb(batch.revision, codec::decode(&self.0.settings.key, &batch.writes)?);
                self.0.world.send_replace(world);
                Ok(())
            }
            Err(StoreError::Compacted) => self.reload().await,
            Err(error) => Err(error.into()),
        }
    }

    /// A store that is full now may have room later, and is no reason to give up.
    async fn tick_or_pause(&self) -> Result<(), ControlError> {
        if self.tick().await.is_err() {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        Ok(())
    }

    async fn reload(&self) -> Result<(), ControlError> {
        let all = self.0.settings.store.load().await?;
        let mut world = self.world().emptied();
        world.absorb(all.revision, codec::decode(&self.0.settings.key, &all.writes)?);
        self.0.world.send_replace(world);
        Ok(())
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
        let _writing = self.0.writing.lock().await;
        loop {
            let base = self.world();
            let mut draft =
                Draft::new(base.clone(), self.0.settings.clock.now(), self.seed(&base)?, self.1);
            request(&mut draft)?;
            let taken = self.taken_ports(&draft).await;
            if !taken.is_empty() {
                return Err(refuse(&draft, taken));
            }
            if self.1 == Mode::Commit {
                match self.store(&base, &mut draft).await {
                    Err(ControlError::Store(StoreError::Conflict)) => {
                        self.reload().await?;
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
        let ControlBuilder { store, key: sealing, .. } = &self.0.settings;
        let encoded = draft.edits(base).map(|(key, record)| codec::encode(sealing, key, record));
        let mut writes = encoded.collect::<Result<Vec<_>, _>>()?;
        if writes.is_empty() {
            return Ok(());
        }
        if base.revision == 0 {
            writes.push(codec::format_marker());
        }
        draft.world.revision = store.commit(base.revision, writes).await?;
        self.0.world.send_replace(draft.world.clone());
        Ok(())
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
