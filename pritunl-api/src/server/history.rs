//! The routes that look back.

use axum::Json;
use axum::extract::{Path, Query};
use pritunl_control::{self as control, Backup, ControlError};

use super::Context;
use super::paging::{Pager, numbered};
use super::reply::{Refusal, blocking};
use super::requests::{Named, NoOptions};
use crate::bodies::EventList;
use crate::{Commit, CommitContents, Commits, Event, PodUpload, UnitSource};

pub(super) async fn commits(
    shared: Context,
    Path(named): Named,
    paging: Pager,
) -> Result<Json<Commits>, Refusal> {
    let world = shared.control.world();
    let unit = world.select_unit(&named.0, &named.1)?;
    let page = paging.slice(world.commits_of(unit.id), |it| numbered(it.index));
    let commits = page.items.into_iter().map(|commit| Commit {
        id: commit.hash.to_string(),
        index: commit.index,
        created: commit.created,
        default: commit.id == unit.commit,
        deployments: world.tally(commit.id).total as usize,
    });
    Ok(Json(Commits { commits: commits.collect(), next: page.next }))
}

pub(super) async fn commit(
    shared: Context,
    Path((organization, unit, name)): Path<(String, String, String)>,
) -> Result<Json<CommitContents>, Refusal> {
    let world = shared.control.world();
    let commit = world.select_commit(world.select_unit(&organization, &unit)?, Some(&name))?;
    let (text, files) = (commit.text.clone(), commit.spec.files.clone());
    Ok(Json(CommitContents { id: commit.hash.to_string(), index: commit.index, text, files }))
}

pub(super) async fn source(
    shared: Context,
    Path(named): Named,
) -> Result<Json<UnitSource>, Refusal> {
    let world = shared.control.world();
    let read = move || {
        let unit = world.select_unit(&named.0, &named.1)?;
        let missing = || ControlError::NotFound(format!("`{}` has no commit", unit.name));
        let (source, pod) = world.source_of(unit).zip(world.pod(unit.pod)).ok_or_else(missing)?;
        let upload = PodUpload {
            partial: true,
            attachments: source.attachments,
            ..PodUpload::new(source.files)
        };
        Ok(Json(UnitSource { pod: source.name, revision: pod.revision, upload }))
    };
    blocking(read).await?
}

pub(super) fn describe(pod: &str, event: &control::Event) -> Event {
    Event {
        time: event.time,
        pod: pod.to_owned(),
        subject: event.subject.clone(),
        deployment: event.deployment.map(|id| id.to_string()),
        text: event.text.clone(),
    }
}

pub(super) async fn events(
    shared: Context,
    Path(named): Named,
    paging: Pager,
) -> Result<Json<EventList>, Refusal> {
    let world = shared.control.world();
    let (unit, only) = match named.1.contains('/') {
        true => world
            .select(&named.0, &named.1)
            .map(|it| (it.unit, it.deployments.first().map(|it| it.id)))?,
        false => (world.select_unit(&named.0, &named.1)?, None),
    };
    let events = world.events_of(unit.id);
    let events =
        events.filter(|it| only.is_none() || it.deployment.is_none() || it.deployment == only);
    let page = paging.slice(events, |it| numbered(it.sequence));
    Ok(Json(page.filter_map(|it| Some(describe(&world.pod(unit.pod)?.name, it))).into()))
}

pub(super) async fn backup(shared: Context, _: Query<NoOptions>) -> Result<Json<Backup>, Refusal> {
    Ok(Json(shared.control.backup().await?))
}
