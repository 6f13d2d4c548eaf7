//! What appliances are deployed from.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::Time;

/// The current revision of a template.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TemplateStatus {
    /// Its name.
    pub name: String,
    /// Its name for people.
    pub label: String,
    /// Markdown that says what it is.
    pub description: Option<String>,
    /// An `https:` or `data:image/` URL.
    pub logo: Option<String>,
    /// Changes with its files and its variables.
    pub revision: String,
    /// Where its files came from.
    pub origin: Option<String>,
    /// When they were registered.
    #[schemars(with = "Time")]
    pub registered: Timestamp,
    /// The names of its parameters, without those that are hidden.
    pub parameters: Vec<String>,
    /// The names of the variables that it was registered with.
    pub variables: Vec<String>,
    /// The pods that are deployed from it, each with the revision that it has.
    pub pods: BTreeMap<String, String>,
}
