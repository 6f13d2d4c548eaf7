//! The routes that change something.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use pritunl_control::{self as control, ControlError, PodSource};
use pritunl_spec::Sensitive;
use tokio::time::timeout;

use super::Shared;
use super::reply::Refusal;
use crate::wire::Count;
use crate::{Outcome, PodUpload, Problem};

/// A reload may run for ever, and a node may be stuck. Neither should hold a reply back for long.
const GUEST_PATIENCE: Duration = Duration::from_secs(10);

type Reply = Result<Json<Outcome>, Refusal>;
type Named = Path<(String, String)>;

impl Shared {
    /// Replies once guests can see the change, so that whatever the client does next can too.
    async fn change(
        &self,
        request: impl Future<Output = Result<control::Outcome, ControlError>>,
    ) -> Reply {
        if *self.shutdown.borrow() {
            let problem = Problem::new("shutting_down", "the daemon is shutting down");
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, problem));
        }
        let outcome = request.await?;
        let _ = timeout(GUEST_PATIENCE, self.guests.caught_up(outcome.revision)).await;
        Ok(Json(outcome.into()))
    }
}

fn source(name: String, upload: PodUpload) -> PodSource {
    let mut source = PodSource::new(name, upload.files);
    source.partial = upload.partial;
    source
}

pub(super) async fn apply(
    State(shared): State<Arc<Shared>>,
    Path((organization, pod)): Named,
    Json(upload): Json<PodUpload>,
) -> Reply {
    shared.change(shared.control.apply(&organization, &source(pod, upload))).await
}

pub(super) async fn plan(
    State(shared): State<Arc<Shared>>,
    Path((organization, pod)): Named,
    Json(upload): Json<PodUpload>,
) -> Reply {
    Ok(Json(shared.control.plan(&organization, &source(pod, upload)).await?.into()))
}

pub(super) async fn scale(
    State(shared): State<Arc<Shared>>,
    Path((organization, unit)): Named,
    Json(Count { count }): Json<Count>,
) -> Reply {
    shared.change(shared.control.scale(&organization, &unit, count)).await
}

pub(super) async fn reboot(State(shared): State<Arc<Shared>>, Path(named): Named) -> Reply {
    shared.change(shared.control.reboot(&named.0, &named.1)).await
}

pub(super) async fn retry(State(shared): State<Arc<Shared>>, Path(named): Named) -> Reply {
    shared.change(shared.control.retry(&named.0, &named.1)).await
}

pub(super) async fn destroy(State(shared): State<Arc<Shared>>, Path(named): Named) -> Reply {
    shared.change(shared.control.destroy(&named.0, &named.1)).await
}

pub(super) async fn set_secret(
    State(shared): State<Arc<Shared>>,
    Path((organization, name)): Named,
    json: String,
) -> Reply {
    shared.change(shared.control.set_secret(&organization, &name, &Sensitive::new(json))).await
}

pub(super) async fn set_certificate(
    State(shared): State<Arc<Shared>>,
    Path((organization, name)): Named,
    pem: String,
) -> Reply {
    shared.change(shared.control.set_certificate(&organization, &name, &Sensitive::new(pem))).await
}

/// Answers whether the guests settled in time.
pub(super) async fn settle(State(shared): State<Arc<Shared>>) -> Json<bool> {
    Json(timeout(GUEST_PATIENCE, shared.guests.settled()).await.is_ok())
}

pub(super) async fn shut_down(State(shared): State<Arc<Shared>>) -> StatusCode {
    shared.shutdown.send_replace(true);
    StatusCode::ACCEPTED
}
