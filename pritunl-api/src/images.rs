//! Images: how the API describes them, and the seam to whatever keeps them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use pritunl_control::WantedImage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::Time;
use crate::{ByteStream, Problem};

/// An image that an organisation has pulled or imported.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Image {
    /// Its place in a registry, or the name that it was imported under.
    pub name: String,
    /// That of its manifest, or of its tar archive.
    pub digest: String,
    /// The size of the files in its layers.
    pub bytes: u64,
    /// When it was last pulled or imported.
    #[schemars(with = "Time")]
    pub fetched: Timestamp,
}

impl Image {
    /// An image from its parts.
    pub fn new(name: String, digest: String, bytes: u64, fetched: Timestamp) -> Self {
        Self { name, digest, bytes, fetched }
    }
}

/// What a file to import is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImageFormat {
    /// A root file system in a tar archive: plain, gzip or zstd.
    Tar,
    /// An OCI image layout in a plain tar archive.
    Oci,
    /// A whole disk, byte for byte.
    Raw,
    /// A whole disk in QEMU's format.
    Qcow2,
}

/// News of a pull. The last is `Done` or `Failed`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PullEvent {
    /// How far the download has come.
    Progress {
        /// The bytes that have come.
        done: u64,
        /// How many will.
        total: u64,
    },
    /// It is in the cache.
    Done(Image),
    /// The cache is as it was.
    Failed(Problem),
}

/// Keeps images.
#[async_trait]
pub trait Images: Send + Sync {
    /// An organisation's images.
    async fn list(&self, organization: &str) -> Result<Vec<Image>, Problem>;

    /// Asks an image's registry for it.
    fn pull(&self, image: WantedImage) -> BoxStream<'static, PullEvent>;

    /// Makes a name mean what a file holds.
    async fn import(
        &self,
        organization: &str,
        name: &str,
        format: ImageFormat,
        contents: ByteStream,
    ) -> Result<Image, Problem>;

    /// Forgets a name. Deployments that have the image keep it.
    async fn remove(&self, organization: &str, name: &str) -> Result<(), Problem>;

    /// Deletes the images that no name and no deployment holds, and returns how many.
    async fn collect_garbage(&self) -> Result<usize, Problem>;

    /// What another node needs to have the build or import with this digest, if it is here.
    async fn original(&self, _digest: &str) -> Result<Option<ByteStream>, Problem> {
        Ok(None)
    }
}

/// [`Images`] for tests. It keeps only names and sizes, and finds every image that is pulled empty.
#[derive(Debug, Default)]
pub struct MemoryImages(Mutex<BTreeMap<(String, String), Image>>);

impl MemoryImages {
    fn all(&self) -> MutexGuard<'_, BTreeMap<(String, String), Image>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, organization: &str, name: &str, bytes: u64) -> Image {
        let image = Image::new(
            name.to_owned(),
            format!("sha256:{bytes:064x}"),
            bytes,
            Timestamp::UNIX_EPOCH,
        );
        self.all().insert((organization.to_owned(), name.to_owned()), image.clone());
        image
    }
}

#[async_trait]
impl Images for MemoryImages {
    async fn list(&self, organization: &str) -> Result<Vec<Image>, Problem> {
        Ok(self.all().iter().filter(|it| it.0.0 == organization).map(|it| it.1.clone()).collect())
    }

    fn pull(&self, image: WantedImage) -> BoxStream<'static, PullEvent> {
        stream::iter([PullEvent::Done(self.add(&image.organization, &image.cache_name(), 0))])
            .boxed()
    }

    async fn import(
        &self,
        organization: &str,
        name: &str,
        _: ImageFormat,
        contents: ByteStream,
    ) -> Result<Image, Problem> {
        let bytes = contents.try_fold(0, async |sum, part| Ok(sum + part.len() as u64)).await;
        Ok(self.add(
            organization,
            name,
            bytes.map_err(|it| Problem::new("image_failed", it.to_string()))?,
        ))
    }

    async fn remove(&self, organization: &str, name: &str) -> Result<(), Problem> {
        let removed = self.all().remove(&(organization.to_owned(), name.to_owned()));
        removed.map(drop).ok_or_else(|| Problem::new("image_failed", "there is no such image"))
    }

    async fn collect_garbage(&self) -> Result<usize, Problem> {
        Ok(0)
    }
}
