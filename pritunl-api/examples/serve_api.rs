//! Serves a control plane on a socket, and calls it.

#![allow(clippy::print_stdout)]

use std::sync::Arc;

use pritunl_api::{Client, Daemon, MemoryGuests, Server};
use pritunl_control::{Control, MemoryStore, SealingKey};
use pritunl_spec::Sensitive;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = Arc::new(MemoryStore::default());
    let control = Control::builder(store, SealingKey::generate()?).open().await?;
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join("api.sock");
    let server = Server::new(control, Arc::new(MemoryGuests::default()), Daemon::new("none"));
    tokio::spawn(server.serve(tokio::net::UnixListener::bind(&socket)?));

    let client = Client::new(&socket, "acme");
    let outcome = client.set_secret("database", &Sensitive::new(r#"{"user": "shop"}"#)).await?;
    for change in outcome.changes {
        println!("{} {} {}", change.action, change.kind, change.name);
    }
    Ok(())
}
