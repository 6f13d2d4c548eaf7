//! What `appliance.yaml` says: the parameters, services and usage text of Azimuth's ui-meta format.

mod accepts;
mod cloud;
mod pattern;
mod template;
mod values;

use serde_json::Value;

pub use self::accepts::{Accepts, Bounds};
pub use self::cloud::{Cloud, Size, Standing};
pub use self::pattern::Pattern;
pub use self::template::TemplateError;
pub(crate) use self::template::{BUDGET, Condition, Slot, Template};
pub use self::values::{ParameterErrors, Values};

/// A pod's form: what to ask of whoever deploys it, and what to tell them afterwards.
///
/// ```
/// use pritunl_spec::{Values, parse_appliance};
/// use serde_json::json;
///
/// let file = parse_appliance(
///     "name: web
/// parameters:
///   - {name: backend_count, kind: integer, options: {min: 1}}
/// usage_template: 'There are {{ cluster.parameter_values.backend_count }} backends.'",
/// );
/// let appliance = file.appliance.unwrap();
/// let given = Values::from_iter([("backend_count".to_owned(), json!("3"))]);
/// let values = appliance.settle(&given, &Values::new(), &())?;
/// assert_eq!(appliance.usage(&json!({"parameter_values": values}))?, "There are 3 backends.");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Appliance {
    /// Its name in commands.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// What it is.
    pub description: Option<String>,
    /// An `https:` or `data:image/` URL.
    pub logo: Option<String>,
    /// Whether whoever deploys it must give a public key.
    pub requires_ssh_key: bool,
    /// In the order of the form.
    pub parameters: Vec<Parameter>,
    /// What it may offer.
    pub services: Vec<Service>,
    pub(crate) usage: Template,
}

/// One value that is asked for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Parameter {
    /// Letters, digits and `_`, so that it can name a variable.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// Markdown that explains it.
    pub description: Option<String>,
    /// Whether it must have a value.
    pub required: bool,
    /// The value when none is given.
    pub default: Option<Value>,
    /// Whether its first value is its last.
    pub immutable: bool,
    /// Whether a form leaves it out. It is checked all the same.
    pub hidden: bool,
    /// Its kind and options.
    pub accepts: Accepts,
}

/// Something that an appliance serves.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Service {
    /// Its name in the usage text.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// An `https:` or `data:image/` URL.
    pub icon_url: Option<String>,
    /// Whether listings leave it out.
    pub internal: bool,
    pub(crate) when: Option<Condition>,
}

impl Appliance {
    /// Renders `usage_template` to Markdown, with `cluster` as the variable of that name.
    pub fn usage(&self, cluster: &Value) -> Result<String, TemplateError> {
        self.usage.render(cluster)
    }
}

impl Service {
    /// Whether its `when` holds for these parameters. Without one it does.
    pub fn is_enabled(&self, values: &Values) -> Result<bool, TemplateError> {
        self.when.as_ref().map_or(Ok(true), |when| when.holds(values))
    }
}
