//! The routes that answer an author's questions.

use axum::Json;
use axum::extract::{Path, Query};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Context;
use super::reply::{Refusal, blocking};
use super::requests::{Named, NoOptions};
use crate::bodies::BlockList;
use crate::{Consumption, Explanation, Graph, Reach};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Question {
    /// `+/KIND/NAME`, or a query of `pci get`.
    reference: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Destination {
    /// `[POD:]UNIT[/N]`.
    to: String,
    /// Such as `80`, `53/udp`, `80/tcp6` or `icmp`.
    port: String,
}

pub(super) async fn explain(
    shared: Context,
    Path(named): Named,
    Query(it): Query<Question>,
) -> Result<Json<Explanation>, Refusal> {
    let world = shared.control.world();
    Ok(Json(blocking(move || world.explain(&named.0, &named.1, &it.reference)).await??))
}

pub(super) async fn reach(
    shared: Context,
    Path(named): Named,
    Query(it): Query<Destination>,
) -> Result<Json<Reach>, Refusal> {
    let (world, traffic) = (shared.control.world(), it.port.parse()?);
    Ok(Json(blocking(move || world.reach(&named.0, &named.1, &it.to, traffic)).await??))
}

pub(super) async fn graph(shared: Context, Path(named): Named) -> Result<Json<Graph>, Refusal> {
    let world = shared.control.world();
    Ok(Json(blocking(move || world.graph(&named.0, &named.1)).await??))
}

pub(super) async fn blocks(
    shared: Context,
    Path(named): Named,
) -> Result<Json<BlockList>, Refusal> {
    Ok(Json(BlockList {
        blocks: shared.guests.blocks(shared.deployment(&named.0, &named.1)?).await?,
    }))
}

pub(super) async fn test(
    shared: Context,
    _: Query<NoOptions>,
    Path(named): Named,
) -> Result<Json<BlockList>, Refusal> {
    Ok(Json(BlockList {
        blocks: shared.guests.test(shared.deployment(&named.0, &named.1)?).await?,
    }))
}

pub(super) async fn consumption(
    shared: Context,
    Path(named): Named,
) -> Result<Json<Consumption>, Refusal> {
    Ok(Json(shared.guests.consumption(shared.deployment(&named.0, &named.1)?).await?))
}
