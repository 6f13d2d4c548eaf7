//! Joins the API's `Disks` to a node.

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use pritunl_api::{ByteStream, Disks, Problem, Snapshot};
use pritunl_control::Id;
use pritunl_node::{NodeError, Storage};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

const CHUNK: usize = 1 << 20;

pub(super) struct NodeDisks(pub(super) Storage);

fn problem(error: NodeError) -> Problem {
    super::problem(error, "disk_failed")
}

#[async_trait]
impl Disks for NodeDisks {
    async fn snapshots(&self, disk: Id) -> Result<Vec<Snapshot>, Problem> {
        let snapshots = self.0.snapshots(disk).await.map_err(problem)?;
        Ok(snapshots.into_iter().map(|it| Snapshot::new(it.name, it.created)).collect())
    }

    async fn take_snapshot(&self, disk: Id, name: String) -> Result<(), Problem> {
        self.0.take_snapshot(disk, name).await.map_err(problem)
    }

    async fn restore_snapshot(&self, disk: Id, name: String) -> Result<(), Problem> {
        self.0.restore_snapshot(disk, name).await.map_err(problem)
    }

    async fn delete_snapshot(&self, disk: Id, name: String) -> Result<(), Problem> {
        self.0.delete_snapshot(disk, name).await.map_err(problem)
    }

    /// A refusal comes before the first byte, and so can still be the reply's status.
    async fn export(&self, disk: Id) -> Result<ByteStream, Problem> {
        let ((reader, writer), storage) = (tokio::io::duplex(CHUNK), self.0.clone());
        let writer = std::io::BufWriter::with_capacity(CHUNK, SyncIoBridge::new(writer));
        let task = tokio::spawn(async move { storage.export(disk, writer).await.map_err(problem) });
        let end =
            async { task.await.unwrap_or_else(|it| Err(Problem::new("internal", it.to_string()))) };
        let mut contents = ReaderStream::with_capacity(reader, CHUNK);
        let Some(first) = contents.next().await else {
            return end.await.map(|()| stream::empty().boxed());
        };
        let failure = stream::once(end)
            .filter_map(async |end| end.err().map(|it| Err(std::io::Error::other(it))));
        Ok(stream::iter([first]).chain(contents).chain(failure).boxed())
    }

    async fn import(&self, disk: Id, contents: ByteStream) -> Result<(), Problem> {
        self.0.import(disk, SyncIoBridge::new(StreamReader::new(contents))).await.map_err(problem)
    }
}
