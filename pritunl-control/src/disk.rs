//! Persistent disks, as the store holds them.

use pritunl_spec::{DiskPool, Filesystem};
use serde::{Deserialize, Serialize};

use crate::Id;

/// The storage class of a disk that names none.
pub const DEFAULT_DISK_CLASS: &str = "default";

/// One persistent disk. It outlives its deployment, its unit and its pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Disk {
    /// Its id.
    pub id: Id,
    /// The name of the organisation that owns it.
    pub organization: String,
    /// The name of the pod that last declared it, which may be gone.
    pub pod: String,
    /// The name of its pool.
    pub name: String,
    /// Its place in that pool, from 0.
    pub number: u32,
    /// Whether its pod still declares it.
    pub declared: bool,
    /// What was last declared.
    pub settings: DiskPool,
    /// The zone that it must be in.
    pub zone: Option<Id>,
    /// The node that has it, from its first use on.
    pub node: Option<Id>,
    /// Set once its node has made it. From then on, a disk that is missing is never made anew.
    pub form: Option<DiskForm>,
    /// Whether destroying it is refused.
    pub protected: bool,
    /// Its node is to erase it.
    pub destroying: bool,
    /// The unit and the path that last had it, and how many releases came before theirs.
    pub(crate) released: Option<(Id, String, u64)>,
}

/// What a disk is on its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DiskForm {
    /// A file with a file system in it.
    Image,
    /// A plain folder, with no size and no file system of its own.
    Folder,
}

impl Disk {
    /// What commands call it, such as `data/0`.
    pub fn label(&self) -> String {
        format!("{}/{}", self.name, self.number)
    }

    /// What it is, or will be, formatted with.
    pub fn filesystem(&self) -> Filesystem {
        self.settings.filesystem.unwrap_or(Filesystem::Ext4)
    }

    /// The storage class that it is kept in.
    pub fn class(&self) -> &str {
        self.settings.class.as_deref().unwrap_or(DEFAULT_DISK_CLASS)
    }
}
