//! Where the web console is served.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pritunl_api::Server;
use tokio::net::TcpListener;

const USUAL_PORT: u16 = 7480;

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Console {
    /// The loopback address of the web console, or `off` [default: 127.0.0.1:7480, or any free port]
    #[arg(long, env = "PODS_CONSOLE", value_name = "ADDRESS:PORT", value_parser = place)]
    pub(crate) console: Option<Place>,
    /// The folder of noVNC, which shows guests' screens there
    #[arg(long, env = "PODS_NOVNC", value_name = "FOLDER", default_value = "/usr/share/novnc")]
    pub(crate) novnc: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Off,
    At(SocketAddr),
}

pub(crate) fn place(text: &str) -> Result<Place> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(Place::Off);
    }
    let address: SocketAddr = text.trim().parse().context("write ADDRESS:PORT, or `off`")?;
    ensure!(
        address.ip().is_loopback(),
        "it has no TLS, so it is for loopback; `--listen` serves it to other hosts"
    );
    Ok(Place::At(address))
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::At(address) => address.fmt(f),
        }
    }
}

impl Console {
    /// A host with no loopback address has no console, unless one was asked for.
    pub(super) async fn open(&self) -> Result<Option<TcpListener>> {
        Ok(match self.console {
            Some(Place::Off) => None,
            Some(Place::At(address)) => Some(
                TcpListener::bind(address)
                    .await
                    .with_context(|| format!("cannot listen on {address}"))?,
            ),
            None => {
                let either =
                    [USUAL_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
                TcpListener::bind(&either[..]).await.ok()
            }
        })
    }

    pub(super) fn add_to(&self, server: Server) -> Server {
        if self.console == Some(Place::Off) { server } else { server.with_console(&self.novnc) }
    }
}
