//! A store that several nodes share, in etcd. `docs/etcd.md` describes the layout.

mod builder;
mod client;
mod connection;
mod endpoint;
mod fault;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod grpc;
mod layout;
mod leases;
mod log;
mod parts;
mod recent;
mod snapshot;
mod tls;
mod view;
mod wire;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use builder::EtcdStoreBuilder;

use super::{Batch, Store, StoreError, Write};
use client::{Client, TIME_LIMIT};
use fault::Fault;
use view::View;

/// A [`Store`] in etcd, for any number of processes.
///
/// A request that no member answers in five seconds gives [`StoreError::Unavailable`], but `watch`
/// and `leases(Some(..))` wait while etcd is away. A lease lasts whole seconds, and with etcd's
/// default timing at least two.
///
/// ```no_run
/// use pritunl_control::{EtcdStore, Store, Write};
///
/// # async fn example() -> Result<(), pritunl_control::StoreError> {
/// let store = EtcdStore::builder(["http://127.0.0.1:2379"]).prefix("/staging").connect().await?;
/// let base = store.load().await?.revision;
/// store.commit(base, vec![Write::put("greeting", "hello")]).await?;
/// # Ok(())
/// # }
/// ```
pub struct EtcdStore {
    etcd: Arc<Etcd>,
    _tasks: JoinSet<()>,
}

/// What the store shares with its tasks.
struct Etcd {
    client: Client,
    keys: layout::Keys,
    /// That of the newest commit seen.
    log_weight: AtomicU64,
    snapshot_due: Notify,
    recent: View<recent::Recent>,
    live: View<leases::Live>,
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("EtcdStore")
            .field("endpoints", &self.etcd.client.endpoints)
            .field("prefix", &self.etcd.keys)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for EtcdStore {
    async fn load(&self) -> Result<Batch, StoreError> {
        self.etcd.load().await.map_err(|fault| fault.during("read the store"))
    }

    async fn revision(&self) -> Result<u64, StoreError> {
        self.etcd.revision().await.map_err(|fault| fault.during("read the store"))
    }

    async fn commit(&self, base: u64, writes: Vec<Write>) -> Result<u64, StoreError> {
        let revision = self.etcd.commit(base, writes).await;
        revision.map_err(|fault| fault.during("write to the store"))?.ok_or(StoreError::Conflict)
    }

    async fn watch(&self, after: u64) -> Result<Batch, StoreError> {
        let batch = self.etcd.commit_after(after).await;
        batch.map_err(|fault| fault.during("watch the store"))?.ok_or(StoreError::Compacted)
    }

    async fn renew(&self, name: &str, ttl: Duration) -> Result<(), StoreError> {
        as_one_request(self.etcd.renew(name, ttl)).await.map_err(|it| it.during("renew a lease"))
    }

    async fn release(&self, name: &str) -> Result<(), StoreError> {
        as_one_request(self.etcd.release(name)).await.map_err(|it| it.during("release a lease"))
    }

    async fn leases(
        &self,
        known: Option<&BTreeSet<String>>,
    ) -> Result<BTreeSet<String>, StoreError> {
        let names = match known {
            Some(known) => self.etcd.leases_other_than(known).await,
            None => self.etcd.read_leases().await,
        };
        names.map_err(|fault| fault.during("read the leases"))
    }
}

/// Gives several requests the time of one, and a moment more for the first to name its own fault.
async fn as_one_request(work: impl Future<Output = Result<(), Fault>>) -> Result<(), Fault> {
    let limit = TIME_LIMIT + client::RETRY_PAUSE;
    timeout(limit, work).await.map_err(|_| Fault::away("etcd answers too slowly"))?
}
