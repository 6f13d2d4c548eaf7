//! What makes a pod an appliance: its template, its variables and its images.

use jiff::Timestamp;
use pritunl_spec::{Appliance, Kind, Values};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Hushed, Template};
use crate::draft::Draft;
use crate::records::{Record, Table};
use crate::{Commit, Deployment, Id, Pod, RolloutState, Unit, WantedImage, World};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Installation {
    pub(crate) pod: Id,
    pub(crate) ssh_key: Option<String>,
    pub(super) edition: Edition,
    /// What an update goes back to, if the last patch has failed.
    pub(super) former: Option<Edition>,
    pub(super) patches: u32,
    pub(super) parameters: Hushed,
    pub(super) overrides: Hushed,
    /// All that its guests get, but for what depends on the moment.
    pub(crate) variables: Hushed,
    pub(super) created: Timestamp,
    pub(super) updated: Timestamp,
    pub(super) patched: Option<Timestamp>,
}

/// What only a patch changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Edition {
    pub(super) number: u32,
    pub(super) template: Id,
    pub(super) site: Hushed,
    /// Each image that has been booted, and its digest.
    pub(super) images: Vec<(String, String)>,
}

impl Installation {
    pub(super) fn editions(&self) -> impl Iterator<Item = &Edition> {
        self.former.iter().chain([&self.edition])
    }

    /// Later sources win.
    pub(super) fn merge_variables(
        &mut self,
        world: &World,
        pod: &Pod,
        (template, appliance): (&Template, &Appliance),
    ) {
        let named = |(name, value): (&str, _)| (name.to_owned(), value);
        let block = json!(world.indexes.of_kind(None, Kind::Block).next().map(|it| it.0));
        let networks = [
            ("cluster_network", json!("vpc")),
            ("cluster_floating_network", block.clone()),
            ("cluster_external_network", block),
        ];
        let mut all = Values::from(networks.map(named));
        for source in [&self.edition.site, &template.variables, &self.parameters, &self.overrides] {
            all.extend(source.0.clone());
        }
        let enabled = appliance.services.iter().filter(|it| it.is_enabled(&all) == Ok(true));
        let identity = [
            ("cluster_id", json!(pod.id)),
            ("cluster_name", json!(pod.name)),
            ("cluster_type", json!(template.name)),
            ("cluster_user_ssh_public_key", json!(self.ssh_key)),
            ("cluster_services", enabled.map(|it| it.name.as_str()).collect()),
        ];
        all.extend(identity.map(named));
        all.retain(|_, it| !it.is_null());
        self.variables = Hushed(all);
    }
}

impl Unit {
    /// The commit that a patch is taking it to just now.
    pub(crate) fn patch_target(&self) -> Option<Id> {
        let rollout = self.rollout.as_ref()?;
        (rollout.is_patch && rollout.state == RolloutState::Running).then_some(rollout.target)
    }
}

fn pin_name(image: &WantedImage) -> String {
    let tag = image.build.as_ref().and_then(|it| it.1.as_deref());
    format!("{} {}", image.cache_name(), tag.unwrap_or_default())
}

impl World {
    pub(crate) fn installation(&self, pod: Id) -> Option<&Installation> {
        match self.record((Table::Installation, pod))? {
            Record::Installation(installation) => Some(installation),
            _ => None,
        }
    }

    /// The keys of `+/appliance/self`.
    pub(crate) fn variables_of(&self, deployment: &Deployment) -> Values {
        let found =
            self.pod_of(deployment.unit).and_then(|it| Some((it, self.installation(it.id)?)));
        let Some((pod, installation)) = found else { return Values::new() };
        let is_patch =
            self.unit(deployment.unit).and_then(Unit::patch_target) == Some(deployment.commit);
        let mut all = installation.variables.0.clone();
        let occasion = [
            ("cluster_upgrade_system_packages", json!(is_patch)),
            ("azimuth_update_reason", json!(if is_patch { "patch" } else { "unknown" })),
            ("cluster_state", json!(if pod.removed { "absent" } else { "present" })),
        ];
        all.extend(occasion.map(|(name, value)| (name.to_owned(), value)));
        all
    }

    /// The digest that an image has in the edition that a commit belongs to.
    pub(crate) fn pinned_image(&self, commit: &Commit, image: &WantedImage) -> Option<String> {
        let (number, pod) = (commit.edition?, self.pod_of(commit.unit)?);
        let edition = self.installation(pod.id)?.editions().find(|it| it.number == number)?;
        edition.images.iter().find(|it| it.0 == pin_name(image)).map(|it| it.1.clone())
    }

    /// The digests that appliances' new deployments will need, whether or not any has them now.
    pub fn pinned_digests(&self) -> impl Iterator<Item = &String> {
        let all = self.ids(Table::Installation).filter_map(|id| self.installation(id));
        all.flat_map(Installation::editions).flat_map(|it| &it.images).map(|it| &it.1)
    }
}

impl Draft {
    /// Returns the digest that the deployment is to have: this one, unless another is pinned.
    pub(crate) fn pin_image(&mut self, deployment: &Deployment, digest: &str) -> String {
        let world = self.world.clone();
        let mut pin = || {
            let (commit, image) =
                (world.commit(deployment.commit)?, deployment.wanted_image.as_ref()?);
            if let known @ Some(_) = world.pinned_image(commit, image) {
                return known;
            }
            let mut installation = world.installation(world.pod_of(commit.unit)?.id)?.clone();
            let Installation { former, edition, .. } = &mut installation;
            let edition =
                former.iter_mut().chain([edition]).find(|it| Some(it.number) == commit.edition)?;
            edition.images.push((pin_name(image), digest.to_owned()));
            self.put(installation);
            None
        };
        pin().unwrap_or_else(|| digest.to_owned())
    }
}
