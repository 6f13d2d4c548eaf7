//! What a pod tells its user: its outputs and, for an appliance, its services and usage text.

use std::fmt;

use pritunl_spec::Values;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Hushed, Installation};
use crate::records::{Record, Table};
use crate::{Condition, Control, ControlError, Id, Pod, RolloutState, World};

/// What a pod's guests have set with `pci output`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outputs {
    pub(crate) pod: Id,
    values: Hushed,
}

/// How far a pod is from what was asked of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Readiness {
    /// A rollout is under way, or a deployment is not healthy yet.
    Configuring,
    /// Every deployment is healthy.
    Ready,
    /// It goes with its last deployment.
    Deleting,
    /// A deployment is unhealthy, a unit is rejected, or the last rollout failed.
    Error,
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A pod, as its user is told of it. Its outputs and usage text may hold secrets.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Summary {
    /// The pod's name.
    pub name: String,
    /// How it is doing.
    pub status: Readiness,
    /// What is wrong, if anything.
    pub error_message: Option<String>,
    /// The name of its template, if it is an appliance.
    pub template: Option<String>,
    /// The revision that it has.
    pub revision: Option<String>,
    /// Its parameters, without those that are secret.
    pub parameters: Values,
    /// What its guests have set.
    pub outputs: Values,
    /// Those that are enabled and not internal.
    pub services: Vec<ServiceLink>,
    /// Markdown.
    pub usage: String,
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summary").field("name", &self.name).finish_non_exhaustive()
    }
}

/// One of an appliance's services.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ServiceLink {
    /// Its name.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// Its picture.
    pub icon_url: Option<String>,
    /// The output `NAME_url`, once a guest has set it to an HTTP or HTTPS URL.
    pub url: Option<String>,
    /// That URL's host.
    pub fqdn: Option<String>,
}

impl Installation {
    /// Its template's name, and the items of the variable `cluster_tags`.
    pub(super) fn tags(&self) -> Vec<String> {
        let variable = |name| self.variables.0.get(name);
        let listed = variable("cluster_tags").and_then(Value::as_array).into_iter().flatten();
        let all = variable("cluster_type").into_iter().chain(listed);
        all.filter_map(|it| Some(it.as_str()?.to_owned())).collect()
    }
}

impl World {
    fn outputs(&self, pod: Id) -> Hushed {
        match self.record((Table::Outputs, pod)) {
            Some(Record::Outputs(outputs)) => outputs.values.clone(),
            _ => Hushed::default(),
        }
    }

    pub(super) fn readiness(&self, pod: &Pod) -> (Readiness, Option<String>) {
        if pod.removed {
            return (Readiness::Deleting, None);
        }
        let units = self.units_of(pod.id);
        let rollouts = || units.iter().filter_map(|it| it.rollout.as_ref());
        let members =
            || units.iter().flat_map(|it| self.deployments_of(it.id)).filter(|it| it.is_counted());
        let sick = members()
            .find(|it| matches!(self.condition(it), Condition::Failing | Condition::Failed));
        let detail = sick.and_then(|it| Some((it, self.report(it.id)?.detail.as_ref()?)));
        let error = (detail.map(|(it, detail)| format!("{}: {detail}", self.label(it))))
            .or_else(|| rollouts().find(|it| it.state != RolloutState::Done)?.failure.clone())
            .or_else(|| {
                units.iter().find_map(|it| self.timetable(it.id)?.failure_reasons.first().cloned())
            });
        match error {
            _ if rollouts().any(|it| it.state.is_active()) => (Readiness::Configuring, None),
            Some(_) => (Readiness::Error, error),
            None if members().all(|it| self.is_serving(it)) => (Readiness::Ready, None),
            None => (Readiness::Configuring, None),
        }
    }

    /// What a pod tells its user.
    pub fn summary(&self, organization: &str, pod: &str) -> Result<Summary, ControlError> {
        let pod = self.select_pod(organization, pod)?;
        let ((status, error_message), outputs) = (self.readiness(pod), self.outputs(pod.id).0);
        let (template, revision, parameters, services, usage) = Default::default();
        let name = pod.name.clone();
        let mut summary = Summary {
            name,
            status,
            error_message,
            outputs,
            template,
            revision,
            parameters,
            services,
            usage,
        };
        let found = self
            .installation(pod.id)
            .and_then(|it| Some((it, self.template(it.edition.template)?)));
        let Some((installation, template)) = found else { return Ok(summary) };
        let appliance = template.appliance()?;
        (summary.template, summary.revision) =
            (Some(template.name.clone()), Some(template.revision.clone()));
        for parameter in appliance.parameters.iter().filter(|it| !it.accepts.is_secret()) {
            let entry = installation.parameters.0.get_key_value(&parameter.name);
            summary.parameters.extend(entry.map(|(name, value)| (name.clone(), value.clone())));
        }
        let failed = |error| {
            ControlError::refused(
                "template_invalid",
                format!("cannot render `{}`: {error}", template.name),
            )
        };
        for service in appliance.services.iter().filter(|it| !it.internal) {
            if service.is_enabled(&installation.variables.0).map_err(failed)? {
                summary.services.push(link(service, &summary.outputs));
            }
        }
        let cluster = json!({
            "id": pod.id, "name": pod.name, "status": status, "error_message": summary.error_message,
            "cluster_type": template.name, "cluster_type_version": template.revision,
            "parameter_values": summary.parameters, "outputs": summary.outputs,
            "services": summary.services, "tags": installation.tags(),
            "created": installation.created, "updated": installation.updated,
            "patched": installation.patched,
        });
        summary.usage = appliance.usage(&cluster).map_err(failed)?;
        Ok(summary)
    }
}

/// A guest chose the URL and a page will link to it, so no other scheme passes.
fn link(service: &pritunl_spec::Service, outputs: &Values) -> ServiceLink {
    let output = outputs.get(&format!("{}_url", service.name.replace(['-', '.'], "_")));
    let url =
        output.and_then(Value::as_str).filter(|it| it.bytes().all(|it| it.is_ascii_graphic()));
    let rest = url.and_then(|it| it.strip_prefix("https://").or(it.strip_prefix("http://")));
    ServiceLink {
        name: service.name.clone(),
        label: service.label.clone(),
        icon_url: service.icon_url.clone(),
        url: rest.and(url).map(str::to_owned),
        fqdn: rest.and_then(|it| it.split(['/', '?', '#']).next()).map(str::to_owned),
    }
}

impl Control {
    /// Changes the outputs of a deployment's pod, as its guest asks. A null removes one.
    pub async fn set_outputs(&self, deployment: Id, changes: &Values) -> Result<(), ControlError> {
        let outcome = self.transact(|draft| {
            let speaker = draft.world.deployment(deployment).filter(|it| it.should_run());
            if let Some(pod) = speaker.and_then(|it| draft.world.pod_of(it.unit)).map(|it| it.id) {
                draft.put(Outputs { pod, values: draft.world.outputs(pod).changed(changes)? });
            }
            Ok(())
        });
        outcome.await.map(drop)
    }
}
