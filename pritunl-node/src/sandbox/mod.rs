//! Guests in namespaces, on the host's own kernel.

mod child;
mod disk;
mod guest;
mod host_image;
mod ids;
mod launch;
mod probe;
mod rootfs;
mod seccomp;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use pritunl_control::{Feature, Id};
use pritunl_net::{Finding, Network, Plug};

use self::guest::{Folder, SandboxGuest};
use self::host_image::HostImage;
use self::ids::{IdMap, IdPool};
use crate::error::{Doing, blocking};
use crate::host::cgroup::Cgroups;
use crate::host::files;
use crate::{AgentBinary, Guest, Machine, NodeError, Runtime};

/// The `sandbox` [`Runtime`]: each guest has user, mount, PID, network, UTS, IPC and cgroup
/// namespaces of its own over an overlay of `+/image/host`, under cgroups and seccomp.
///
/// The process must be root, or have entered a [`UserNamespace`](crate::UserNamespace).
#[derive(Debug, Clone)]
pub struct Sandbox(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    machines: PathBuf,
    image: HostImage,
    pool: IdPool,
    /// The ids that each machine's files are owned by.
    id_maps: Mutex<BTreeMap<Id, IdMap>>,
    cgroups: Option<Cgroups>,
    /// `mkfs.ext4`, where roots can be given a size.
    formatter: Option<PathBuf>,
    filter: seccompiler::BpfProgram,
}

impl Sandbox {
    /// Keeps roots and the image in `folder`, and builds the image if the host has changed.
    pub fn open(folder: &Path, agent: &AgentBinary) -> Result<Self, NodeError> {
        let machines = folder.join("machines");
        files::private_folder(&machines)?;
        let mut id_maps = BTreeMap::new();
        let mut any_running = false;
        for id in list(&machines)? {
            let folder = Folder::of(&machines, id);
            id_maps.extend(folder.id_map()?.map(|map| (id, map)));
            any_running |= folder.running()?.is_some();
        }
        let image = HostImage::ensure(&folder.join("images"), agent)?;
        if !any_running {
            image.remove_others()?;
        }
        let pool = IdPool::detect().doing("read this process's id maps")?;
        Ok(Self(Arc::new(Shared {
            machines,
            image,
            id_maps: Mutex::new(id_maps),
            cgroups: Cgroups::detect(),
            formatter: disk::formatter().filter(|_| pool == IdPool::Host),
            filter: seccomp::filter()?,
            pool,
        })))
    }

    /// What this host offers sandboxes, and the cure for what it lacks. It changes nothing.
    pub fn probe() -> Vec<Finding> {
        probe::findings()
    }
}

impl Shared {
    fn folder(&self, id: Id) -> Folder {
        Folder::of(&self.machines, id)
    }

    fn id_maps(&self) -> MutexGuard<'_, BTreeMap<Id, IdMap>> {
        self.id_maps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A machine keeps its ids for life, since its files are owned by them.
    fn id_map(&self, id: Id) -> Result<IdMap, NodeError> {
        let mut maps = self.id_maps();
        if let Some(map) = maps.get(&id) {
            return self.pool.check(*map);
        }
        let map = self.pool.allocate(id, &maps.values().copied().collect());
        maps.insert(id, map);
        drop(maps);
        self.folder(id).create(map).inspect_err(|_| _ = self.id_maps().remove(&id))?;
        Ok(map)
    }
}

fn list(machines: &Path) -> Result<Vec<Id>, NodeError> {
    let entries = machines.read_dir().doing(format_args!("list {}", machines.display()))?;
    Ok(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

#[async_trait]
impl Runtime for Sandbox {
    fn name(&self) -> &str {
        "sandbox"
    }

    fn features(&self) -> BTreeSet<Feature> {
        let limits = self.0.cgroups.as_ref().map(|_| Feature::Limits);
        limits.into_iter().chain(self.0.formatter.as_ref().map(|_| Feature::DiskSize)).collect()
    }

    fn limitations(&self) -> Vec<String> {
        let no_limits = self.0.cgroups.is_none().then(|| probe::NO_CGROUPS.to_owned());
        self.0.pool.limitations().into_iter().chain(no_limits).collect()
    }

    async fn start(
        &self,
        machine: &Machine,
        network: &dyn Network,
    ) -> Result<Box<dyn Guest>, NodeError> {
        let (guest, namespace) = launch::launch(Arc::clone(&self.0), machine.clone()).await?;
        match network.connect(&machine.id.to_string(), Plug::Namespace(namespace)).await {
            Ok(()) => Ok(Box::new(guest)),
            Err(error) => {
                Box::new(guest).finish().await;
                Err(error.into())
            }
        }
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        list(&self.0.machines)
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        let folder = self.0.folder(machine);
        match folder.running()? {
            Some(process) => Ok(Some(Box::new(SandboxGuest::new(folder, process, None)))),
            None => folder.release().map(|()| None),
        }
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        let folder = self.0.folder(machine);
        blocking(move || folder.erase()).await?;
        self.0.id_maps().remove(&machine);
        Ok(())
    }
}
