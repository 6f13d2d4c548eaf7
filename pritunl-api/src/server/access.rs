//! Who may make which request. What is not granted here is refused.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pritunl_control::{Control, Id, Token};
use tokio::sync::watch;

use super::Shared;
use super::reply::Refusal;
use super::route::Route;
use crate::Problem;

/// A token that was just made on another node may not have been heard of yet.
const NEWS_PATIENCE: Duration = Duration::from_millis(500);

/// The tokens that a connection has been let in with.
pub(super) type Shown = watch::Sender<BTreeSet<Id>>;

/// How a connection came in.
#[derive(Clone)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(super) enum Door {
    Socket,
    /// With a certificate of the cluster's authority.
    Node,
    Public(Shown),
}

/// Whether a request may touch what all organisations share.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    Administrator,
    Tenant,
}

pub(super) async fn guard(
    shared: State<Arc<Shared>>,
    Extension(door): Extension<Door>,
    route: Route,
    mut request: Request,
    next: Next,
) -> Response {
    let mut caller = Caller::Administrator;
    if let Door::Public(shown) = door {
        let token = match authenticate(&shared.control, request.headers()).await {
            Ok(token) => token,
            Err(problem) => {
                let headers = [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONNECTION, "close")];
                return (headers, Refusal(StatusCode::UNAUTHORIZED, problem)).into_response();
            }
        };
        shown.send_if_modified(|it| it.insert(token.id));
        if let Err(reason) = authorize(&token, &route) {
            let problem = Problem::new("forbidden", format!("the token `{}` {reason}", token.name));
            return Refusal(StatusCode::FORBIDDEN, problem).into_response();
        }
        if token.organization.is_some() {
            caller = Caller::Tenant;
        }
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}

async fn authenticate(control: &Control, headers: &HeaderMap) -> Result<Token, Problem> {
    let shown = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let (_, secret) = shown.filter(|it| it.0.eq_ignore_ascii_case("bearer")).ok_or_else(|| {
        Problem::new("token_missing", "send a token, as `Authorization: Bearer TOKEN`")
    })?;
    let mut world = control.world();
    let known = async {
        loop {
            if let Some(token) = world.authenticate(secret) {
                return token.clone();
            }
            world = control.world_after(world.revision()).await;
        }
    };
    let unknown = |_| Problem::new("token_invalid", "the token is unknown, or has been revoked");
    tokio::time::timeout(NEWS_PATIENCE, known).await.map_err(unknown)
}

/// The error finishes a sentence about the token.
fn authorize(token: &Token, route: &Route) -> Result<(), String> {
    let Some(pattern) = &route.pattern else { return Ok(()) };
    let is_get = matches!(route.method, Method::GET | Method::HEAD);
    let (organization, only_looks) = match (route.in_organization(), pattern.as_str()) {
        (Some((organization, "/settle")), _) => (Some(organization), true),
        // Disks and outputs hold what guests put there, secrets too.
        (Some((organization, "/disks/{disk}/contents" | "/pods/{pod}/outputs")), _) => {
            (Some(organization), false)
        }
        (Some((organization, _)), _) => (Some(organization), is_get),
        (None, "/v1/daemon") => return Ok(()),
        (None, "/v1/daemon/images/{digest}") => {
            return Err("is not a node's certificate".to_owned());
        }
        (None, "/v1/nodes" | "/v1/tokens") => (None, is_get),
        (None, _) => (None, false),
    };
    match token.organization.as_deref() {
        Some(own) if organization != Some(own) => {
            Err(format!("is only for the organisation `{own}`"))
        }
        _ if token.read_only && !only_looks => Err("is read-only".to_owned()),
        _ => Ok(()),
    }
}
