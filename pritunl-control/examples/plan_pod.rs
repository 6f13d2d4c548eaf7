//! Prints what applying a pod would do.

#![allow(clippy::print_stdout)]

use std::sync::Arc;

use pritunl_control::{Control, MemoryStore, NodeOffer, PodSource, SealingKey};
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
    control.register_node(NodeOffer::new("local", "local", "sandbox")).await?;

    let pod = PodSource::new("shop", vec![SourceFile::new("web.md", UNIT)]);
    for change in control.dry_run().apply("acme", &pod).await?.changes {
        println!("{} {} {} {}", change.action.as_str(), change.kind, change.name, change.detail);
    }
    Ok(())
}
