//! What a guest is handed without asking.

use std::collections::BTreeMap;

use pritunl_spec::{GuestFile, Sensitive};
use serde::{Deserialize, Serialize};

/// The variables that say why blocks are being run, which is no reason to run them.
const OCCASION: [&str; 3] =
    ["cluster_upgrade_system_packages", "azimuth_update_reason", "cluster_state"];

/// A guest's environment, and the files that it keeps in memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Provisions {
    /// The keys of `+/appliance/self`, each as JSON text.
    pub variables: BTreeMap<String, Sensitive>,
    /// What blocks and services start with.
    pub environment: BTreeMap<String, Sensitive>,
    /// Folders that must exist.
    pub folders: Vec<String>,
    /// Files whose contents must not reach a disk.
    pub files: Vec<GuestFile>,
}

impl Provisions {
    pub(crate) fn forget_occasion(&mut self) {
        for name in OCCASION {
            self.variables.remove(name);
            self.environment.remove(name);
        }
    }
}
