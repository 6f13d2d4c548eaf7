//! Requests about persistent disks. A `disk` is `[POD:]NAME[/N]`.

use hyper::Method;

use super::{Client, ClientError};
use crate::bodies::{DiskList, Protection, SnapshotList};
use crate::{ByteStream, DiskStatus, Outcome, Snapshot};

impl Client {
    /// The organisation's disks.
    pub async fn disks(&self) -> Result<Vec<DiskStatus>, ClientError> {
        self.scoped(Method::GET, &["disks"]).receive().await.map(|it: DiskList| it.disks)
    }

    /// Sets whether destroying a disk is refused.
    pub async fn protect_disk(&self, disk: &str, protected: bool) -> Result<Outcome, ClientError> {
        self.change(Method::PUT, &["disks", disk, "protection"])
            .json(&Protection { protected })?
            .receive()
            .await
    }

    /// Erases a disk and its snapshots.
    pub async fn destroy_disk(&self, disk: &str) -> Result<Outcome, ClientError> {
        self.change(Method::DELETE, &["disks", disk]).receive().await
    }

    /// A disk's snapshots, oldest first.
    pub async fn snapshots(&self, disk: &str) -> Result<Vec<Snapshot>, ClientError> {
        let list: SnapshotList =
            self.scoped(Method::GET, &["disks", disk, "snapshots"]).receive().await?;
        Ok(list.snapshots)
    }

    /// Copies a disk that no deployment holds.
    pub async fn take_snapshot(&self, disk: &str, name: &str) -> Result<(), ClientError> {
        self.for_real(Method::PUT, &["disks", disk, "snapshots", name])?.send().await.map(drop)
    }

    /// Replaces the contents of a disk that no deployment holds with a snapshot's.
    pub async fn restore_snapshot(&self, disk: &str, name: &str) -> Result<(), ClientError> {
        self.for_real(Method::POST, &["disks", disk, "snapshots", name, "restore"])?
            .send()
            .await
            .map(drop)
    }

    /// Deletes a snapshot.
    pub async fn delete_snapshot(&self, disk: &str, name: &str) -> Result<(), ClientError> {
        self.for_real(Method::DELETE, &["disks", disk, "snapshots", name])?.send().await.map(drop)
    }

    /// The raw image of a disk that no deployment holds, or a tar archive if it is a plain folder.
    pub async fn export_disk(&self, disk: &str) -> Result<ByteStream, ClientError> {
        self.scoped(Method::GET, &["disks", disk, "contents"]).bytes().await
    }

    /// Replaces the contents of a disk that no deployment holds with what an export gave.
    pub async fn import_disk(&self, disk: &str, contents: ByteStream) -> Result<(), ClientError> {
        self.for_real(Method::PUT, &["disks", disk, "contents"])?
            .stream(contents)
            .send()
            .await
            .map(drop)
    }
}
