//! Which route a request is for, before its handler has it.

use std::collections::BTreeMap;
use std::convert::Infallible;

use axum::extract::{FromRequestParts, MatchedPath, Path};
use axum::http::Method;
use axum::http::request::Parts;

pub(super) const ORGANIZATION: &str = "/v1/organizations/{organization}";

/// Marks a request that has been passed on, with the revision that the first node knew.
pub(super) const FORWARDED: &str = "pods-revision";

pub(super) struct Route {
    pub(super) method: Method,
    /// As it is in the router. `None` if there is no such route.
    pub(super) pattern: Option<MatchedPath>,
    /// Decoded, just as the handler gets them.
    parameters: BTreeMap<String, String>,
}

impl Route {
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// The organisation that it acts in, and the rest of its pattern.
    pub(super) fn in_organization(&self) -> Option<(&str, &str)> {
        let rest = self.pattern.as_ref()?.as_str().strip_prefix(ORGANIZATION);
        self.parameter("organization").zip(rest)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Route {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Infallible> {
        let parameters = Path::from_request_parts(parts, state).await.map(|it| it.0);
        let (method, pattern) = (parts.method.clone(), parts.extensions.get().cloned());
        Ok(Self { method, pattern, parameters: parameters.unwrap_or_default() })
    }
}
