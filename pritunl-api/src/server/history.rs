//! The routes that look back.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use pritunl_control::Backup;

use super::Shared;
use super::reply::Refusal;
use super::requests::Named;
use crate::wire::EventList;
use crate::{Commit, CommitContents, Commits, Event};

type Context = State<Arc<Shared>>;

pub(super) async fn commits(shared: Context, Path(named): Named) -> Result<Json<Commits>, Refusal> {
    let world = shared.control.world();
    let unit = world.select_unit(&named.0, &named.1)?;
    let mut running = BTreeMap::new();
    for deployment in world.deployments_of(unit.id) {
        *running.entry(deployment.commit).or_default() += 1;
    }
    let commits = world.commits_of(unit.id).into_iter().map(|commit| Commit {
        id: commit.hash.to_string(),
        index: commit.index,
        created: commit.created,
        default: commit.id == unit.commit,
        deployments: running.get(&commit.id).copied().unwrap_or(0),
    });
    Ok(Json(Commits { commits: commits.collect() }))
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

pub(super) async fn events(
    shared: Context,
    Path(named): Named,
) -> Result<Json<EventList>, Refusal> {
    let world = shared.control.world();
    let selection = world.select(&named.0, &named.1)?;
    let only = selection.deployments.first().filter(|_| named.1.contains('/')).map(|it| it.id);
    let events = world.events_of(selection.unit.id);
    let events =
        events.filter(|it| only.is_none() || it.deployment.is_none() || it.deployment == only);
    let events = events.map(|it| Event {
        time: it.time,
        subject: it.subject.clone(),
        deployment: it.deployment.map(|id| id.to_string()),
        text: it.text.clone(),
    });
    Ok(Json(EventList { events: events.collect() }))
}

pub(super) async fn backup(shared: Context) -> Result<Json<Backup>, Refusal> {
    Ok(Json(shared.control.backup().await?))
}
