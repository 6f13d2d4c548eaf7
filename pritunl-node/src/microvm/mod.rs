//! Guests under KVM, each with a kernel of its own.

pub(crate) mod file_server;
pub(crate) mod initramfs;
pub(crate) mod kernel;
pub(crate) mod kernel_build;
pub(crate) mod launch;
mod monitor;
pub(crate) mod needs;
mod template;
mod templates;
pub(crate) mod volumes;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use pritunl_control::{Consumption, Feature, Id};
use pritunl_net::Network;

pub use self::kernel_build::{KernelBuild, KernelBuildError};
pub use self::needs::{MicroVmHost, MicroVmOptions};
use self::template::Template;
use self::templates::Templates;
use crate::error::{Doing, blocking};
use crate::host::image::Reader;
use crate::host::machines::Machines;
use crate::{Guest, Machine, NodeError, Runtime, StaticProgram};

/// The `microvm` [`Runtime`]: each guest is a virtual machine, in a confined process of its own.
///
/// A new machine is a clone of a booted template, where it can be.
/// Its root is a sparse disk over its image, which is shared and read-only. The
/// process must be root, or have entered a [`UserNamespace`](crate::UserNamespace).
#[derive(Debug, Clone)]
pub struct MicroVm(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    machines: Machines,
    host: MicroVmHost,
    initramfs: PathBuf,
    /// XFS is a large module, so only machines that need it get it.
    initramfs_with_xfs: PathBuf,
    monitor: StaticProgram,
    templates: Templates<Template>,
}

impl MicroVm {
    pub(crate) const NAME: &str = "microvm";

    /// Keeps disks and the image in `folder`. `agent` is `pci`, and `monitor` is `pods-monitor`.
    pub fn open(
        folder: &Path,
        host: MicroVmHost,
        agent: &StaticProgram,
        monitor: &StaticProgram,
    ) -> Result<Self, NodeError> {
        let machines = Machines::open(folder, Self::NAME, agent, Reader::Unprivileged)?;
        let pack = |name, modules: &[PathBuf]| {
            let path = folder.join(name);
            initramfs::write(&path, agent.path(), modules)
                .map(|()| path)
                .doing("pack the initramfs")
        };
        let initramfs = pack("initramfs", &host.kernel.modules)?;
        let initramfs_with_xfs = match &host.kernel.modules_with_xfs {
            Some(modules) if *modules != host.kernel.modules => pack("initramfs-xfs", modules)?,
            _ => initramfs.clone(),
        };
        Ok(Self(Arc::new(Shared {
            machines,
            host,
            initramfs,
            initramfs_with_xfs,
            monitor: monitor.clone(),
            templates: Templates::new(),
        })))
    }
}

#[async_trait]
impl Runtime for MicroVm {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn features(&self) -> BTreeSet<Feature> {
        let has_xfs = self.0.host.kernel.modules_with_xfs.is_some();
        let disks = self.0.machines.disk_features().filter(|it| has_xfs || *it != Feature::Xfs);
        let host_paths = file_server::program().map(|_| Feature::HostPaths);
        disks
            .chain(host_paths)
            .chain([Feature::Limits, Feature::DiskLimits, Feature::Systemd])
            .collect()
    }

    fn limitations(&self) -> Vec<String> {
        let cgroups = self.0.machines.cgroups.is_none().then_some(
            "Monitors are in no cgroup; run as root, or in a session with a delegated cgroup v2 folder.",
        );
        cgroups.into_iter().map(str::to_owned).collect()
    }

    async fn start(
        &self,
        machine: &Machine,
        network: &dyn Network,
    ) -> Result<Box<dyn Guest>, NodeError> {
        let tap = network.connect_tap(&machine.id.to_string()).await?;
        let (shared, machine) = (Arc::clone(&self.0), machine.clone());
        Ok(Box::new(blocking(move || launch::launch(&shared, &machine, tap)).await?))
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok(self.0.machines.list())
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        self.0.machines.adopt(machine, launch::meaning)
    }

    async fn consumption(&self, machine: Id) -> Result<Consumption, NodeError> {
        self.0.machines.consumption(machine).await
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.0.machines.erase(machine).await
    }
}
