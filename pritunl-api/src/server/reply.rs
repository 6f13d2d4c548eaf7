//! From the control plane's answers and errors to HTTP.

use std::error::Error;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use pritunl_control::{self as control, ControlError, StoreError};
use pritunl_spec::Kind;

use crate::{Change, Finding, Outcome, Problem};

const MAX_REJECTION_BYTES: usize = 4096;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) Problem);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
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
