//! A durable store in one file.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::journal::Journal;
use super::local_leases::LocalLeases;
use super::{Batch, Store, StoreError, Write};

const ENTRIES: TableDefinition<&str, &[u8]> = TableDefinition::new("entries");
const REVISION: TableDefinition<(), u64> = TableDefinition::new("revision");

/// The whole store is mirrored in a `World`, so there is little to gain from a second cache.
const CACHE_BYTES: usize = 4 << 20;

/// A [`Store`] in one file, for one process. Each commit is flushed to disk before it returns.
/// Its leases are kept in memory, and end with the process.
#[derive(Debug)]
pub struct EmbeddedStore(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    database: Database,
    journal: Journal,
    leases: LocalLeases,
    /// Keeps the journal in the order of the commits.
    writing: Mutex<()>,
}

impl EmbeddedStore {
    /// Opens the file, or creates it. Fails if another process has it open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        let shared = Shared::open(path)
            .map_err(|error| backend(&format!("open the store {}", path.display()), error))?;
        Ok(Self(Arc::new(shared)))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        action: &str,
        work: impl FnOnce(&Shared) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        let shared = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || work(&shared))
            .await
            .map_err(|error| backend(action, error))?
            .map_err(|error| backend(action, error))
    }
}

impl Shared {
    fn open(path: &Path) -> Result<Self, redb::Error> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
        let transaction = database.begin_write()?;
        transaction.open_table(ENTRIES)?;
        let revision = transaction.open_table(REVISION)?.get(())?.map_or(0, |it| it.value());
        transaction.commit()?;
        let journal = Journal::starting_at(revision);
        Ok(Self { database, journal, leases: LocalLeases::default(), writing: Mutex::new(()) })
    }

    fn load(&self) -> Result<Batch, redb::Error> {
        let transaction = self.database.begin_read()?;
        let revision = transaction.open_table(REVISION)?.get(())?.map_or(0, |it| it.value());
        let mut writes = Vec::new();
        for entry in transaction.open_table(ENTRIES)?.iter()? {
            let (key, value) = entry?;
            writes.push(Write::put(key.value(), value.value()));
        }
        Ok(Batch::new(revision, writes))
    }

    /// `None` is a conflict.
    fn commit(&self, base: u64, writes: Vec<Write>) -> Result<Option<u64>, redb::Error> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        if base != self.journal.revision() {
            return Ok(None);
        }
        let transaction = self.database.begin_write()?;
        transaction.open_table(REVISION)?.insert((), base + 1)?;
        let mut entries = transaction.open_table(ENTRIES)?;
        for Write { key, value } in &writes {
            match value {
                Some(value) => entries.insert(key.as_str(), value.as_slice())?,
                None => entries.remove(key.as_str())?,
            };
        }
        drop(entries);
        transaction.commit()?;
        self.journal.record(Batch::new(base + 1, writes));
        Ok(Some(base + 1))
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn load(&self) -> Result<Batch, StoreError> {
        self.blocking("read the store", Shared::load).await
    }

    async fn revision(&self) -> Result<u64, StoreError> {
        Ok(self.0.journal.revision())
    }

    async fn commit(&self, base: u64, writes: Vec<Write>) -> Result<u64, StoreError> {
        let commit = move |shared: &Shared| shared.commit(base, writes);
        self.blocking("write to the store", commit).await?.ok_or(StoreError::Conflict)
    }

    async fn watch(&self, after: u64) -> Result<Batch, StoreError> {
        self.0.journal.after(after).await
    }

    async fn renew(&self, name: &str, ttl: Duration) -> Result<(), StoreError> {
        self.0.leases.renew(name, ttl);
        Ok(())
    }

    async fn release(&self, name: &str) -> Result<(), StoreError> {
        self.0.leases.release(name);
        Ok(())
    }

    async fn leases(
        &self,
        known: Option<&BTreeSet<String>>,
    ) -> Result<BTreeSet<String>, StoreError> {
        Ok(self.0.leases.live(known).await)
    }
}

fn backend(action: &str, error: impl Error + Send + Sync + 'static) -> StoreError {
    StoreError::Backend { action: action.to_owned(), source: Box::new(error) }
}
