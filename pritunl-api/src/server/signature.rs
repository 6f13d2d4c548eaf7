//! What a handler's arguments and result say of its route.

use axum::Json;
use axum::body::Body;
use axum::extract::{Extension, Path, Query, State};
use axum::response::NoContent;
use schemars::JsonSchema;
use serde_json::json;

use super::openapi::Operation;
use super::reply::Refusal;

pub(super) trait Input {
    fn describe(_: &mut Operation<'_>) {}
}

pub(super) trait Output {
    fn describe(operation: &mut Operation<'_>);
}

pub(super) trait Signature<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! signatures {
    ($(($($argument:ident),*))*) => {$(
        impl<F, R, $($argument: Input),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> R,
            R: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                R::Output::describe(operation);
            }
        }
    )*};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));

impl<T> Input for State<T> {}
impl<T> Input for Extension<T> {}
/// The route's pattern names these.
impl<T> Input for Path<T> {}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.query::<T>();
    }
}

impl<T: JsonSchema> Input for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema::<T>();
        operation.body("application/json", schema);
    }
}

impl Input for String {
    fn describe(operation: &mut Operation<'_>) {
        operation.body("text/plain", json!({"type": "string"}));
    }
}

impl Input for Body {
    fn describe(operation: &mut Operation<'_>) {
        operation.body("application/octet-stream", json!({}));
    }
}

impl<T: Output> Output for Result<T, Refusal> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply_with::<T>("application/json", "Done");
    }
}

impl Output for NoContent {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply(204, json!({"description": "Done"}));
    }
}
