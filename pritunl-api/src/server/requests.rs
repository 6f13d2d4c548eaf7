//! The routes that change something.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use pritunl_control::{self as control, Control, ControlError, PodSource, RolloutOptions};
use pritunl_spec::Sensitive;
use serde::Deserialize;
use tokio::time::timeout;

use super::Shared;
use super::access::Caller;
use super::reply::Refusal;
use crate::wire::{Build, ByHand, Count, Tags, ToCommit};
use crate::{Outcome, PodUpload, Problem};

/// A reload may run for ever, and a node may be stuck. Neither should hold a reply back for long.
const GUEST_PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Reply = Result<Json<Outcome>, Refusal>;
pub(super) type Named = Path<(String, String)>;

/// The control plane, or with `?dry_run=true`, a handle on it that changes nothing.
pub(super) struct Changer {
    shared: Arc<Shared>,
    pub(super) control: Control,
}

/// A misspelt `dry_run` must not make a real change.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manner {
    #[serde(default)]
    dry_run: bool,
}

/// For routes that have no dry run, where a request for one must not make a real change.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoOptions {}

impl FromRequestParts<Arc<Shared>> for Changer {
    type Rejection = QueryRejection;

    async fn from_request_parts(
        parts: &mut Parts,
        shared: &Arc<Shared>,
    ) -> Result<Self, QueryRejection> {
        let Query(Manner { dry_run }) = Query::try_from_uri(&parts.uri)?;
        let control = match parts.extensions.get() {
            Some(Caller::Administrator) => shared.control.clone(),
            _ => shared.control.tenant(),
        };
        let control = if dry_run { control.dry_run() } else { control };
        Ok(Self { shared: Arc::clone(shared), control })
    }
}

impl Changer {
    /// Replies once guests can see the change, so that whatever the client does next can too.
    pub(super) async fn change(
        &self,
        request: impl Future<Output = Result<control::Outcome, ControlError>>,
    ) -> Reply {
        if *self.shared.shutdown.borrow() {
            let problem = Problem::new("shutting_down", "the daemon is shutting down");
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, problem));
        }
        let outcome = request.await?;
        let _ = timeout(GUEST_PATIENCE, self.shared.guests.caught_up(outcome.revision)).await;
        Ok(Json(outcome.into()))
    }
}

pub(super) fn source(name: String, upload: PodUpload) -> PodSource {
    let mut source = PodSource::new(name, upload.files);
    (source.partial, source.attachments, source.rollout) =
        (upload.partial, upload.attachments, upload.rollout);
    (source.settings, source.origin) = (upload.settings, upload.origin);
    source
}

pub(super) async fn apply(it: Changer, Path(named): Named, Json(upload): Json<PodUpload>) -> Reply {
    it.change(it.control.apply(&named.0, &source(named.1, upload))).await
}

pub(super) async fn delete_pod(it: Changer, Path(named): Named) -> Reply {
    it.change(it.control.delete_pod(&named.0, &named.1)).await
}

pub(super) async fn scale(it: Changer, Path(named): Named, Json(body): Json<Count>) -> Reply {
    it.change(it.control.scale(&named.0, &named.1, body.count)).await
}

pub(super) async fn deploy(it: Changer, Path(named): Named, Json(body): Json<ByHand>) -> Reply {
    it.change(it.control.deploy(&named.0, &named.1, body.commit.as_deref(), body.count)).await
}

pub(super) async fn build(it: Changer, Path(named): Named, Json(body): Json<Build>) -> Reply {
    let tags = body.tags.unwrap_or_default();
    it.change(it.control.build(&named.0, &named.1, body.commit.as_deref(), &tags)).await
}

pub(super) async fn migrate(it: Changer, Path(named): Named, Json(body): Json<ToCommit>) -> Reply {
    it.change(it.control.migrate(&named.0, &named.1, body.commit.as_deref())).await
}

pub(super) async fn rollout(
    it: Changer,
    Path(named): Named,
    Json(body): Json<RolloutOptions>,
) -> Reply {
    it.change(it.control.rollout(&named.0, &named.1, &body)).await
}

pub(super) async fn rollback(
    it: Changer,
    Path(named): Named,
    Json(body): Json<RolloutOptions>,
) -> Reply {
    it.change(it.control.rollback(&named.0, &named.1, &body)).await
}

pub(super) async fn tag(it: Changer, Path(named): Named, Json(body): Json<Tags>) -> Reply {
    it.change(it.control.tag(&named.0, &named.1, &body.tags)).await
}

/// Handlers that take nothing but a target.
macro_rules! targeted {
    ($($name:ident),*) => {$(
        pub(super) async fn $name(it: Changer, Path(named): Named) -> Reply {
            it.change(it.control.$name(&named.0, &named.1)).await
        }
    )*};
}

targeted!(reboot, retry, destroy, archive, restore, set_primary, run);

pub(super) async fn set_secret(it: Changer, Path(named): Named, json: String) -> Reply {
    it.change(it.control.set_secret(&named.0, &named.1, &Sensitive::new(json))).await
}

pub(super) async fn set_certificate(it: Changer, Path(named): Named, pem: String) -> Reply {
    it.change(it.control.set_certificate(&named.0, &named.1, &Sensitive::new(pem))).await
}

/// Answers whether the guests settled in time.
#[derive(serde::Deserialize)]
pub(super) struct Since {
    #[serde(default)]
    revision: u64,
}

pub(super) async fn settle(
    shared: State<Arc<Shared>>,
    since: axum::extract::Query<Since>,
) -> Json<bool> {
    let settled = async {
        shared.control.world_after(since.revision.saturating_sub(1)).await;
        shared.guests.settled().await;
    };
    Json(timeout(GUEST_PATIENCE, settled).await.is_ok())
}

/// The same, on every node that has one of an organisation's deployments.
#[cfg_attr(not(feature = "tls"), allow(unused_variables))]
pub(super) async fn settle_organization(
    State(shared): State<Arc<Shared>>,
    Path(organization): Path<String>,
) -> Json<bool> {
    let all = async {
        #[cfg(feature = "tls")]
        shared.peers_settled(&organization).await;
        shared.guests.settled().await;
    };
    Json(timeout(GUEST_PATIENCE, all).await.is_ok())
}

pub(super) async fn shut_down(State(shared): State<Arc<Shared>>) -> StatusCode {
    shared.shutdown.send_replace(true);
    StatusCode::ACCEPTED
}
