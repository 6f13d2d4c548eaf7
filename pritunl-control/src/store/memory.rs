//! A store that forgets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::journal::Journal;
use super::local_leases::LocalLeases;
use super::{Batch, Store, StoreError, Write};

/// A [`Store`] in memory, for tests.
#[derive(Debug, Default)]
pub struct MemoryStore {
    entries: Mutex<BTreeMap<String, Vec<u8>>>,
    journal: Journal,
    leases: LocalLeases,
}

#[async_trait]
impl Store for MemoryStore {
    async fn load(&self) -> Result<Batch, StoreError> {
        let entries = self.entries.lock().await;
        let writes = entries.iter().map(|(key, value)| Write::put(key, value.clone())).collect();
        Ok(Batch::new(self.journal.revision(), writes))
    }

    async fn revision(&self) -> Result<u64, StoreError> {
        Ok(self.journal.revision())
    }

    async fn commit(&self, base: u64, writes: Vec<Write>) -> Result<u64, StoreError> {
        let mut entries = self.entries.lock().await;
        if base != self.journal.revision() {
            return Err(StoreError::Conflict);
        }
        for Write { key, value } in writes.iter().cloned() {
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
        }
        self.journal.record(Batch::new(base + 1, writes));
        Ok(base + 1)
    }

    async fn watch(&self, after: u64) -> Result<Batch, StoreError> {
        self.journal.after(after).await
    }

    async fn renew(&self, name: &str, ttl: Duration) -> Result<(), StoreError> {
        self.leases.renew(name, ttl);
        Ok(())
    }

    async fn release(&self, name: &str) -> Result<(), StoreError> {
        self.leases.release(name);
        Ok(())
    }

    async fn leases(
        &self,
        known: Option<&BTreeSet<String>>,
    ) -> Result<BTreeSet<String>, StoreError> {
        Ok(self.leases.live(known).await)
    }
}
