//! One declaration of a route gives its handler, who may use it, and its part of the OpenAPI document.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, on};

use super::Shared;
use super::openapi::Operation;
use super::signature::Signature;

/// Who may use a route. Outside an organisation's routes, all but the first two need a token for
/// the whole cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Anyone,
    AnyToken,
    /// A read-only token will do.
    Look,
    /// It changes nothing, but needs a token that could.
    Peek,
    /// It needs a read-write token, and goes into the audit trail.
    Change,
    Node,
}

pub(super) struct Entry {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) access: Access,
    pub(super) summary: &'static str,
    pub(super) describe: fn(&mut Operation<'_>),
}

#[derive(Default)]
pub(super) struct Table {
    pub(super) router: Router<Arc<Shared>>,
    pub(super) entries: Vec<Entry>,
    /// Goes before each path that is added.
    pub(super) prefix: &'static str,
}

impl Table {
    /// `route` is a method and a path, such as `GET /status`.
    pub(super) fn add<H, T: 'static, A>(
        &mut self,
        route: &str,
        access: Access,
        handler: H,
        summary: &'static str,
    ) where
        H: Handler<T, Arc<Shared>> + Signature<A>,
    {
        let (method, path) = route.split_once(' ').expect("a route has a method");
        let (method, path) =
            (method.parse::<Method>().expect("it is one"), format!("{}{path}", self.prefix));
        let filter = MethodFilter::try_from(method.clone()).expect("it is a usual one");
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, handler));
        self.entries.push(Entry { method, path, access, summary, describe: H::describe });
    }
}
