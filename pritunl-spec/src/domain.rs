//! The `domain` document of a unit.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{AddressKind, Reference};

/// The DNS records that a unit's deployments publish.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Domain {
    /// A label.
    pub name: String,
    /// The records.
    #[serde(default)]
    pub records: Vec<Record>,
}

/// One name, with an address for each deployment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The subdomain, in lower case, with no dot at either end.
    pub name: String,
    /// The domain that holds the record.
    pub domain: Reference,
    /// Which addresses are published; written as `type`.
    pub addresses: AddressKind,
    /// Which deployments publish; `None` means all.
    #[serde(default)]
    pub select: Option<Select>,
}

keywords! {
    /// Which deployments publish a record.
    Select {
        /// Only the unit's primary.
        Primary = "primary",
    }
}
