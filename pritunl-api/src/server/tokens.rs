//! The routes of tokens.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::NoContent;

use super::Context;
use super::paging::Pager;
use super::reply::Refusal;
use super::requests::NoOptions;
use crate::TokenStatus;
use crate::bodies::{Grant, NewToken, TokenList};

pub(super) async fn list(shared: Context, paging: Pager) -> Json<TokenList> {
    let tokens =
        Vec::from_iter(shared.control.world().tokens().into_iter().map(|it| TokenStatus {
            name: it.name.clone(),
            organization: it.organization.clone(),
            read_only: it.read_only,
            created: it.created,
        }));
    Json(paging.slice(tokens, |it| it.name.clone()).into())
}

pub(super) async fn create(
    shared: Context,
    _: Query<NoOptions>,
    Path(name): Path<String>,
    Json(grant): Json<Grant>,
) -> Result<Json<NewToken>, Refusal> {
    let secret =
        shared.control.create_token(&name, grant.organization.as_deref(), grant.read_only).await?;
    Ok(Json(NewToken { token: secret.expose().to_owned() }))
}

pub(super) async fn revoke(
    shared: Context,
    _: Query<NoOptions>,
    Path(name): Path<String>,
) -> Result<NoContent, Refusal> {
    shared.control.revoke_token(&name).await?;
    Ok(NoContent)
}
