//! The seam between the control plane and durable storage.

#[cfg(feature = "embedded")]
mod embedded;
mod journal;
mod memory;

use async_trait::async_trait;

#[cfg(feature = "embedded")]
pub use embedded::EmbeddedStore;
pub use memory::MemoryStore;

/// Keys and values that change in numbered, atomic, durable steps.
///
/// An empty store is at revision 0, and each commit makes the revision greater.
#[async_trait]
pub trait Store: Send + Sync {
    /// Everything in the store, as puts, with the revision that it was read at.
    async fn load(&self) -> Result<Batch, StoreError>;

    /// Makes all of the writes or none, and returns the new revision once they are durable.
    /// Fails with [`StoreError::Conflict`] unless the store is still at revision `base`.
    async fn commit(&self, base: u64, writes: Vec<Write>) -> Result<u64, StoreError>;

    /// Waits for the first commit after revision `after`. Fails with [`StoreError::Compacted`] if
    /// that commit is no longer remembered.
    async fn watch(&self, after: u64) -> Result<Batch, StoreError>;
}

/// A change to one key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Write {
    /// The key.
    pub key: String,
    /// Its new value, or `None` to delete it.
    pub value: Option<Vec<u8>>,
}

impl Write {
    /// Sets a key.
    pub fn put(key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    /// Deletes a key, if it is there.
    pub fn delete(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None }
    }
}

/// Writes, and the revision that they lead to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The store's revision after the writes.
    pub revision: u64,
    /// The writes, in order.
    pub writes: Vec<Write>,
}

impl Batch {
    /// Writes that lead to `revision`.
    pub fn new(revision: u64, writes: Vec<Write>) -> Self {
        Self { revision, writes }
    }
}

/// A store's failure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Someone else committed first.
    #[error("the store has changed since it was read")]
    Conflict,
    /// The watcher is too far behind, and must load everything again.
    #[error("the store no longer remembers that revision")]
    Compacted,
    /// The storage behind it failed.
    #[error("cannot {action}")]
    Backend {
        /// What was being done, such as "write to the store".
        action: String,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}
