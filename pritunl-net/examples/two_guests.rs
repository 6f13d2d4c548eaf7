//! Two guests in one VPC, one of which admits the other on one port.
//!
//! Run it in namespaces of its own, which needs no root and leaves the host alone:
//!
//! ```sh
//! cargo build --example two_guests
//! unshare --map-root-user --net target/debug/examples/two_guests
//! ```
#![allow(clippy::print_stdout)]

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use pritunl_net::{Endpoint, LinuxNetwork, Network, Plug, Protocol, Rule, Source, Topology, Vpc};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = tempfile::tempdir()?;
    let network = LinuxNetwork::builder(state.path()).open().await?;
    println!("{:?}", network.facts());

    let client = Endpoint::new("main", "10.0.0.2".parse()?, "fd00::2".parse()?);
    let mut server = Endpoint::new("main", "10.0.0.3".parse()?, "fd00::3".parse()?);
    server.ingress.push(Rule::new(
        Protocol::Tcp,
        Some(80..=80),
        vec![Source::Group("clients".into())],
    ));

    let mut wanted = Topology::default();
    wanted.vpcs.insert("main".into(), Vpc::new("10.0.0.0/24".parse()?, "fd00::/64".parse()?));
    wanted.groups.insert("clients".into(), [client.address.into()].into());

    let mut guests = Vec::new();
    for (name, endpoint) in [("client", client), ("server", server)] {
        // The guest says when it has its own namespace, and lives until its input closes.
        let mut guest = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; read _"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        BufReader::new(guest.stdout.take().ok_or("no output")?).read_line(&mut String::new())?;
        let namespace = File::open(format!("/proc/{}/ns/net", guest.id()))?;

        let start = Instant::now();
        wanted.endpoints.insert(name.into(), endpoint);
        network.apply(&wanted).await?;
        network.connect(name, Plug::Namespace(namespace.into())).await?;
        println!("{name} has its firewall and its eth0 after {:?}", start.elapsed());
        guests.push(guest);
    }

    network.teardown().await?;
    for mut guest in guests {
        guest.wait()?;
    }
    Ok(())
}
