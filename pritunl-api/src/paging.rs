//! Long listings, a part at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which part of a listing is wanted. The default is all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Paging {
    /// The most items, from 1 to 1,000. Without it there is no limit.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    /// A first page of at most this many items.
    pub fn first(limit: usize) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    /// The page that follows this one's, if there is one.
    pub fn after<T>(&self, page: &Page<T>) -> Option<Self> {
        Some(Self { limit: self.limit, cursor: Some(page.next.clone()?) })
    }
}

/// Part of a listing. An item that is there throughout is on exactly one page.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<T> {
    /// In the listing's order.
    pub items: Vec<T>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}
