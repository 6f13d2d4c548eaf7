//! What appliances are deployed from, and the variables that a site gives them all.

use jiff::Timestamp;
use pritunl_spec::{Appliance, Attachment, Kind, SourceFile, Values, parse_appliance, parse_pod};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Hushed;
use crate::apply::finding;
use crate::draft::Draft;
use crate::records::{Record, Table};
use crate::{Action, Control, ControlError, Id, Outcome, PodSource, World, defaults};

/// One revision of an appliance's files. It is kept while it is current, or a pod has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Template {
    pub(crate) id: Id,
    /// The name of the organisation that owns it.
    pub organization: String,
    /// What its revisions share.
    pub name: String,
    /// Changes with its files and its variables.
    pub revision: String,
    /// Where its files came from.
    pub origin: Option<String>,
    /// When it was registered.
    pub registered: Timestamp,
    /// Whether it is what new pods and patches get.
    pub(super) current: bool,
    pub(super) files: Vec<SourceFile>,
    pub(super) attachments: Vec<Attachment>,
    pub(super) variables: Hushed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Site {
    variables: Hushed,
}

impl Template {
    /// What its `appliance.yaml` says.
    pub fn appliance(&self) -> Result<Appliance, ControlError> {
        appliance(&self.files)
    }

    /// The names of the variables that it was registered with.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.0.keys().map(String::as_str)
    }
}

pub(super) fn appliance(files: &[SourceFile]) -> Result<Appliance, ControlError> {
    let missing = || ControlError::refused("not_an_appliance", "there is no `appliance.yaml`");
    let source = SourceFile::appliance_among(files).ok_or_else(missing)?;
    let file = parse_appliance(&source.text);
    let findings = file.diagnostics.into_iter().map(|it| finding(&source.path, it));
    file.appliance.ok_or_else(|| ControlError::Invalid(findings.collect()))
}

impl World {
    /// The current revision of each of an organisation's templates, by name.
    pub fn templates<'a>(
        &'a self,
        organization: &str,
    ) -> impl Iterator<Item = &'a Template> + use<'a> {
        let all = self.indexes.of_kind(Some(organization), Kind::Template);
        all.filter_map(|(_, id)| self.template(id)).filter(|it| it.current)
    }

    /// The pods that are deployed from any revision of a template, each with its revision.
    pub fn installed_from<'a>(
        &'a self,
        template: &'a Template,
    ) -> impl Iterator<Item = (&'a str, &'a Template)> {
        let pods = self.pods_of(&template.organization);
        let all = pods.filter_map(|it| {
            Some((&*it.name, self.template(self.installation(it.id)?.edition.template)?))
        });
        all.filter(|it| it.1.name == template.name)
    }

    pub(super) fn template(&self, id: Id) -> Option<&Template> {
        match self.record((Table::Template, id))? {
            Record::Template(template) => Some(template),
            _ => None,
        }
    }

    pub(super) fn select_template(
        &self,
        organization: &str,
        name: &str,
    ) -> Result<&Template, ControlError> {
        self.templates(organization).find(|it| it.name == name).ok_or_else(|| {
            ControlError::NotFound(format!(
                "there is no template `{name}`; see `pods template list`"
            ))
        })
    }

    /// The variables that every appliance gets when it is deployed or patched.
    pub fn site_variables(&self) -> Values {
        match self.record((Table::Site, Id::MIN)) {
            Some(Record::Site(site)) => site.variables.0.clone(),
            _ => Values::new(),
        }
    }
}

impl Control {
    /// Makes these files the current revision of the template that `source` names. It keeps its
    /// variables, with these changes, of which a null removes one. No pod changes.
    pub async fn register_template(
        &self,
        organization: &str,
        source: &PodSource,
        variables: &Values,
    ) -> Result<Outcome, ControlError> {
        appliance(&source.files)?;
        let mut files = parse_pod(&source.files);
        files.attach(&source.attachments);
        if files.has_errors() {
            let findings = files.diagnostics().map(|(path, it)| finding(path, it.clone()));
            return Err(ControlError::Invalid(findings.collect()));
        }
        self.transact(|draft| draft.register(organization, &source.name, source, variables)).await
    }

    /// Forgets a template that no pod is deployed from.
    pub async fn remove_template(
        &self,
        organization: &str,
        name: &str,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let template = draft.world.select_template(organization, name)?.clone();
            if let Some((pod, _)) = draft.world.installed_from(&template).next() {
                let message = format!("pod `{pod}` is deployed from `{name}`; delete it first");
                return Err(ControlError::refused("template_in_use", message));
            }
            draft.put(Template { current: false, ..template });
            draft.drop_unused_templates(organization);
            draft.tell(Action::Destroy, Kind::Template, name, "");
            Ok(())
        })
        .await
    }

    /// Changes the [site's variables](World::site_variables). A null removes one.
    pub async fn set_site_variables(&self, changes: &Values) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            draft.require_operator("set the site's variables")?;
            let old = Hushed(draft.world.site_variables());
            let variables = old.changed(changes)?;
            for name in changes.keys().filter(|it| old.0.get(*it) != variables.0.get(*it)) {
                let is_set = variables.0.contains_key(name);
                draft.tell(
                    Action::Update,
                    Kind::Config,
                    "site",
                    format!("{name} is {}", if is_set { "set" } else { "unset" }),
                );
            }
            draft.put(Site { variables });
            Ok(())
        })
        .await
    }
}

impl Draft {
    pub(super) fn register(
        &mut self,
        organization: &str,
        name: &str,
        source: &PodSource,
        changes: &Values,
    ) -> Result<(), ControlError> {
        defaults::check_name(Kind::Template, name)?;
        defaults::organization(self, organization)?;
        if source.partial {
            let message = "an appliance is applied as a whole folder, not one file of it";
            return Err(ControlError::refused("is_an_appliance", message));
        }
        let old = self.world.select_template(organization, name).ok().cloned();
        let variables =
            old.as_ref().map(|it| it.variables.clone()).unwrap_or_default().changed(changes)?;
        let (revision, origin) = (revision(source, &variables), source.origin.clone());
        let (files, attachments) = (source.files.clone(), source.attachments.clone());
        let action = if old.is_some() { Action::Update } else { Action::Create };
        match old {
            // Its paths may differ, and findings go by those.
            Some(old) if old.revision == revision => {
                self.put(Template { files, origin: origin.or(old.origin), ..old });
                return Ok(());
            }
            Some(old) => self.put(Template { current: false, ..old }),
            None => {}
        }
        self.tell(action, Kind::Template, name, format!("revision {revision}"));
        let (id, registered) = (self.new_id(), self.now);
        let (organization, name) = (organization.to_owned(), name.to_owned());
        self.drop_unused_templates(&organization);
        self.put(Template {
            id,
            organization,
            name,
            revision,
            origin,
            registered,
            current: true,
            files,
            attachments,
            variables,
        });
        Ok(())
    }

    pub(super) fn drop_unused_templates(&mut self, organization: &str) {
        let world = self.world.clone();
        let installations = world.pods_of(organization).filter_map(|it| world.installation(it.id));
        let used: Vec<_> =
            installations.flat_map(|it| it.editions()).map(|it| it.template).collect();
        for (_, id) in world.indexes.of_kind(Some(organization), Kind::Template) {
            if !used.contains(&id) && world.template(id).is_some_and(|it| !it.current) {
                self.edit(((Table::Template, id), None));
            }
        }
    }
}

/// Where the files lie, their line endings and a byte order mark make no difference.
fn revision(source: &PodSource, variables: &Hushed) -> String {
    let mut files = Vec::from_iter(source.files.iter().map(|it| {
        let text = it.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        (it.path.rsplit(['/', '\\']).next(), text)
    }));
    files.sort();
    hex::encode(&Sha256::digest(json!([files, source.attachments, variables]).to_string())[..6])
}
