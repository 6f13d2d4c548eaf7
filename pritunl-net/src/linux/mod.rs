//! The backend that drives the real kernel.
#![allow(missing_docs, dead_code)]
use crate::*;
use std::{net::SocketAddr, path::PathBuf};
#[derive(Debug)]
pub struct LinuxNetwork(MemoryNetwork);
#[derive(Debug)]
pub struct LinuxNetworkBuilder;
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    pub subject: String,
    pub ok: bool,
    pub detail: String,
}
pub fn probe() -> Vec<Finding> {
    Vec::new()
}
impl LinuxNetwork {
    pub fn builder(_state_dir: impl Into<PathBuf>) -> LinuxNetworkBuilder {
        LinuxNetworkBuilder
    }
}
impl LinuxNetworkBuilder {
    pub fn keeper(self, _program: PathBuf, _args: Vec<String>) -> Self {
        self
    }
    pub fn name_servers(self, _servers: Vec<SocketAddr>) -> Self {
        self
    }
    pub fn host_network(self, _network: Ipv4Net) -> Self {
        self
    }
    pub async fn open(self) -> Result<LinuxNetwork, NetError> {
        Err(NetError::Unavailable("the Linux backend is not built yet".into()))
    }
}
#[async_trait::async_trait]
impl Network for LinuxNetwork {
    async fn apply(&self, wanted: &Topology) -> Result<(), NetError> {
        self.0.apply(wanted).await
    }
    async fn connect(&self, endpoint: &str, plug: Plug) -> Result<(), NetError> {
        self.0.connect(endpoint, plug).await
    }
    async fn check_port(&self, transport: Transport, port: u16) -> Result<(), NetError> {
        self.0.check_port(transport, port).await
    }
    async fn teardown(&self) -> Result<(), NetError> {
        self.0.teardown().await
    }
    fn facts(&self) -> Facts {
        self.0.facts()
    }
}
