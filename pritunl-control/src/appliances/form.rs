//! The form that deploys a template.

use pritunl_resolve::Inventory;
use pritunl_spec::{Accepts, Bounds, Kind, Parameter};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cloud::Organization;
use crate::{ControlError, World};

const MAX_CHOICES: usize = 200;

/// What to ask of whoever deploys a template.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Form {
    /// The template's name.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// Markdown that says what it is.
    pub description: Option<String>,
    /// Whether a public SSH key must be given.
    pub requires_ssh_key: bool,
    /// Its parameters in order, without those that are hidden.
    pub fields: Vec<Field>,
}

/// One parameter of a [`Form`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Field {
    /// Its name in the settings.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// Markdown that explains it.
    pub description: Option<String>,
    /// How it is asked for: `text`, `integer`, `number`, `boolean`, `choice`, or `list`, as JSON.
    pub input: String,
    /// Whether it must have a value.
    pub required: bool,
    /// The value when none is given, unless that is secret.
    pub default: Option<Value>,
    /// Whether its first value is its last.
    pub immutable: bool,
    /// Whether its value is kept out of sight.
    pub secret: bool,
    /// Whether it is asked for twice.
    pub confirm: bool,
    /// What an empty field shows, or the words beside a checkbox.
    pub hint: Option<String>,
    /// The least value, or length.
    pub min: Option<f64>,
    /// The greatest.
    pub max: Option<f64>,
    /// What a `choice` may be. For a resource, those that would do just now.
    pub choices: Vec<Value>,
}

impl World {
    /// The form of a template's current revision or, given a pod, of the revision that it has.
    pub fn form(
        &self,
        organization: &str,
        template: &str,
        pod: Option<&str>,
    ) -> Result<Form, ControlError> {
        let pod = pod.map(|it| self.select_pod(organization, it)).transpose()?;
        let own = pod.and_then(|it| self.template(self.installation(it.id)?.edition.template));
        let template = own
            .filter(|it| it.name == template)
            .map_or_else(|| self.select_template(organization, template), Ok)?;
        let appliance = template.appliance()?;
        let shown = appliance.parameters.iter().filter(|it| !it.hidden);
        Ok(Form {
            name: template.name.clone(),
            fields: shown.map(|it| self.field(organization, it)).collect(),
            label: appliance.label,
            description: appliance.description,
            requires_ssh_key: appliance.requires_ssh_key,
        })
    }

    /// The name of the template that a pod is deployed from.
    pub fn template_of(&self, pod: crate::Id) -> Option<&str> {
        Some(&self.template(self.installation(pod)?.edition.template)?.name)
    }

    fn field(&self, organization: &str, parameter: &Parameter) -> Field {
        let Parameter { name, label, description, required, default, immutable, accepts, .. } =
            parameter.clone();
        let secret = accepts.is_secret();
        let (required, default) = (required && default.is_none(), default.filter(|_| !secret));
        let base = Field {
            name,
            label,
            description,
            required,
            default,
            immutable,
            secret,
            ..Field::default()
        };
        let bounded = |input: &str, it: Bounds<i64>| {
            let [min, max] = [it.min, it.max].map(|it| it.map(|it| it as f64));
            Field { input: input.to_owned(), min, max, ..base.clone() }
        };
        let plain = |input| bounded(input, Bounds::default());
        let among = |kind| {
            let cloud = Organization { world: self, name: organization };
            let mut names = self.names(organization, kind);
            names.dedup();
            let fitting =
                names.into_iter().map(|it| json!(it)).filter(|it| parameter.admits(it, &cloud));
            Field { choices: fitting.take(MAX_CHOICES).collect(), ..plain("choice") }
        };
        match accepts {
            Accepts::Text { length, confirm, placeholder, .. } => {
                Field { confirm, hint: placeholder, ..bounded("text", length) }
            }
            Accepts::Integer(bounds) | Accepts::VolumeSize { size: bounds, .. } => {
                bounded("integer", bounds)
            }
            Accepts::Number(it) => Field { min: it.min, max: it.max, ..plain("number") },
            Accepts::Boolean { checkbox_label, .. } => {
                Field { hint: checkbox_label, ..plain("boolean") }
            }
            Accepts::Choice(choices) => Field { choices, ..plain("choice") },
            Accepts::List { length, .. } => bounded("list", length),
            Accepts::Size { .. } => among(Kind::Shape),
            Accepts::Volume { .. } => among(Kind::Disk),
            Accepts::Address => among(Kind::Address),
            Accepts::Cluster { .. } => among(Kind::Pod),
            _ => plain("text"),
        }
    }
}
