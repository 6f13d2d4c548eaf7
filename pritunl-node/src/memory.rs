//! A runtime whose guests are tasks that run nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use pritunl_agent::protocol::{GuestMessage, HostMessage};
use pritunl_agent::{Assignment, Exit};
use pritunl_control::{Feature, Id};
use pritunl_net::Network;
use tokio::io::DuplexStream;
use tokio::sync::watch;

use crate::stand_in::{StandIn, settled};
use crate::{Channel, End, Guest, Machine, NodeError, Runtime};

/// A [`Runtime`] for tests. Its guests run no block, and are healthy at once. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct MemoryRuntime(Arc<Mutex<BTreeMap<Id, MemoryGuest>>>);

#[derive(Debug, Clone, Default)]
struct MemoryGuest(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    running: bool,
    boots: u32,
    assignment: Option<Assignment>,
}

impl MemoryRuntime {
    /// How often a machine has been booted since its root was made.
    pub fn boots(&self, machine: Id) -> u32 {
        self.guests().get(&machine).map_or(0, |guest| guest.0.borrow().boots)
    }

    /// What a machine's guest was last told, if it is running.
    pub fn assignment(&self, machine: Id) -> Option<Assignment> {
        self.guests().get(&machine)?.0.borrow().assignment.clone()
    }

    /// Ends a machine's guest without a word.
    pub fn crash(&self, machine: Id) {
        self.guests().get(&machine).inspect(|guest| guest.end());
    }

    fn guests(&self) -> MutexGuard<'_, BTreeMap<Id, MemoryGuest>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Runtime for MemoryRuntime {
    fn name(&self) -> &str {
        "memory"
    }

    fn features(&self) -> BTreeSet<Feature> {
        BTreeSet::from([Feature::Limits, Feature::DiskSize, Feature::HostPaths])
    }

    fn limitations(&self) -> Vec<String> {
        vec!["Guests of the memory runtime run nothing.".to_owned()]
    }

    async fn start(&self, machine: &Machine, _: &dyn Network) -> Result<Box<dyn Guest>, NodeError> {
        let guest = self.guests().entry(machine.id).or_default().clone();
        guest.0.send_modify(|state| (state.running, state.boots) = (true, state.boots + 1));
        Ok(Box::new(guest))
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok(self.guests().keys().copied().collect())
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        let running = self.guests().get(&machine).filter(|it| it.0.borrow().running).cloned();
        Ok(running.map(|guest| Box::new(guest) as _))
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.guests().remove(&machine);
        Ok(())
    }
}

#[async_trait]
impl Guest for MemoryGuest {
    async fn connect(&self) -> Result<Box<dyn Channel>, NodeError> {
        let (host_end, guest_end) = tokio::io::duplex(64 << 10);
        let guest = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = guest.converse(guest_end) => {}
                () = guest.ended() => {}
            }
        });
        Ok(Box::new(host_end))
    }

    async fn ended(&self) {
        let _ = self.0.subscribe().wait_for(|state| !state.running).await;
    }

    async fn finish(self: Box<Self>) -> End {
        self.end();
        End::Died("it was ended".to_owned())
    }
}

impl MemoryGuest {
    fn end(&self) {
        self.0.send_modify(|state| (state.running, state.assignment) = (false, None));
    }

    async fn converse(&self, stream: DuplexStream) -> Option<()> {
        let mut guest = StandIn::new(stream);
        loop {
            match guest.next().await? {
                HostMessage::Attach(_, assignment) | HostMessage::Assign(assignment) => {
                    let status = settled(&assignment);
                    self.0.send_modify(|state| state.assignment = Some(*assignment));
                    guest.send(GuestMessage::Status(status)).await?;
                }
                HostMessage::Test(number) => {
                    let mut status = settled(self.0.borrow().assignment.as_ref()?);
                    status.tests = number;
                    guest.send(GuestMessage::Status(status)).await?;
                }
                HostMessage::Stop => {
                    guest.send(GuestMessage::Exiting(Exit::PowerOff)).await?;
                    self.end();
                }
                _ => {}
            }
        }
    }
}
