//! The listings whose cost is that of their page, and the stream that says when they have changed.

use std::collections::BTreeSet;

use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use pritunl_control::{Pod, World};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::Pass;
use super::openapi::Operation;
use super::paging::Pager;
use super::reply::Refusal;
use super::requests::Named;
use super::signature::Output;
use super::{Context, history, status};
use crate::bodies::{DeploymentList, PodList, UnitList};
use crate::{PodStatus, Update};

#[derive(Serialize, JsonSchema)]
pub(super) struct OrganizationList {
    organizations: BTreeSet<String>,
}

pub(super) async fn organizations(
    shared: Context,
    Extension(pass): Extension<Pass>,
) -> Json<OrganizationList> {
    let all = || shared.control.world().organizations().map(str::to_owned).collect();
    Json(OrganizationList {
        organizations: pass.caller.organization.map_or_else(all, |own| [own].into()),
    })
}

fn describe(world: &World, pod: &Pod) -> PodStatus {
    PodStatus {
        name: pod.name.clone(),
        revision: pod.revision,
        template: world.template_of(pod.id).map(str::to_owned),
        deleting: pod.removed,
        tally: world.tally(pod.id),
    }
}

pub(super) async fn pods(
    shared: Context,
    Path(organization): Path<String>,
    paging: Pager,
) -> Json<PodList> {
    let world = shared.control.world();
    let page = paging.cut(world.pods_after(&organization, paging.key()), |it| it.name.clone());
    Json(page.filter_map(|it| Some(describe(&world, it))).into())
}

/// With its revision as its entity tag.
pub(super) struct Tagged(PodStatus);

impl IntoResponse for Tagged {
    fn into_response(self) -> Response {
        ([(header::ETAG, format!("\"{}\"", self.0.revision))], Json(self.0)).into_response()
    }
}

impl Output for Tagged {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply_with::<PodStatus>("application/json", "Done; the `ETag` is its revision");
    }
}

pub(super) async fn pod(shared: Context, Path(named): Named) -> Result<Tagged, Refusal> {
    let world = shared.control.world();
    Ok(Tagged(describe(&world, world.select_pod(&named.0, &named.1)?)))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Within {
    /// Only this pod's.
    pod: Option<String>,
}

pub(super) async fn units(
    shared: Context,
    Path(organization): Path<String>,
    Query(within): Query<Within>,
    paging: Pager,
) -> Result<Json<UnitList>, Refusal> {
    let (world, now) = (shared.control.world(), shared.control.now());
    let (last_pod, last_unit) = paging.key().split_once(':').unwrap_or_default();
    let only = within.pod.map(|it| world.select_pod(&organization, &it)).transpose()?;
    let first = only.or_else(|| world.select_pod(&organization, last_pod).ok());
    let later = world.pods_after(&organization, last_pod).take_while(|_| only.is_none());
    let units = first.into_iter().chain(later).flat_map(|pod| {
        let after = if pod.name == last_pod { last_unit } else { "" };
        world.units_after(pod.id, after).map(move |unit| (pod, unit))
    });
    let page = paging.cut(units, |(pod, unit)| format!("{}:{}", pod.name, unit.name));
    Ok(Json(page.filter_map(|it| status::describe_unit(&world, it.1, now, [])).into()))
}

pub(super) async fn deployments(
    shared: Context,
    Path(named): Named,
    paging: Pager,
) -> Result<Json<DeploymentList>, Refusal> {
    let world = shared.control.world();
    let (unit, first) = (
        world.select_unit(&named.0, &named.1)?,
        paging.number()?.map_or(0, |it| it.saturating_add(1)),
    );
    let page = paging.cut(world.deployments_from(unit.id, first), |it| it.1.sequence.to_string());
    Ok(Json(page.filter_map(|(number, it)| status::describe(&world, unit, it, number)).into()))
}

pub(super) struct Updates(Response);

impl IntoResponse for Updates {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for Updates {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply_with::<Update>("text/event-stream", "One of these as each event's data");
    }
}

/// Nothing is queued for a slow reader: it holds one world, and is next told all that differs.
pub(super) async fn watch(shared: Context, Path(organization): Path<String>) -> Updates {
    let (control, seen) = (shared.control.clone(), shared.control.world());
    let first = Update { revision: seen.revision(), pods: Vec::new(), events: Vec::new() };
    let later =
        stream::unfold((control, organization, seen), |(control, organization, mut seen)| async {
            loop {
                let world = control.world_after(seen.revision()).await;
                let changes = world.changes_since(&seen, &organization);
                seen = world;
                if changes.elsewhere || !changes.pods.is_empty() {
                    let events =
                        changes.events.iter().map(|(pod, it)| history::describe(pod, it)).collect();
                    let update = Update {
                        revision: seen.revision(),
                        pods: Vec::from_iter(changes.pods),
                        events,
                    };
                    return Some((update, (control, organization, seen)));
                }
            }
        });
    let event = |it: Update| sse::Event::default().id(it.revision.to_string()).json_data(it);
    Updates(
        Sse::new(stream::iter([first]).chain(later).map(event))
            .keep_alive(KeepAlive::new())
            .into_response(),
    )
}
