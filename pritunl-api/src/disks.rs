//! Persistent disks: how the API describes them, and the seam to whatever keeps them.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use pritunl_control::{DiskForm, Id};
use pritunl_spec::Filesystem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::wire::Time;

/// A disk's contents on their way. One that ends in an error was cut short.
pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

/// One persistent disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DiskStatus {
    /// Its id.
    pub id: String,
    /// What commands call it, such as `data/0`.
    pub name: String,
    /// The pod that last declared it.
    pub pod: String,
    /// Whether that pod still does.
    pub declared: bool,
    /// Its size in GiB.
    pub size: u32,
    /// Its file system.
    pub filesystem: Filesystem,
    /// Its storage class.
    pub class: String,
    /// Whether it is encrypted.
    pub encrypted: bool,
    /// Its discovery tag.
    pub discovery_tag: Option<String>,
    /// Whether destroying it is refused.
    pub protected: bool,
    /// Whether it is being erased.
    pub destroying: bool,
    /// The node that has it, from its first use on.
    pub node: Option<String>,
    /// What it is there. A `folder` has no size and no file system of its own.
    pub form: Option<DiskForm>,
    /// The deployment that holds it.
    pub holder: Option<String>,
}

/// A copy of a disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Snapshot {
    /// Unique among the disk's.
    pub name: String,
    /// When it was taken.
    #[schemars(with = "Time")]
    pub created: Timestamp,
}

impl Snapshot {
    /// A snapshot from its parts.
    pub fn new(name: impl Into<String>, created: Timestamp) -> Self {
        Self { name: name.into(), created }
    }
}

/// The contents of disks. The server has checked that the caller may reach the one it names.
#[async_trait]
pub trait Disks: Send + Sync {
    /// A disk's snapshots.
    async fn snapshots(&self, disk: Id) -> Result<Vec<Snapshot>, Problem>;

    /// Copies a disk under a new name.
    async fn take_snapshot(&self, disk: Id, name: String) -> Result<(), Problem>;

    /// Replaces a disk's contents with a snapshot's.
    async fn restore_snapshot(&self, disk: Id, name: String) -> Result<(), Problem>;

    /// Deletes a snapshot.
    async fn delete_snapshot(&self, disk: Id, name: String) -> Result<(), Problem>;

    /// A disk's contents.
    async fn export(&self, disk: Id) -> Result<ByteStream, Problem>;

    /// Replaces a disk's contents, once all of them have come.
    async fn import(&self, disk: Id, contents: ByteStream) -> Result<(), Problem>;
}

/// [`Disks`] for tests, whose contents are in memory and start out empty.
#[derive(Debug, Default)]
pub struct MemoryDisks(Mutex<BTreeMap<Id, MemoryDisk>>);

#[derive(Debug, Default)]
struct MemoryDisk {
    contents: Bytes,
    snapshots: BTreeMap<String, Bytes>,
}

impl MemoryDisks {
    fn with<T>(
        &self,
        disk: Id,
        work: impl FnOnce(&mut MemoryDisk) -> Option<T>,
    ) -> Result<T, Problem> {
        let mut disks: MutexGuard<'_, _> = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(disks.entry(disk).or_default())
            .ok_or_else(|| Problem::new("disk_failed", "that name is taken, or unknown"))
    }
}

#[async_trait]
impl Disks for MemoryDisks {
    async fn snapshots(&self, disk: Id) -> Result<Vec<Snapshot>, Problem> {
        self.with(disk, |it| {
            Some(it.snapshots.keys().map(|it| Snapshot::new(it, Timestamp::UNIX_EPOCH)).collect())
        })
    }

    async fn take_snapshot(&self, disk: Id, name: String) -> Result<(), Problem> {
        self.with(disk, |it| {
            (!it.snapshots.contains_key(&name))
                .then(|| drop(it.snapshots.insert(name, it.contents.clone())))
        })
    }

    async fn restore_snapshot(&self, disk: Id, name: String) -> Result<(), Problem> {
        self.with(disk, |it| it.snapshots.get(&name).map(|contents| it.contents = contents.clone()))
    }

    async fn delete_snapshot(&self, disk: Id, name: String) -> Result<(), Problem> {
        self.with(disk, |it| it.snapshots.remove(&name).map(drop))
    }

    async fn export(&self, disk: Id) -> Result<ByteStream, Problem> {
        self.with(disk, |it| Some(stream::iter([Ok(it.contents.clone())]).boxed()))
    }

    async fn import(&self, disk: Id, contents: ByteStream) -> Result<(), Problem> {
        let parts: Vec<Bytes> = contents
            .try_collect()
            .await
            .map_err(|it| Problem::new("disk_failed", it.to_string()))?;
        self.with(disk, |it| {
            Some(&mut it.contents).map(|contents| *contents = parts.concat().into())
        })
    }
}
