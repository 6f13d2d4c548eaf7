//! Makes the world match a pod's files.

mod admission;
mod application;
mod disks;
mod links;
mod networks;
mod order;
mod overlay;
mod resources;
mod units;

use std::collections::BTreeMap;

use pritunl_spec::{Attachment, Diagnostic, Kind, PodFiles, Severity, SourceFile, parse_pod};

use self::application::Application;
pub(crate) use self::application::Occasion;
use crate::draft::Draft;
use crate::{
    Action, Blocked, Control, ControlError, Finding, Outcome, Pod, RolloutOptions, Settings,
};

/// A pod's files, as they are on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodSource {
    /// The pod's name.
    pub name: String,
    /// Its Markdown files, `resources.yaml`, `appliance.yaml` and manifests.
    pub files: Vec<SourceFile>,
    /// These are only some of its files, so what they leave out is kept. False by default.
    pub partial: bool,
    /// The other files that its units ship.
    pub attachments: Vec<Attachment>,
    /// Rolls each of its units out to its newest commit, in this way.
    pub rollout: Option<RolloutOptions>,
    /// What an appliance is deployed with.
    pub settings: Settings,
    /// Where an appliance's files come from, for people to read.
    pub origin: Option<String>,
}

impl PodSource {
    /// A whole pod.
    pub fn new(name: impl Into<String>, files: Vec<SourceFile>) -> Self {
        let (partial, attachments, rollout, settings, origin) = Default::default();
        Self { name: name.into(), files, partial, attachments, rollout, settings, origin }
    }
}

impl Control {
    /// Makes an organisation's pod match its files: resources, units, commits and deployments.
    /// With any error in them, nothing changes. Manifests go to the pods of their namespaces.
    ///
    /// Files with an `appliance.yaml` are [registered](Self::register_template) under its name, and
    /// then [installed](Self::install).
    pub async fn apply(
        &self,
        organization: &str,
        source: &PodSource,
    ) -> Result<Outcome, ControlError> {
        if SourceFile::appliance_among(&source.files).is_some() {
            return self.apply_appliance(organization, source).await;
        }
        if source.settings != Settings::default() {
            let message = "only an appliance has parameters, and there is no `appliance.yaml`";
            return Err(ControlError::refused("not_an_appliance", message));
        }
        let mut files = parse_pod(&source.files);
        files.attach(&source.attachments);
        self.transact_applying(|draft| draft.apply(organization, source, &files, Occasion::Plain))
            .await
    }

    /// Like `transact`, and a node port that is taken is shown in its file.
    pub(crate) async fn transact_applying(
        &self,
        request: impl Fn(&mut Draft) -> Result<(), ControlError> + Sync,
    ) -> Result<Outcome, ControlError> {
        let refuse = |draft: &Draft, blocked: Vec<Blocked>| {
            let place = |Blocked { unit, path: key, diagnostic }| match draft
                .claimants_files
                .get(&unit)
            {
                Some((path, file)) => finding(path, Diagnostic::at(diagnostic, file.span(&key))),
                None => finding(draft.world.pod_of(unit).map_or("", |it| &it.name), diagnostic),
            };
            let warnings = draft.outcome.warnings.iter().cloned();
            ControlError::Invalid(warnings.chain(blocked.into_iter().map(place)).collect())
        };
        self.transact_as(request, refuse).await
    }

    /// Destroys a pod's deployments, units and resources. Its disks stay, but for those of an
    /// appliance that are not protected.
    pub async fn delete_pod(
        &self,
        organization: &str,
        name: &str,
    ) -> Result<Outcome, ControlError> {
        let source = PodSource::new(name, Vec::new());
        self.transact(|draft| {
            let pod = draft.world.select_pod(organization, name)?.clone();
            if draft.world.installation(pod.id).is_some() {
                disks::destroy_unprotected(draft, &pod);
            }
            let findings =
                Application::new(organization, name, &source, Occasion::Deletion).run(draft)?;
            if let Some(first) = findings.into_iter().find(|it| it.diagnostic.is_error()) {
                let Diagnostic { code, message, help, .. } = first.diagnostic;
                let message = format!("{message}; {}", help.unwrap_or_default());
                return Err(ControlError::refused(code, message));
            }
            draft.tell(Action::Destroy, Kind::Pod, name, "");
            match draft.world.units_of(pod.id).is_empty() {
                true => pod.keys().into_iter().for_each(|key| draft.edit((key, None))),
                false => draft.put(Pod { removed: true, ..pod }),
            }
            Ok(())
        })
        .await
    }
}

impl Draft {
    pub(crate) fn apply(
        &mut self,
        organization: &str,
        source: &PodSource,
        files: &PodFiles,
        occasion: Occasion,
    ) -> Result<(), ControlError> {
        let found = || files.diagnostics().map(|(path, it)| finding(path, it.clone()));
        if files.has_errors() {
            return Err(ControlError::Invalid(found().collect()));
        }
        // Admission has the last word on schedules, as only it knows when they start.
        let mut findings = Vec::from_iter(found().filter(|it| !it.diagnostic.is_rejection()));
        for application in by_pod(organization, source, files, occasion)?.into_values() {
            findings.extend(application.run(self)?);
        }
        findings.sort_by_key(|it| (it.path.clone(), it.diagnostic.line, it.diagnostic.column));
        if findings.iter().any(|it| it.diagnostic.severity == Severity::Error) {
            return Err(ControlError::Invalid(findings));
        }
        self.outcome.warnings.extend(findings);
        Ok(())
    }
}

fn by_pod<'a>(
    organization: &'a str,
    source: &'a PodSource,
    files: &'a PodFiles,
    occasion: Occasion,
) -> Result<BTreeMap<&'a str, Application<'a>>, ControlError> {
    let (own, mut pods) = (source.name.as_str(), BTreeMap::new());
    let new = |name| Application::new(organization, name, source, occasion);
    if !files.units.is_empty() || files.resources.is_some() {
        let pod = pods.entry(own).or_insert(new(own));
        pod.units.extend(files.units.iter().map(|(path, it)| (path.as_str(), it)));
        pod.resources.extend(files.resources.iter().map(|(path, it)| (path.as_str(), it)));
    }
    for (path, file) in &files.manifests {
        for (name, namespace) in &file.namespaces {
            if occasion != Occasion::Plain && name != own {
                let message = format!(
                    "{path} has the namespace `{name}`; in an appliance, write `\"{{{{ cluster_name }}}}\"`"
                );
                return Err(ControlError::refused("manifest_invalid", message));
            }
            let pod = pods.entry(name).or_insert(new(name));
            pod.units.extend(namespace.units.iter().map(|it| (path.as_str(), it)));
            pod.resources.push((path, &namespace.resources));
        }
    }
    if pods.is_empty() {
        let message = format!(
            "pod `{own}` has no unit: no Markdown file has a yaml block with `kind: instance`"
        );
        return Err(ControlError::refused("pod_empty", message));
    }
    Ok(pods)
}

pub(crate) fn finding(path: &str, diagnostic: Diagnostic) -> Finding {
    Finding { path: path.to_owned(), diagnostic }
}
