//! Plugs in an `Inventory` and a `Runtime` of one's own, checks both with the conformance suites, and
//! runs a unit on them. Its blocks run as you, on this host.
#![allow(clippy::print_stdout)]

mod inventory;
mod runtime;

use pritunl_agent::{Agent, Assignment, Boot, Event};
use pritunl_control::Id;
use pritunl_net::MemoryNetwork;
use pritunl_node::{Machine, Runtime, conformance};
use pritunl_resolve::{Resolver, Surroundings};
use pritunl_spec::parse_unit;

use self::inventory::Vault;
use self::runtime::Threads;

const UNIT: &str = "```yaml
name: report
kind: job
secrets: [+/secret/database]
```
```shell
echo Hello from a thread
```";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (vault, folder) =
        (Vault::new("acme", &[("database", r#"{"user": "shop"}"#)]), tempfile::tempdir()?);
    let (runtime, network) = (Threads::new(folder.path()), MemoryNetwork::default());
    pritunl_resolve::conformance::inventory(&vault, "acme");
    conformance::lifecycle(&runtime, &network).await;
    conformance::blocks(&runtime, &network).await;
    println!("Both conform.");

    // A `Node` takes the same runtime, and does the rest of this for each deployment.
    let spec = parse_unit(UNIT).spec.ok_or("the unit has errors")?;
    let view = Resolver::new(&vault, "acme").view(&spec.machine, Surroundings::default());
    println!(
        "The guest may read that the user is {}.",
        view.get(&"+/secret/database/data.user".parse()?)?
    );
    let guest = runtime.start(&Machine::new(Id::default(), 1, 256), &network).await?;
    let assignment = Assignment::new(1, "first", spec.blocks, view);
    let (agent, mut events) =
        Agent::attach(guest.connect().await?, Boot::new("report"), assignment);
    while let Some(event) = events.next().await {
        match event? {
            Event::Logs(lines) => {
                lines.iter().for_each(|it| println!("{}: {}", it.source, it.text))
            }
            Event::Status(status) if status.is_healthy() => agent.stop(),
            _ => {}
        }
    }
    guest.finish().await;
    Ok(())
}
