//! The routes of images.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::response::NoContent;
use futures_util::{StreamExt, TryStreamExt};
use pritunl_control::ControlError;

use super::paging::Pager;
use super::reply::{Lines, Raw, Refusal};
use super::requests::{Named, NoOptions};
use super::{Context, Shared};

use crate::bodies::{ImageList, Swept};
use crate::{Image, ImageFormat, Images, Problem, PullEvent};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ImportOptions {
    format: ImageFormat,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PullOptions {
    #[serde(default)]
    disk: bool,
}

impl Shared {
    fn images(&self) -> Result<&dyn Images, Problem> {
        let none = || Problem::new("image_failed", "this daemon keeps no images");
        Ok(self.images.get().ok_or_else(none)?.as_ref())
    }
}

pub(super) async fn list(
    shared: Context,
    Path(organization): Path<String>,
    paging: Pager,
) -> Result<Json<ImageList>, Refusal> {
    let mut all = shared.images()?.list(&organization).await?;
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Json(paging.slice(all, |it| it.name.clone()).into()))
}

pub(super) async fn pull(
    shared: Context,
    Query(PullOptions { disk }): Query<PullOptions>,
    Path(named): Named,
) -> Result<Lines<PullEvent>, Refusal> {
    let image = shared.control.world().select_image(&named.0, &named.1, disk)?;
    Ok(Lines(shared.images()?.pull(image).map(|event| vec![event]).boxed()))
}

pub(super) async fn import(
    shared: Context,
    Query(ImportOptions { format }): Query<ImportOptions>,
    Path(named): Named,
    body: Body,
) -> Result<Json<Image>, Refusal> {
    let contents = body.into_data_stream().map_err(std::io::Error::other).boxed();
    Ok(Json(shared.images()?.import(&named.0, &named.1, format, contents).await?))
}

/// It takes the cache's own names too, as an image's declaration may be gone.
pub(super) async fn remove(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): Named,
) -> Result<NoContent, Refusal> {
    let is_listed = shared.images()?.list(&named.0).await?.iter().any(|it| it.name == named.1);
    let image =
        shared.control.world().select_image(&named.0, &named.1, false).ok().filter(|_| !is_listed);
    let name = image.map_or(named.1, |it| it.cache_name());
    Ok(shared.images()?.remove(&named.0, &name).await.and(Ok(NoContent))?)
}

pub(super) async fn collect_garbage(
    shared: Context,
    _: Query<NoOptions>,
) -> Result<Json<Swept>, Refusal> {
    Ok(Json(Swept { removed: shared.images()?.collect_garbage().await? }))
}

pub(super) async fn original(shared: Context, Path(digest): Path<String>) -> Result<Raw, Refusal> {
    let missing = || ControlError::NotFound("this node cannot send that image".to_owned());
    Ok(Raw(shared.images()?.original(&digest).await?.ok_or_else(missing)?))
}
