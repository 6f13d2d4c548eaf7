//! The routes of persistent disks.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::response::NoContent;
use futures_util::{StreamExt, TryStreamExt};
use pritunl_control::Id;

use super::paging::{Pager, numbered};
use super::reply::{Raw, Refusal};
use super::requests::{Changer, Named, NoOptions, Reply};
use super::{Context, Shared};
use crate::bodies::{DiskList, Protection, SnapshotList};
use crate::{DiskStatus, Disks, Problem, Snapshot};

type OfSnapshot = Path<(String, String, String)>;

impl Shared {
    fn disk(&self, organization: &str, target: &str) -> Result<(&dyn Disks, Id), Refusal> {
        let id = self.control.world().select_disk(organization, target)?.id;
        let none = || Problem::new("disk_failed", "this daemon keeps no disks");
        Ok((self.disks.get().ok_or_else(none)?.as_ref(), id))
    }
}

pub(super) async fn list(
    shared: Context,
    Path(organization): Path<String>,
    paging: Pager,
) -> Json<DiskList> {
    let world = shared.control.world();
    let page = paging.slice(world.disks_of(&organization), |it| {
        format!("{} {} {}", it.pod, it.name, numbered(it.number))
    });
    let disks = page.items.into_iter().map(|disk| DiskStatus {
        id: disk.id.to_string(),
        name: disk.label(),
        pod: disk.pod.clone(),
        declared: disk.declared,
        size: disk.settings.size,
        filesystem: disk.filesystem(),
        class: disk.class().to_owned(),
        encrypted: disk.settings.encryption_key.is_some(),
        discovery_tag: disk.settings.discovery_tag.clone(),
        protected: disk.protected,
        destroying: disk.destroying,
        node: disk.node.and_then(|id| world.node(id)).map(|node| node.offer.name.clone()),
        form: disk.form,
        holder: world.holder(disk.id).map(|holder| world.label(holder)),
    });
    Json(DiskList { disks: disks.collect(), next: page.next })
}

pub(super) async fn protect(
    it: Changer,
    Path(named): Named,
    Json(body): Json<Protection>,
) -> Reply {
    it.change(it.control.protect_disk(&named.0, &named.1, body.protected)).await
}

pub(super) async fn destroy(it: Changer, Path(named): Named) -> Reply {
    it.change(it.control.destroy_disk(&named.0, &named.1)).await
}

pub(super) async fn snapshots(
    shared: Context,
    Path(named): Named,
    paging: Pager,
) -> Result<Json<SnapshotList>, Refusal> {
    let (disks, id) = shared.disk(&named.0, &named.1)?;
    let key = |it: &Snapshot| format!("{:.9} {}", it.created, it.name);
    let mut all = disks.snapshots(id).await?;
    all.sort_by_cached_key(key);
    Ok(Json(paging.slice(all, key).into()))
}

pub(super) async fn take_snapshot(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): OfSnapshot,
) -> Result<NoContent, Refusal> {
    let (disks, id) = shared.disk(&named.0, &named.1)?;
    Ok(disks.take_snapshot(id, named.2).await.and(Ok(NoContent))?)
}

pub(super) async fn restore_snapshot(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): OfSnapshot,
) -> Result<NoContent, Refusal> {
    let (disks, id) = shared.disk(&named.0, &named.1)?;
    Ok(disks.restore_snapshot(id, named.2).await.and(Ok(NoContent))?)
}

pub(super) async fn delete_snapshot(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): OfSnapshot,
) -> Result<NoContent, Refusal> {
    let (disks, id) = shared.disk(&named.0, &named.1)?;
    Ok(disks.delete_snapshot(id, named.2).await.and(Ok(NoContent))?)
}

pub(super) async fn export(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): Named,
) -> Result<Raw, Refusal> {
    let (disks, id) = shared.disk(&named.0, &named.1)?;
    Ok(Raw(disks.export(id).await?))
}

pub(super) async fn import(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): Named,
    body: Body,
) -> Result<NoContent, Refusal> {
    let (disks, id) = shared.disk(&named.0, &named.1)?;
    let contents = body.into_data_stream().map_err(std::io::Error::other).boxed();
    Ok(disks.import(id, contents).await.and(Ok(NoContent))?)
}
