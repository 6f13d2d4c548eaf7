//! Logging in from a browser.
//!
//! A session is a bearer token and not a cookie. A browser sends a cookie to every port of a host,
//! and some of those are guests'. It also leaves another site nothing to forge a request with.

use std::collections::HashMap;
use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::NoContent;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::access::{Pass, unauthorized};
use super::connections::Door;
use super::openapi::Operation;
use super::reply::Refusal;
use super::signature::Input;
use super::{Context, audit};
use crate::{AuditEntry, Caller, Login, Problem};

const CODE_LIFE: Duration = Duration::from_mins(15);
const SESSION_LIFE: Duration = Duration::from_hours(12);
/// Of codes and sessions together, for each token. One more ends the oldest.
const MAX_EACH: usize = 64;
const MAX_BODY_BYTES: usize = 4096;

/// By secret. They are kept in memory only, so a restart ends them.
#[derive(Default)]
pub(super) struct Sessions(watch::Sender<HashMap<String, Grant>>);

/// A session, or a code if its pass has none.
struct Grant {
    pass: Pass,
    expires: Instant,
}

impl Sessions {
    pub(super) fn find(&self, secret: &str) -> Option<Pass> {
        let all = self.0.borrow();
        let grant =
            all.get(secret).filter(|it| it.pass.session.is_some() && it.expires > Instant::now());
        Some(grant?.pass.clone())
    }

    /// With `None`, it never returns.
    pub(super) async fn ended(&self, secret: Option<&str>) {
        let Some(secret) = secret else { return std::future::pending().await };
        let expires = self.0.borrow().get(secret).map_or_else(Instant::now, |it| it.expires);
        let _ =
            timeout_at(expires, self.0.subscribe().wait_for(|it| !it.contains_key(secret))).await;
    }

    fn issue(&self, mut pass: Pass, is_session: bool) -> Result<String, Refusal> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(Refusal::internal)?;
        let (secret, now) = (hex::encode(random), Instant::now());
        pass.session = is_session.then(|| secret.clone());
        let expires = now + if is_session { SESSION_LIFE } else { CODE_LIFE };
        self.0.send_modify(|all| {
            all.retain(|_, it| it.expires > now);
            let own = || all.iter().filter(|it| it.1.pass.token == pass.token);
            let oldest = own().min_by_key(|it| it.1.expires).filter(|_| own().count() >= MAX_EACH);
            oldest.map(|it| it.0.clone()).and_then(|it| all.remove(&it));
            all.insert(secret.clone(), Grant { pass, expires });
        });
        Ok(secret)
    }

    fn remove(&self, secret: &str, is_session: bool) -> Option<Pass> {
        let mut taken = None;
        self.0.send_if_modified(|all| {
            if all.get(secret).is_some_and(|it| it.pass.session.is_some() == is_session) {
                taken = all.remove(secret);
            }
            taken.is_some()
        });
        taken.filter(|it| it.expires > Instant::now()).map(|it| it.pass)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    /// That of a login link.
    Code(String),
    Token(String),
}

/// Whoever sends it is not known yet, and gets little room.
impl<S: Sync> FromRequest<S> for Proof {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let body = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        let proof = body.ok().and_then(|it| serde_json::from_slice(&it).ok());
        proof.ok_or_else(|| Refusal::invalid(r#"send {"code": CODE} or {"token": TOKEN}"#))
    }
}

impl Input for Proof {
    fn describe(operation: &mut Operation<'_>) {
        <Json<Self> as Input>::describe(operation);
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Session {
    /// What to send as a bearer token, to this node, for 12 hours.
    session: String,
}

pub(super) async fn caller(Extension(pass): Extension<Pass>) -> Json<Caller> {
    Json(pass.caller)
}

/// Or else it would never end.
fn no_session(pass: Pass) -> Result<Pass, Refusal> {
    let problem = || Problem::new("forbidden", "a session cannot begin another");
    Some(pass)
        .filter(|it| it.session.is_none())
        .ok_or_else(|| Refusal(StatusCode::FORBIDDEN, problem()))
}

pub(super) async fn invite(
    shared: Context,
    Extension(pass): Extension<Pass>,
) -> Result<Json<Login>, Refusal> {
    let code = shared.sessions.issue(no_session(pass)?, false)?;
    Ok(Json(Login { code, console: shared.loopback.get().copied() }))
}

pub(super) async fn begin(
    shared: Context,
    Extension(door): Extension<Door>,
    proof: Proof,
) -> Result<Json<Session>, Refusal> {
    let spent =
        || unauthorized("login_invalid", "this link has been used, or is over 15 minutes old");
    let mut pass = match proof {
        Proof::Code(code) => {
            shared.sessions.remove(&code, false).filter(|it| shared.holds(it)).ok_or_else(spent)?
        }
        Proof::Token(token) => no_session(shared.authenticate(Some(&token)).await?)?,
    };
    pass.caller.name.push_str(", in the console");
    let entry = audit::entry(&pass.caller, &door, "POST", "/v1/session");
    let session = shared.sessions.issue(pass, true)?;
    shared.record(&AuditEntry { status: Some(200), ..entry });
    Ok(Json(Session { session }))
}

pub(super) async fn end(shared: Context, Extension(pass): Extension<Pass>) -> NoContent {
    pass.session.and_then(|it| shared.sessions.remove(&it, true));
    NoContent
}
