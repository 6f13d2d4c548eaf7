//! Runs a unit on the memory runtime, and prints the network that the node made for it.

#![allow(clippy::print_stdout)]

use std::sync::Arc;

use pritunl_control::{Condition, Control, MemoryStore, PodSource, SealingKey};
use pritunl_net::MemoryNetwork;
use pritunl_node::{MemoryRuntime, Node};
use pritunl_spec::SourceFile;

const UNIT: &str = "```yaml
name: web
kind: instance
count: 2
zone: +/zone/local
shape: +/shape/small
vpc: +/vpc/vpc
subnet: +/subnet/primary
image: +/image/host
```";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = Arc::new(MemoryStore::default());
    let control = Control::builder(store, SealingKey::generate()?).open().await?;
    let (runtime, network) =
        (Arc::new(MemoryRuntime::default()), Arc::new(MemoryNetwork::default()));
    let logs = tempfile::tempdir()?;
    let node =
        Node::builder(control.clone(), runtime, network.clone(), logs.path()).start().await?;

    control.apply("acme", &PodSource::new("shop", vec![SourceFile::new("web.md", UNIT)])).await?;
    let mut world = control.world();
    while world.deployments().any(|it| world.condition(it) != Condition::Healthy) {
        world = control.world_after(world.revision()).await;
    }
    for (deployment, endpoint) in network.topology().endpoints {
        println!("{deployment} is healthy at {}", endpoint.address);
    }
    Ok(node.shut_down().await?)
}
