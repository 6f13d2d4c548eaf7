//! A daemon of one's own: control plane, node, API and console, with real sandboxes.
//!
//! `cargo run -p pods --example whole_platform -- FOLDER` runs one unit until Enter is pressed.
#![allow(clippy::print_stdout)]

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use pritunl_api::{Client, Daemon, LogOptions, PodUpload};
use pritunl_control::{Control, MemoryStore, SealingKey};
use pritunl_net::LinuxNetwork;
use pritunl_node::{Node, Sandbox, StaticProgram, UserNamespace};
use pritunl_spec::SourceFile;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UnixListener};

const UNIT: &str = "```yaml
name: hello
kind: instance
count: 1
zone: +/zone/local
shape: +/shape/small
vpc: +/vpc/vpc
subnet: +/subnet/primary
image: +/image/host
```
```shell
echo Hello from $(pci get +/instance/self/private_ips)
```";

fn main() -> Result<()> {
    let folder =
        std::path::absolute(std::env::args().nth(1).context("name a folder for its state")?)?;
    let agent = StaticProgram::install(&folder.join("pci"), pods::AGENT)?;
    // Without root this gives the power to make guests. It must come before any thread.
    let namespace = UserNamespace::enter(&folder.join("namespace.json"), &agent)?;
    let result = tokio::runtime::Runtime::new()?.block_on(run(&folder, &agent));
    namespace.into_iter().for_each(UserNamespace::release);
    result
}

async fn run(folder: &Path, agent: &StaticProgram) -> Result<()> {
    // A `StoreFolder`, or `EtcdStore` and a key that is kept, would outlast this process.
    let control =
        Control::builder(Arc::new(MemoryStore::default()), SealingKey::generate()?).open().await?;
    let runtime = Arc::new(Sandbox::open(&folder.join("guests"), agent)?);
    let network = Arc::new(LinuxNetwork::builder(folder.join("network")).open().await?);
    let node = Arc::new(
        Node::builder(control.clone(), runtime, network, folder.join("logs")).start().await?,
    );

    let server =
        pods::server(&control, &node, Daemon::new("sandbox")).with_console("/usr/share/novnc");
    let private = tempfile::tempdir()?;
    let socket = private.path().join("api.sock");
    std::fs::set_permissions(&private, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    tokio::spawn(server.clone().serve(UnixListener::bind(&socket)?));
    tokio::spawn(server.serve_loopback(TcpListener::bind("127.0.0.1:0").await?)?);
    // This keeps schedules and time limits.
    tokio::spawn(async move { control.follow().await });

    let result = operate(&Client::new(socket, "acme")).await;
    node.shut_down().await?;
    result
}

async fn operate(client: &Client) -> Result<()> {
    let upload = PodUpload::new(vec![SourceFile::new("hello.md", UNIT)]);
    let status = client.wait(&client.apply("demo", &upload).await?, |_| {}).await?;
    for deployment in status.deployments() {
        let mut lines = client.logs(&deployment.id, &LogOptions::default()).await?;
        while let Some(line) = lines.try_next().await? {
            println!("{}: {}", deployment.name, line.text);
        }
    }
    let login = client.login().await?;
    let origin = format!("http://{}", login.console.context("there is no console")?);
    println!("The console is at {}. Press Enter to stop.", login.link(&origin, "acme"));
    Ok(tokio::io::stdin().read(&mut [0]).await.map(drop)?)
}
