//! Guests in namespaces, on the host's own kernel.

mod probe;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use async_trait::async_trait;
use pritunl_control::{Consumption, Feature, Id};
use pritunl_net::{Finding, Network, Plug};

use crate::error::Doing;
use crate::host::folder::AGENT_SOCKET;
use crate::host::guest::{ProcessGuest, console};
use crate::host::ids::IdPool;
use crate::host::image::Reader;
use crate::host::machines::{Berth, Machines};
use crate::host::{cgroup, ext4};
use crate::jail::{self, Jail, Root, loop_device};
use crate::{End, Guest, Machine, NodeError, Runtime, StaticProgram};

/// The `sandbox` [`Runtime`]: each guest has user, mount, PID, network, UTS, IPC and cgroup
/// namespaces of its own over an overlay of its image, under cgroups and seccomp.
///
/// The process must be root, or have entered a [`UserNamespace`](crate::UserNamespace).
#[derive(Debug, Clone)]
pub struct Sandbox(Arc<Machines>);

impl Sandbox {
    pub(crate) const NAME: &str = "sandbox";

    /// Keeps roots and the image in `folder`. `agent` is `pci`.
    pub fn open(folder: &Path, agent: &StaticProgram) -> Result<Self, NodeError> {
        Ok(Self(Arc::new(Machines::open(folder, Self::NAME, agent, Reader::Root)?)))
    }

    /// What this host offers sandboxes, and the cure for what it lacks. It changes nothing.
    pub fn probe() -> Vec<Finding> {
        probe::findings()
    }
}

fn can_size_roots() -> bool {
    loop_device::is_available() && ext4::formatter().is_ok()
}

fn systemd_cgroup(machines: &Machines, machine: Id) -> Option<PathBuf> {
    cgroup::for_systemd(machines.cgroups.as_ref(), machine)
        .filter(|_| machines.pool == IdPool::Host)
}

/// In a PID namespace, `reboot(2)` ends init with one of these signals.
fn meaning(status: ExitStatus) -> End {
    match status.signal() {
        Some(libc::SIGHUP) => End::Rebooted,
        Some(libc::SIGINT) => End::PoweredOff,
        _ => End::Died(status.to_string()),
    }
}

/// Returns the guest, which is waiting for its host, and its network namespace.
fn launch(
    machines: &Machines,
    machine: &Machine,
    berth: &mut Berth,
) -> Result<(ProcessGuest, OwnedFd), NodeError> {
    let folder = berth.folder.clone();
    let root = match machine.disk_size {
        Some(size) => {
            ext4::ensure(&folder.disk(), size)?;
            Root::OnDisk(loop_device::attach(&folder.disk())?)
        }
        None => Root::InFolder(folder.layers()),
    };
    let mut command = jail::command(["/usr/bin/pci", "init", "--listen-fd", jail::LISTENER])?;
    if machine.image.as_ref().is_some_and(|it| it.has_systemd) {
        let cgroup = systemd_cgroup(machines, machine.id).ok_or_else(|| {
            let needs =
                "its image has systemd, which needs the microvm runtime, or root with cgroup v2";
            NodeError::Unavailable(needs.to_owned())
        })?;
        berth.run.cgroups.push(cgroup.clone());
        folder.record(&berth.run)?;
        let entrance = cgroup::delegate(&cgroup, berth.ids.root()).doing("delegate a cgroup")?;
        berth.cgroup_entrances.push(entrance);
        command.push(c"--systemd".to_owned());
    }
    let (console, console_end) = console()?;
    let jail = Jail {
        image: (&machines.image, machine.image.as_ref()),
        root,
        volumes: &machine.volumes,
        command,
        listener: folder.listen(AGENT_SOCKET)?.into(),
        console: console_end.as_fd(),
    };
    let (process, network) = jail.start(berth, |berth, init| berth.run.guest = Some(init))?;
    Ok((
        ProcessGuest { console: Some(console), ..ProcessGuest::new(folder, process, meaning) },
        network,
    ))
}

#[async_trait]
impl Runtime for Sandbox {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn features(&self) -> BTreeSet<Feature> {
        let limits = self.0.cgroups.as_ref().map(|_| Feature::Limits);
        let mut features = BTreeSet::from_iter(limits.into_iter().chain([Feature::HostPaths]));
        if self.0.pool == IdPool::Host && can_size_roots() {
            features.extend(self.0.disk_features());
        }
        features.extend(systemd_cgroup(&self.0, Id::default()).map(|_| Feature::Systemd));
        features
    }

    fn limitations(&self) -> Vec<String> {
        let no_limits = self.0.cgroups.is_none().then(|| cgroup::MISSING.to_owned());
        self.0.pool.limitations().into_iter().chain(no_limits).collect()
    }

    async fn start(
        &self,
        machine: &Machine,
        network: &dyn Network,
    ) -> Result<Box<dyn Guest>, NodeError> {
        let (machines, owned) = (Arc::clone(&self.0), machine.clone());
        let boot = move || machines.boot(&owned, |berth| launch(&machines, &owned, berth));
        let (guest, namespace) = jail::on_new_thread(boot).await?;
        match network.connect(&machine.id.to_string(), Plug::Namespace(namespace)).await {
            Ok(()) => Ok(Box::new(guest)),
            Err(error) => {
                Box::new(guest).finish().await;
                Err(error.into())
            }
        }
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok(self.0.list())
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        self.0.adopt(machine, meaning)
    }

    async fn consumption(&self, machine: Id) -> Result<Consumption, NodeError> {
        self.0.consumption(machine).await
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.0.erase(machine).await
    }
}
