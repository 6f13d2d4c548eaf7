//! Which cluster a state folder belongs to, and as whom.

use std::fs;
use std::path::Path;

use pritunl_control::{Id, World};
use serde::{Deserialize, Serialize};

use crate::NodeError;
use crate::error::Doing;
use crate::files::{self, Lifetime};

const FILE: &str = "cluster.json";

/// Binds a node's state folder to one cluster and one name, for [`NodeBuilder::member`].
///
/// To any other cluster the folder's guests would be orphans, and be erased.
///
/// ```
/// # use std::sync::Arc;
/// use pritunl_control::{Control, MemoryStore, SealingKey};
/// use pritunl_node::Membership;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (folder, key) = (tempfile::tempdir()?, SealingKey::generate()?);
/// let control = Control::builder(Arc::new(MemoryStore::default()), key).open().await?;
/// Membership::join(folder.path(), &control.world(), Some("rack-1"))?;
/// assert_eq!(Membership::join(folder.path(), &control.world(), None)?.name(), "rack-1");
/// # Ok(())
/// # }
/// ```
///
/// [`NodeBuilder::member`]: crate::NodeBuilder::member
#[derive(Debug, Clone)]
pub struct Membership(Stored);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stored {
    cluster: Id,
    node: String,
    identity: String,
}

impl Membership {
    /// What a folder was bound to, if it ever was.
    pub fn read(folder: &Path) -> Result<Option<Self>, NodeError> {
        Ok(files::load(&folder.join(FILE), Lifetime::Durable)?.map(Self))
    }

    /// Binds a folder to this world's cluster, or checks that it is. The first time, the node takes
    /// `name` or else the host's, and it keeps that one whatever `name` is later.
    pub fn join(folder: &Path, world: &World, name: Option<&str>) -> Result<Self, NodeError> {
        let refuse = |reason| Err(NodeError::Identity(reason));
        let cluster = world.cluster_id();
        if let Some(known) = Self::read(folder)? {
            let (folder, ours) = (folder.display(), known.cluster());
            return match ours == cluster {
                true => Ok(known),
                false => refuse(format!(
                    "{folder} belongs to the cluster {ours}, and this store to {cluster}"
                )),
            };
        }
        let host = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
        let node = name.or(host.split('.').next()).unwrap_or_default();
        if !pritunl_spec::is_valid_name(node) {
            return refuse(format!("`{node}` cannot name a node; give `--node`"));
        }
        // Registering would refuse it too, but by then the folder would have the name for good.
        if world.select_node(node).is_ok_and(|it| it.offer.identity.is_some()) {
            return refuse(format!(
                "another host is node `{node}`; choose another `--node`, or run `pods node remove {node}`"
            ));
        }
        let identity = fs::read_to_string("/proc/sys/kernel/random/uuid").doing("make an id")?;
        let new = Stored { cluster, node: node.into(), identity: identity.trim().into() };
        files::save(&folder.join(FILE), &new, Lifetime::Durable).map(|()| Self(new))
    }

    /// The cluster's id.
    pub fn cluster(&self) -> Id {
        self.0.cluster
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.0.node
    }

    pub(crate) fn identity(&self) -> &str {
        &self.0.identity
    }
}
