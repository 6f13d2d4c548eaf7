//! Serves a control plane and its guests.

mod access;
mod appliances;
mod disks;
#[cfg(feature = "tls")]
mod forward;
mod history;
mod images;
mod nodes;
mod reply;
mod requests;
mod route;
mod runs;
mod status;
mod streams;
#[cfg(feature = "tls")]
mod tcp;
mod tokens;

use std::fmt;
use std::sync::{Arc, OnceLock};

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post, put};
use axum::{Extension, Router};
use pritunl_control::Control;
use tokio::net::UnixListener;
use tokio::sync::watch;

use self::access::Door;
use crate::{Daemon, Disks, Guests, Images, MAX_REQUEST_BYTES};

/// The API's server. Clones share one state.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    control: Control,
    guests: Arc<dyn Guests>,
    disks: OnceLock<Arc<dyn Disks>>,
    images: OnceLock<Arc<dyn Images>>,
    #[cfg(feature = "tls")]
    peers: OnceLock<forward::Peers>,
    daemon: Daemon,
    shutdown: watch::Sender<bool>,
}

impl Server {
    /// A server that describes itself as `daemon`.
    pub fn new(control: Control, guests: Arc<dyn Guests>, daemon: Daemon) -> Self {
        Self(Arc::new(Shared {
            control,
            guests,
            disks: OnceLock::new(),
            images: OnceLock::new(),
            #[cfg(feature = "tls")]
            peers: OnceLock::new(),
            daemon,
            shutdown: watch::Sender::new(false),
        }))
    }

    /// Serves disks' snapshots and contents too. Only the first call counts.
    #[must_use]
    pub fn with_disks(self, disks: Arc<dyn Disks>) -> Self {
        self.0.disks.get_or_init(|| disks);
        self
    }

    /// Serves images too. Only the first call counts.
    #[must_use]
    pub fn with_images(self, images: Arc<dyn Images>) -> Self {
        self.0.images.get_or_init(|| images);
        self
    }

    /// Answers requests until the future is dropped. Whoever can open the socket may do everything.
    pub async fn serve(self, listener: UnixListener) -> std::io::Result<()> {
        axum::serve(listener, self.router().layer(Extension(Door::Socket))).await
    }

    /// Waits until a client asks the daemon to shut down. Acting on it is up to the caller.
    pub async fn shutdown_requested(&self) {
        let _ = self.0.shutdown.subscribe().wait_for(|requested| *requested).await;
    }

    fn router(self) -> Router {
        let organization = Router::new()
            .route("/status", get(status::status))
            .route("/settle", post(requests::settle_organization))
            .route("/pods/{pod}", put(requests::apply).delete(requests::delete_pod))
            .route("/pods/{pod}/appliance", put(appliances::install))
            .route("/pods/{pod}/patch", post(appliances::patch))
            .route("/pods/{pod}/outputs", get(appliances::outputs))
            .route("/templates", get(appliances::templates))
            .route(
                "/templates/{name}",
                put(appliances::register).delete(appliances::remove_template),
            )
            .route("/units/{target}", get(status::unit))
            .route("/units/{target}/run", post(requests::run))
            .route("/units/{target}/runs", get(runs::list))
            .route("/units/{target}/commits", get(history::commits))
            .route("/units/{target}/commits/{commit}", get(history::commit))
            .route("/units/{target}/events", get(history::events))
            .route("/units/{target}/count", put(requests::scale))
            .route("/units/{target}/tags", put(requests::tag))
            .route("/units/{target}/deploy", post(requests::deploy))
            .route("/units/{target}/build", post(requests::build))
            .route("/units/{target}/migrate", post(requests::migrate))
            .route("/units/{target}/rollout", post(requests::rollout))
            .route("/units/{target}/rollback", post(requests::rollback))
            .route("/units/{target}/reboot", post(requests::reboot))
            .route("/units/{target}/retry", post(requests::retry))
            .route("/units/{target}/archive", post(requests::archive))
            .route("/units/{target}/restore", post(requests::restore))
            .route("/units/{target}/destroy", post(requests::destroy))
            .route("/units/{target}/primary", post(requests::set_primary))
            .route("/disks", get(disks::list))
            .route("/disks/{disk}", delete(disks::destroy))
            .route("/disks/{disk}/protection", put(disks::protect))
            .route("/disks/{disk}/contents", get(disks::export).put(disks::import))
            .route("/disks/{disk}/snapshots", get(disks::snapshots))
            .route(
                "/disks/{disk}/snapshots/{name}",
                put(disks::take_snapshot).delete(disks::delete_snapshot),
            )
            .route("/disks/{disk}/snapshots/{name}/restore", post(disks::restore_snapshot))
            .route("/images", get(images::list))
            .route("/images/{image}", put(images::import).delete(images::remove))
            .route("/images/{image}/pull", post(images::pull))
            .route("/deployments/{id}/logs", get(streams::logs))
            .route("/deployments/{id}/exec", post(streams::exec))
            .route("/deployments/{id}/screen", post(streams::screen))
            .route("/secrets/{name}", put(requests::set_secret))
            .route("/certificates/{name}", put(requests::set_certificate));
        let all = Router::new()
            .route("/v1/daemon", get(status::daemon))
            .route("/v1/daemon/backup", get(history::backup))
            .route("/v1/daemon/gc", post(images::collect_garbage))
            .route("/v1/daemon/images/{digest}", get(images::original))
            .route("/v1/daemon/settle", post(requests::settle))
            .route("/v1/daemon/shutdown", post(requests::shut_down))
            .route("/v1/nodes", get(nodes::list))
            .route("/v1/nodes/{name}", delete(nodes::remove))
            .route("/v1/nodes/{name}/drain", post(nodes::drain))
            .route("/v1/nodes/{name}/resume", post(nodes::resume))
            .route("/v1/site", get(appliances::site).patch(appliances::set_site))
            .route("/v1/tokens", get(tokens::list))
            .route("/v1/tokens/{name}", post(tokens::create).delete(tokens::revoke))
            .nest(route::ORGANIZATION, organization);
        #[cfg(feature = "tls")]
        let all = all.layer(from_fn_with_state(Arc::clone(&self.0), forward::route));
        all.layer(from_fn_with_state(Arc::clone(&self.0), access::guard))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .layer(axum::middleware::map_response(reply::as_problem))
            .with_state(self.0)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("daemon", &self.0.daemon).finish_non_exhaustive()
    }
}
