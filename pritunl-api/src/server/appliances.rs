//! The routes of templates, appliances and outputs.

use axum::Json;
use axum::extract::{Path, Query};
use pritunl_control::{ControlError, Summary, Template};
use pritunl_spec::Values;

use super::Context;
use super::paging::Pager;
use super::reply::Refusal;
use super::requests::{Changer, Named, Reply, source};
use crate::bodies::{Install, Patch, Registration, TemplateList};
use crate::{Form, Page, TemplateStatus};

pub(super) async fn templates(
    shared: Context,
    Path(organization): Path<String>,
    paging: Pager,
) -> Result<Json<TemplateList>, Refusal> {
    let world = shared.control.world();
    let describe = |it: &Template| {
        let appliance = it.appliance()?;
        let shown = appliance.parameters.into_iter().filter(|it| !it.hidden);
        let pods = world.installed_from(it).map(|(pod, it)| (pod.to_owned(), it.revision.clone()));
        Ok::<_, ControlError>(TemplateStatus {
            name: it.name.clone(),
            label: appliance.label,
            description: appliance.description,
            logo: appliance.logo,
            revision: it.revision.clone(),
            origin: it.origin.clone(),
            registered: it.registered,
            parameters: shown.map(|it| it.name).collect(),
            variables: it.variables().map(str::to_owned).collect(),
            pods: pods.collect(),
        })
    };
    let Page { items, next } = paging.slice(world.templates(&organization), |it| it.name.clone());
    Ok(Json(TemplateList {
        templates: items.into_iter().map(describe).collect::<Result<_, _>>()?,
        next,
    }))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct Edition {
    /// The form of the revision that this pod has, and not of the current one.
    pod: Option<String>,
}

pub(super) async fn form(
    shared: Context,
    Path(named): Named,
    Query(edition): Query<Edition>,
) -> Result<Json<Form>, Refusal> {
    Ok(Json(shared.control.world().form(&named.0, &named.1, edition.pod.as_deref())?))
}

pub(super) async fn register(
    it: Changer,
    Path(named): Named,
    Json(body): Json<Registration>,
) -> Reply {
    let source = source(named.1, body.upload);
    it.change(it.control.register_template(&named.0, &source, &body.variables)).await
}

pub(super) async fn remove_template(it: Changer, Path(named): Named) -> Reply {
    it.change(it.control.remove_template(&named.0, &named.1)).await
}

pub(super) async fn install(it: Changer, Path(named): Named, Json(body): Json<Install>) -> Reply {
    it.change(it.control.install(&named.0, &named.1, body.template.as_deref(), &body.settings))
        .await
}

pub(super) async fn patch(it: Changer, Path(named): Named, Json(body): Json<Patch>) -> Reply {
    it.change(it.control.patch(&named.0, &named.1, &body.settings, &body.rollout)).await
}

pub(super) async fn outputs(shared: Context, Path(named): Named) -> Result<Json<Summary>, Refusal> {
    Ok(Json(shared.control.world().summary(&named.0, &named.1)?))
}

pub(super) async fn site(shared: Context) -> Json<Values> {
    Json(shared.control.world().site_variables())
}

pub(super) async fn set_site(it: Changer, Json(changes): Json<Values>) -> Reply {
    it.change(it.control.set_site_variables(&changes)).await
}
