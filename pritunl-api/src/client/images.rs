//! Requests about images. An `image` is a declared `NAME[:TAG]`, or `HOST/REPOSITORY[:TAG]`.

use futures_util::TryStreamExt;
use hyper::Method;

use super::{Client, ClientError};
use crate::bodies::{Build, ImageList, Swept};
use crate::{ByteStream, Image, ImageFormat, Outcome, PullEvent};

impl Client {
    /// The images that the organisation has pulled or imported.
    pub async fn images(&self) -> Result<Vec<Image>, ClientError> {
        self.scoped(Method::GET, &["images"]).receive().await.map(|it: ImageList| it.images)
    }

    /// Pulls an image, whatever its policy. `progress` hears how many bytes of how many have come.
    pub async fn pull_image(
        &self,
        image: &str,
        progress: impl FnMut(u64, u64),
    ) -> Result<Image, ClientError> {
        self.pull(image, false, progress).await
    }

    /// The same, but of an image that is both in a registry and a disk, it pulls the disk.
    pub async fn pull_disk_image(
        &self,
        image: &str,
        progress: impl FnMut(u64, u64),
    ) -> Result<Image, ClientError> {
        self.pull(image, true, progress).await
    }

    async fn pull(
        &self,
        image: &str,
        disk: bool,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Image, ClientError> {
        let call = self.for_real(Method::POST, &["images", image, "pull"])?;
        let mut events = call.query("disk", disk.then_some(true)).lines().await?;
        while let Some(event) = events.try_next().await? {
            match event {
                PullEvent::Progress { done, total } => progress(done, total),
                PullEvent::Done(image) => return Ok(image),
                PullEvent::Failed(problem) => return Err(ClientError::Refused(problem)),
            }
        }
        Err(ClientError::Transport(std::io::ErrorKind::UnexpectedEof.into()))
    }

    /// Makes `+/image/NAME` mean what a file holds, for new deployments.
    pub async fn import_image(
        &self,
        name: &str,
        format: ImageFormat,
        contents: ByteStream,
    ) -> Result<Image, ClientError> {
        let format = serde_json::json!(format);
        let call = self.for_real(Method::PUT, &["images", name])?;
        call.query("format", format.as_str()).stream(contents).receive().await
    }

    /// Starts a build of an image unit, at a commit's index or id, or else at its newest.
    pub async fn build(
        &self,
        unit: &str,
        commit: Option<&str>,
        tags: &[String],
    ) -> Result<Outcome, ClientError> {
        let body = Build { commit: commit.map(str::to_owned), tags: Some(tags.to_vec()) };
        self.act(unit, "build").json(&body)?.receive().await
    }

    /// What [`Images::original`](crate::Images::original) gives. Only a node may ask.
    pub async fn original_image(&self, digest: &str) -> Result<Option<ByteStream>, ClientError> {
        match self.call(Method::GET, &["daemon", "images", digest]).bytes().await {
            Err(ClientError::Refused(problem)) if problem.code == "not_found" => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Forgets an image. Deployments that have it keep it.
    pub async fn remove_image(&self, image: &str) -> Result<(), ClientError> {
        self.for_real(Method::DELETE, &["images", image])?.send().await.map(drop)
    }

    /// Deletes the images that no name and no deployment holds, and returns how many.
    pub async fn collect_images(&self) -> Result<usize, ClientError> {
        self.refuse_dry_run()?;
        self.call(Method::POST, &["daemon", "gc"]).receive().await.map(|it: Swept| it.removed)
    }
}
