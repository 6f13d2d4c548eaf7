//! From the control plane's answers and errors to HTTP.

use std::error::Error;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use pritunl_control::{self as control, ControlError, StoreError};
use pritunl_spec::Kind;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::openapi::Operation;
use super::signature::Output;
use crate::{ByteStream, Change, Finding, Outcome, Problem};

const MAX_REJECTION_BYTES: usize = 4096;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) Problem);

/// That of a reply which is a refusal.
#[derive(Clone)]
pub(super) struct Code(pub(super) String);

impl Refusal {
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, Problem::new("request_invalid", message))
    }

    pub(super) fn internal(error: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, Problem::new("internal", error.to_string()))
    }

    pub(super) fn upgrade_required(protocol: &str) -> Self {
        let message = format!("this route needs `Upgrade: {protocol}`");
        Self(StatusCode::UPGRADE_REQUIRED, Problem::new("upgrade_required", message))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONNECTION, "close")];
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some(challenge);
        (self.0, challenge, Extension(Code(self.1.code.clone())), Json(self.1)).into_response()
    }
}

/// Keeps work whose size a user chooses off the threads that answer others.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(Refusal::internal)
}

/// Bytes of any length.
pub(super) struct Raw(pub(super) ByteStream);

impl IntoResponse for Raw {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(self.0))
            .into_response()
    }
}

impl Output for Raw {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply(
            200,
            json!({"description": "Done", "content": {"application/octet-stream": {}}}),
        );
    }
}

/// One JSON value a line, some lines at a time.
pub(super) struct Lines<T>(pub(super) BoxStream<'static, Vec<T>>);

impl<T: Serialize + 'static> IntoResponse for Lines<T> {
    fn into_response(self) -> Response {
        let encode = |batch: Vec<T>| {
            let mut bytes = Vec::new();
            for line in batch {
                serde_json::to_writer(&mut bytes, &line)?;
                bytes.push(b'\n');
            }
            serde_json::Result::Ok(bytes)
        };
        ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(self.0.map(encode)))
            .into_response()
    }
}

impl<T: JsonSchema> Output for Lines<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply_with::<T>("application/x-ndjson", "One of these a line");
    }
}

/// The connection goes on in another protocol.
pub(super) struct Switched(pub(super) Response);

impl IntoResponse for Switched {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for Switched {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply(101, json!({"description": "The connection is upgraded"}));
    }
}

/// It will be done.
pub(super) struct Accepted;

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        StatusCode::ACCEPTED.into_response()
    }
}

impl Output for Accepted {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply(202, json!({"description": "Begun"}));
    }
}

pub(super) fn with_causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl From<ControlError> for Refusal {
    fn from(error: ControlError) -> Self {
        let mut problem = Problem::new(error.code(), with_causes(&error));
        let status = match error {
            ControlError::Invalid(found) => {
                problem.findings = findings(found);
                StatusCode::BAD_REQUEST
            }
            ControlError::Refused { code, .. } if code == "forbidden" => StatusCode::FORBIDDEN,
            ControlError::Refused { code, .. } if code == "revision_stale" => {
                StatusCode::PRECONDITION_FAILED
            }
            ControlError::Parameters { problems, .. } => {
                problem.parameters = problems;
                StatusCode::BAD_REQUEST
            }
            ControlError::Refused { .. } => StatusCode::BAD_REQUEST,
            ControlError::NotFound(_) => StatusCode::NOT_FOUND,
            ControlError::Store(StoreError::Unavailable { .. }) => {
                problem.code = "store_unavailable".to_owned();
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, problem)
    }
}

/// The guests refuse only what their state rules out.
impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(StatusCode::CONFLICT, problem)
    }
}

fn findings(found: Vec<control::Finding>) -> Vec<Finding> {
    found.into_iter().map(|it| Finding { path: it.path, diagnostic: it.diagnostic }).collect()
}

impl From<control::Outcome> for Outcome {
    fn from(outcome: control::Outcome) -> Self {
        let change = |change: control::Change| Change {
            action: change.action.as_str().to_owned(),
            kind: match change.kind {
                Kind::Instance => "deployment".to_owned(),
                kind => kind.to_string(),
            },
            name: change.name,
            detail: change.detail,
        };
        let texts = |ids: &[control::Id]| ids.iter().map(ToString::to_string).collect();
        Self {
            changes: outcome.changes.into_iter().map(change).collect(),
            warnings: findings(outcome.warnings),
            notes: outcome.notes,
            deployments: texts(&outcome.deployments),
            units: texts(&outcome.units),
            rollouts: texts(&outcome.rollouts),
            run: outcome.run,
        }
    }
}

/// Gives the framework's own rejections the form that every other error has.
pub(super) async fn as_problem(response: Response) -> Response {
    let status = response.status();
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json");
    if !status.is_client_error() || is_json {
        return response;
    }
    let problem = match status {
        StatusCode::PAYLOAD_TOO_LARGE => Problem::too_large(),
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            Problem::new("route_unknown", "the API has no such route and method")
        }
        _ => {
            let body = axum::body::to_bytes(response.into_body(), MAX_REJECTION_BYTES).await;
            Problem::new("request_invalid", String::from_utf8_lossy(&body.unwrap_or_default()))
        }
    };
    Refusal(status, problem).into_response()
}
