//! Variables and files that a guest gets from secrets and configs.

use serde::{Deserialize, Serialize};

use crate::Reference;

/// A machine's `env`, `envFrom` and `serviceAccountName`, and the `volumes` that are not mounts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Supplies {
    /// The account that decides its secrets and registry credentials.
    pub account: Option<String>,
    /// In order, so that a later one replaces an earlier.
    pub variables: Vec<Variable>,
    /// Folders of files that are kept in memory.
    pub folders: Vec<Folder>,
}

impl Supplies {
    /// Every secret and config that it reads.
    pub fn sources(&self) -> impl Iterator<Item = &Supplier> {
        let of_variables = self.variables.iter().filter_map(|it| match it {
            Variable::Text { .. } => None,
            Variable::Field { source, .. } | Variable::All { source, .. } => Some(source),
        });
        of_variables.chain(self.folders.iter().flat_map(|it| &it.source))
    }
}

/// A secret or a config.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Supplier {
    /// Which.
    pub reference: Reference,
    /// Whether the guest can do without it, or without a field of it.
    pub optional: bool,
}

/// One entry of `env` or `envFrom`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Variable {
    /// Text, in which `$(NAME)` stands for an earlier variable.
    #[non_exhaustive]
    Text {
        /// The variable's name.
        name: String,
        /// As it is written.
        value: String,
    },
    /// One field.
    #[non_exhaustive]
    Field {
        /// The variable's name.
        name: String,
        /// What has the field.
        source: Supplier,
        /// The field's name.
        key: String,
    },
    /// A variable for every field.
    #[non_exhaustive]
    All {
        /// What goes before each field's name.
        prefix: String,
        /// What has the fields.
        source: Supplier,
    },
}

/// A folder with a file for each field of a secret or a config.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Folder {
    /// An absolute path with no `.` or `..`.
    pub path: String,
    /// Without one it is empty.
    pub source: Option<Supplier>,
    /// If there are any, only these fields, each with its file's absolute path.
    pub items: Vec<(String, String)>,
    /// The permissions of each file.
    pub mode: u32,
}

/// A service account.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Account {
    /// The secrets that its units are granted. If there are any, they may use no other.
    pub secrets: Vec<Reference>,
    /// The secrets with its units' logins to registries.
    pub pull_secrets: Vec<Reference>,
}
