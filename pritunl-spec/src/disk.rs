//! Persistent disks.

use serde::{Deserialize, Serialize};

use crate::Reference;
use crate::keyword::keywords;

/// Disks that share a name and their settings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DiskPool {
    /// How many.
    pub count: u32,
    /// The size of each, in GiB.
    pub size: u32,
    /// What they are formatted with; ext4 unless it is written.
    pub filesystem: Option<Filesystem>,
    /// Whether other pods may mount them.
    #[serde(default)]
    pub shared: bool,
    /// The node's storage class that they are kept in.
    pub class: Option<String>,
    /// The most requests a second.
    pub iops: Option<u32>,
    /// The most MiB a second.
    pub throughput: Option<u32>,
    /// The zone that they must be in.
    pub zone: Option<Reference>,
    /// The secret whose `key` field they are encrypted under.
    pub encryption_key: Option<Reference>,
    /// Finds them again under another name, or from another pod.
    pub discovery_tag: Option<String>,
    /// Whether they start out protected, as they do unless it is written.
    pub protected: Option<bool>,
}

keywords! {
    /// What a disk is formatted with.
    Filesystem {
        /// ext4.
        Ext4 = "ext4",
        /// XFS.
        Xfs = "xfs",
    }
}
