//! The client against the server, over a real socket.

#[cfg(feature = "console")]
mod browsers;
#[cfg(feature = "tls")]
mod certificates;
#[cfg(feature = "tls")]
mod cluster;
mod listings;
mod routes;
#[cfg(feature = "tls")]
mod tokens;
mod wait;

use std::path::PathBuf;
use std::sync::Arc;

use pritunl_api::{Client, Daemon, MemoryDisks, MemoryGuests, MemoryImages, PodUpload, Server};
use pritunl_control::{Control, MemoryStore, NodeOffer, SealingKey};
use pritunl_spec::SourceFile;

/// A daemon with two deployments of `shop:web`.
struct Rig {
    client: Client,
    control: Control,
    server: Server,
    guests: Arc<MemoryGuests>,
    ids: Vec<String>,
    socket: PathBuf,
    _folder: tempfile::TempDir,
}

async fn rig() -> Rig {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("api.sock");
    let store = Arc::new(MemoryStore::default());
    let control = Control::builder(store, SealingKey::from_bytes([1; 32])).open().await.unwrap();
    control.register_node(NodeOffer::new("local", "local", "memory")).await.unwrap();
    let guests = Arc::new(MemoryGuests::default());
    let server = Server::new(control.clone(), guests.clone(), Daemon::new("memory"))
        .with_disks(Arc::new(MemoryDisks::default()))
        .with_images(Arc::new(MemoryImages::default()));
    tokio::spawn(server.clone().serve(tokio::net::UnixListener::bind(&socket).unwrap()));
    let client = Client::new(&socket, "acme");
    let ids = client.apply("shop", &web("")).await.unwrap().deployments;
    Rig { client, control, server, guests, ids, socket, _folder: folder }
}

/// `extra` is on line 10.
fn web(extra: &str) -> PodUpload {
    let text = format!(
        "```yaml\nname: web\nkind: instance\ncount: 2\nzone: +/zone/local\nshape: +/shape/small\n\
         vpc: +/vpc/vpc\nsubnet: +/subnet/primary\nimage: +/image/host\n{extra}\n```\n"
    );
    PodUpload::new(vec![SourceFile::new("web.md", text)])
}
