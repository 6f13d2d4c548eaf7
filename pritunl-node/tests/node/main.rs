//! A node on the memory runtime and network. The clock is paused, so delays cost no time.

mod lifecycle;
mod membership;
mod topology;

use std::sync::Arc;
use std::time::Duration;

use pritunl_control::{Condition, Control, Id, MemoryStore, PodSource, SealingKey, World};
use pritunl_net::MemoryNetwork;
use pritunl_node::{MemoryRuntime, Node, NodeBuilder};
use pritunl_spec::SourceFile;

struct Rig {
    control: Control,
    runtime: MemoryRuntime,
    network: Arc<MemoryNetwork>,
    logs: tempfile::TempDir,
}

impl Rig {
    async fn new() -> (Self, Node) {
        let store = Arc::new(MemoryStore::default());
        let control =
            Control::builder(store, SealingKey::from_bytes([1; 32])).open().await.unwrap();
        let logs = tempfile::tempdir().unwrap();
        let rig =
            Self { control, runtime: MemoryRuntime::default(), network: Arc::default(), logs };
        let node = rig.builder().start().await.unwrap();
        (rig, node)
    }

    fn builder(&self) -> NodeBuilder {
        let runtime = Arc::new(self.runtime.clone());
        Node::builder(self.control.clone(), runtime, self.network.clone(), self.logs.path())
    }

    async fn apply(&self, node: &Node, files: impl Into<Vec<SourceFile>>) {
        self.control.apply("acme", &PodSource::new("shop", files.into())).await.unwrap();
        self.settle(node).await;
    }

    async fn until(&self, reached: impl Fn(&World) -> bool) {
        let mut world = self.control.world();
        while !reached(&world) {
            let next = self.control.world_after(world.revision());
            world =
                tokio::time::timeout(Duration::from_secs(3600), next).await.expect("it is stuck");
        }
    }

    /// Waits until all that is wanted is healthy, and the rest is gone.
    async fn settle(&self, node: &Node) {
        self.until(|world| {
            world
                .deployments()
                .all(|it| !it.destroying && world.condition(it) == Condition::Healthy)
        })
        .await;
        node.settled().await;
    }

    fn ids(&self, target: &str) -> Vec<Id> {
        let world = self.control.world();
        world.select("acme", target).unwrap().deployments.iter().map(|it| it.id).collect()
    }

    fn get(&self, id: Id, query: &str) -> String {
        self.runtime.assignment(id).unwrap().view.get(&query.parse().unwrap()).unwrap().to_string()
    }
}

fn unit(name: &str, count: u32, extra: &str) -> SourceFile {
    let text = format!(
        "```yaml\nname: {name}\nkind: instance\ncount: {count}\nzone: +/zone/local\n\
         shape: +/shape/small\nvpc: +/vpc/vpc\nsubnet: +/subnet/primary\nimage: +/image/host\n\
         {extra}\n```\n"
    );
    SourceFile::new(format!("{name}.md"), text)
}
