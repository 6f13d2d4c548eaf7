//! Cuts listings into pages. A cursor is the key of the last item of the page before.

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;

use super::openapi::Operation;
use super::reply::Refusal;
use super::signature::Input;
use crate::{Page, Paging};

const MAX_LIMIT: usize = 1000;

pub(super) struct Pager(pub(super) Paging);

impl<S: Sync> FromRequestParts<S> for Pager {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let paging = Query::<Paging>::try_from_uri(&parts.uri).ok().map(|it| it.0);
        let paging = paging.filter(|it| it.limit.is_none_or(|it| (1..=MAX_LIMIT).contains(&it)));
        paging.map(Self).ok_or_else(|| {
            Refusal::invalid(format!("give one `cursor`, and a `limit` from 1 to {MAX_LIMIT}"))
        })
    }
}

impl Input for Pager {
    fn describe(operation: &mut Operation<'_>) {
        operation.query::<Paging>();
    }
}

impl Pager {
    pub(super) fn key(&self) -> &str {
        self.0.cursor.as_deref().unwrap_or_default()
    }

    pub(super) fn number(&self) -> Result<Option<u64>, Refusal> {
        let number = self.0.cursor.as_deref().map(str::parse).transpose();
        number.map_err(|_| Refusal::invalid("`cursor` is not the `next` of this listing"))
    }

    /// Of items that start after the cursor.
    pub(super) fn cut<T>(
        &self,
        mut items: impl Iterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Page<T> {
        let taken = Vec::from_iter(items.by_ref().take(self.0.limit.unwrap_or(usize::MAX)));
        Page { next: items.next().and(taken.last()).map(key), items: taken }
    }

    /// Of all items, in the order of their keys.
    pub(super) fn slice<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Page<T> {
        self.cut(items.into_iter().skip_while(|it| *key(it) <= *self.key()), &key)
    }
}

/// The key of an item that has a number.
pub(super) fn numbered(number: impl Into<u64>) -> String {
    format!("{:020}", number.into())
}

impl<T> Page<T> {
    pub(super) fn filter_map<U>(self, convert: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page { items: self.items.into_iter().filter_map(convert).collect(), next: self.next }
    }
}
