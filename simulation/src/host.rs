//! A host: what outlasts its daemon, and the runtime that the daemon reaches it by.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use pritunl_control::{Clock, Feature, Id};
use pritunl_net::{MemoryNetwork, Network};
use pritunl_node::{Channel, End, Guest, Machine, NodeError, Runtime};

use crate::daemon::Life;
use crate::fate::{Fate, Plant, lock};
use crate::guest::{Boot, Root};
use crate::line::Weather;
use crate::referee::Referee;

/// 2030, so that the clock can be set back.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

pub(crate) struct Host {
    pub(crate) name: &'static str,
    pub(crate) fate: Arc<Fate>,
    pub(crate) referee: Arc<Referee>,
    pub(crate) folder: PathBuf,
    pub(crate) network: Arc<MemoryNetwork>,
    pub(crate) state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) weather: Weather,
    pub(crate) clock_error: SignedDuration,
    /// Whether starting and erasing fail now and then.
    pub(crate) is_ailing: bool,
    pub(crate) machines: BTreeMap<Id, (Root, Arc<Boot>)>,
}

impl Host {
    pub(crate) fn running(&self) -> Vec<Arc<Boot>> {
        let state = lock(&self.state);
        state.machines.values().map(|it| Arc::clone(&it.1)).filter(|it| it.is_running()).collect()
    }
}

impl Clock for Host {
    fn now(&self) -> Timestamp {
        START + self.fate.age() + lock(&self.state).clock_error
    }
}

pub(crate) struct Hypervisor(pub(crate) Arc<Life>);

impl Hypervisor {
    /// Takes time, and the daemon may die on either side of it.
    async fn act<T>(&self, effect: impl FnOnce(&Arc<Host>) -> T) -> T {
        self.0.host.fate.delay(1..60).await;
        self.0.step().await;
        let result = effect(&self.0.host);
        self.0.host.fate.delay(1..20).await;
        self.0.step().await;
        result
    }

    fn chance_of_failure(&self) -> Result<(), NodeError> {
        let host = &self.0.host;
        match lock(&host.state).is_ailing && host.fate.percent(40) {
            true => Err(NodeError::Unavailable("the host is ailing".to_owned())),
            false => Ok(()),
        }
    }

    fn handle(&self, boot: Arc<Boot>) -> Box<dyn Guest> {
        Box::new(Handle(Hypervisor(Arc::clone(&self.0)), boot))
    }
}

#[async_trait]
impl Runtime for Hypervisor {
    fn name(&self) -> &str {
        "simulated"
    }

    fn features(&self) -> BTreeSet<Feature> {
        BTreeSet::from([Feature::Limits])
    }

    fn limitations(&self) -> Vec<String> {
        Vec::new()
    }

    async fn start(&self, machine: &Machine, _: &dyn Network) -> Result<Box<dyn Guest>, NodeError> {
        self.chance_of_failure()?;
        let start = |host: &Arc<Host>| {
            let root = lock(&host.state).machines.get(&machine.id).map(|it| it.0.clone());
            let root = root.unwrap_or_default();
            let boot = Boot::start(host, machine, root.clone());
            lock(&host.state).machines.insert(machine.id, (root, Arc::clone(&boot)));
            boot
        };
        Ok(self.handle(self.act(start).await))
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok(self.act(|host| lock(&host.state).machines.keys().copied().collect()).await)
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        let found = self.act(|host| host.running().into_iter().find(|it| it.id == machine)).await;
        Ok(found.map(|it| self.handle(it)))
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.chance_of_failure()?;
        let erase = |host: &Arc<Host>| {
            host.fate.tell(format_args!("{}: erases {machine}", host.name));
            host.referee.erased(machine);
            lock(&host.state).machines.remove(&machine);
        };
        self.act(erase).await;
        Ok(())
    }
}

struct Handle(Hypervisor, Arc<Boot>);

#[async_trait]
impl Guest for Handle {
    async fn connect(&self) -> Result<Box<dyn Channel>, NodeError> {
        let connect = |host: &Arc<Host>| {
            let is_crossed = host.fate.plant == Some(Plant::CrossedChannels);
            let other = host.running().pop().filter(|_| is_crossed);
            other.as_ref().unwrap_or(&self.1).connect()
        };
        Ok(Box::new(self.0.act(connect).await))
    }

    async fn ended(&self) {
        self.1.ended().await;
    }

    async fn finish(self: Box<Self>) -> End {
        let finish = |host: &Arc<Host>| match host.fate.plant {
            Some(Plant::UndeadGuest) => End::PoweredOff,
            _ => self.1.end(End::Died("it was killed".to_owned())),
        };
        self.0.act(finish).await
    }
}
