//! Two runtimes as one: each machine goes to the one that it needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use pritunl_control::{Consumption, Feature, Id};
use pritunl_net::Network;

use crate::{Channel, Guest, Machine, NodeError, Qemu, Runtime};

pub(super) struct Beside {
    pub(super) usual: Arc<dyn Runtime>,
    pub(super) qemu: Qemu,
}

impl Beside {
    fn holder(&self, machine: Id) -> &dyn Runtime {
        if self.qemu.has(machine) { &self.qemu } else { &*self.usual }
    }
}

#[async_trait]
impl Runtime for Beside {
    fn name(&self) -> &str {
        self.usual.name()
    }

    fn features(&self) -> BTreeSet<Feature> {
        self.usual.features().into_iter().chain(self.qemu.own_features()).collect()
    }

    fn limitations(&self) -> Vec<String> {
        [self.usual.limitations(), self.qemu.limitations()].concat()
    }

    async fn start(
        &self,
        machine: &Machine,
        network: &dyn Network,
    ) -> Result<Box<dyn Guest>, NodeError> {
        let runtime = if machine.full.is_some() { &self.qemu } else { self.holder(machine.id) };
        runtime.start(machine, network).await
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok([self.usual.machines().await?, self.qemu.machines().await?].concat())
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        self.holder(machine).adopt(machine).await
    }

    async fn screen(&self, machine: Id) -> Result<Box<dyn Channel>, NodeError> {
        self.holder(machine).screen(machine).await
    }

    async fn consumption(&self, machine: Id) -> Result<Consumption, NodeError> {
        self.holder(machine).consumption(machine).await
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.holder(machine).erase(machine).await
    }
}
