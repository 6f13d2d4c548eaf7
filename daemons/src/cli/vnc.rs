//! `pods vnc`.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use pritunl_api::Client;
use tokio::net::TcpListener;

use super::listings::one_deployment;
use super::output::print;

#[derive(Debug, clap::Args)]
pub(super) struct Vnc {
    /// A deployment, or a unit's first
    #[arg(value_name = "UNIT[/N]")]
    target: String,
    /// The port of 127.0.0.1 to wait on [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

impl Vnc {
    /// There is no password, so the port closes as soon as one viewer has come.
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let deployment = one_deployment(client, &self.target).await?;
        let mut screen = client.screen(&deployment.id).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {}", self.port))?;
        print(format_args!("vnc://{}", listener.local_addr()?))?;
        let (mut viewer, _) = listener.accept().await?;
        drop(listener);
        viewer.set_nodelay(true)?;
        let _ = tokio::io::copy_bidirectional(&mut viewer, &mut screen).await;
        Ok(())
    }
}
