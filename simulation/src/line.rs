//! A daemon's way to the store, on which requests and answers are lost and late.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pritunl_control::{Batch, MemoryStore, Store, StoreError, Write};

use crate::daemon::Life;
use crate::fate::{Plant, lock};
use crate::requests::SECRET;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Weather {
    #[default]
    Clear,
    /// Messages take seconds.
    Slow,
    Lossy,
    Cut,
}

pub(crate) struct Line {
    pub(crate) life: Arc<Life>,
    pub(crate) store: Arc<MemoryStore>,
}

fn unavailable() -> StoreError {
    StoreError::Unavailable { action: "reach the store".to_owned(), source: "lost".into() }
}

impl Line {
    /// One message's way, there or back.
    async fn carry(&self) -> Result<(), StoreError> {
        let (fate, weather) = (&self.life.host.fate, lock(&self.life.host.state).weather);
        let is_lost = weather == Weather::Cut || (weather == Weather::Lossy && fate.percent(20));
        fate.delay(if is_lost || weather == Weather::Slow { 1..3000 } else { 1..20 }).await;
        self.life.step().await;
        if is_lost { Err(unavailable()) } else { Ok(()) }
    }

    async fn call<T>(
        &self,
        request: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.carry().await?;
        let answer = request.await;
        self.carry().await.and(answer)
    }
}

#[async_trait]
impl Store for Line {
    async fn load(&self) -> Result<Batch, StoreError> {
        self.call(self.store.load()).await
    }

    async fn revision(&self) -> Result<u64, StoreError> {
        self.call(self.store.revision()).await
    }

    async fn commit(&self, mut base: u64, writes: Vec<Write>) -> Result<u64, StoreError> {
        let values = writes.iter().flat_map(|it| &it.value);
        let is_clear = |it: &Vec<u8>| String::from_utf8_lossy(it).contains(SECRET);
        assert!(!values.clone().any(is_clear), "a secret is stored in the clear");

        let (host, store) = (Arc::clone(&self.life.host), Arc::clone(&self.store));
        let is_lossy = lock(&host.state).weather == Weather::Lossy;
        if is_lossy && host.fate.percent(15) {
            // It arrives after its sender has given up, or died.
            tokio::spawn(async move {
                host.fate.delay(1..8000).await;
                let result = store.commit(base, writes).await.ok();
                host.fate.tell(format_args!("{}: a late commit makes {result:?}", host.name));
            });
            return self.carry().await.and(Err(unavailable()));
        }
        self.call(async {
            match host.fate.plant {
                Some(Plant::CarelessStore) => base = store.load().await?.revision,
                Some(Plant::LyingStore) if is_lossy => return Ok(base),
                _ => {}
            }
            let revision = store.commit(base, writes).await?;
            host.fate.tell(format_args!("{}: commits {revision}", host.name));
            Ok(revision)
        })
        .await
    }

    async fn watch(&self, after: u64) -> Result<Batch, StoreError> {
        let batch = self.store.watch(after).await;
        self.carry().await.and(batch)
    }

    async fn renew(&self, name: &str, ttl: Duration) -> Result<(), StoreError> {
        self.call(self.store.renew(name, ttl)).await
    }

    async fn release(&self, name: &str) -> Result<(), StoreError> {
        self.call(self.store.release(name)).await
    }

    async fn leases(
        &self,
        known: Option<&BTreeSet<String>>,
    ) -> Result<BTreeSet<String>, StoreError> {
        self.call(self.store.leases(known)).await
    }
}
