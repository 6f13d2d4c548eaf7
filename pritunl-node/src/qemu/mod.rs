//! Full machines: guests with firmware, under QEMU.

mod beside;
mod cell;
mod channel;
mod firmware;
mod guest;
mod launch;
pub(crate) mod qmp;
mod root;
mod seed;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use pritunl_control::{Consumption, Feature, Id};
use pritunl_net::{Finding, Network};

use self::firmware::Firmware;
use self::guest::QemuGuest;
use crate::error::blocking;
use crate::host::image::Reader;
use crate::host::machines::{self, Machines};
use crate::microvm::kernel::{Drivers, Kernel};
use crate::microvm::{file_server, needs};
use crate::{Channel, Guest, Machine, NodeError, Runtime, StaticProgram};

/// Each with the Debian package that has it.
const QEMU: Program = ("qemu-system-x86_64", "qemu-system-x86");
const QEMU_IMG: Program = ("qemu-img", "qemu-utils");
const SWTPM: Program = ("swtpm", "swtpm");

const PCI: Drivers = Drivers {
    needed: &["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "virtiofs"],
    cure: "install linux-image-amd64, name a kernel with `--qemu-kernel`, or use a disk image",
};

type Program = (&'static str, &'static str);

/// The `qemu` [`Runtime`]: each guest is a PC, in a confined process of its own.
///
/// It boots disk images, and has UEFI, secure boot, a TPM and a screen. The process must be root,
/// or have entered a [`UserNamespace`](crate::UserNamespace).
#[derive(Debug, Clone)]
pub struct Qemu {
    folder: PathBuf,
    agent: StaticProgram,
    kernel: Option<PathBuf>,
    may_emulate: bool,
    /// Opened when first needed, as most hosts have no full machine.
    machines: Arc<Mutex<Option<Arc<Machines>>>>,
}

/// A confined process sees only `/usr`, so a program elsewhere does not count.
fn find((name, package): Program) -> Result<PathBuf, String> {
    let mut places =
        ["/usr/local/bin", "/usr/bin"].into_iter().map(|it| PathBuf::from(it).join(name));
    places
        .find(|it| it.is_file())
        .ok_or(format!("{name} is not installed; on Debian it is in {package}"))
}

/// Whether guests run under KVM, and not by emulation.
fn has_kvm(may_emulate: bool) -> Result<bool, String> {
    match needs::kvm() {
        Err(why) if !may_emulate => Err(format!("{why}; `--emulate` does without, slowly")),
        kvm => Ok(kvm.is_ok()),
    }
}

impl Qemu {
    pub(crate) const NAME: &str = "qemu";

    /// Keeps its machines in `folder`, which no other runtime may use. `agent` is `pci`.
    pub fn new(folder: impl Into<PathBuf>, agent: &StaticProgram) -> Self {
        let (folder, agent, machines) = (folder.into(), agent.clone(), Arc::default());
        Self { folder, agent, kernel: None, may_emulate: false, machines }
    }

    /// Boots images that are not disks with this kernel, and not the distribution's newest.
    #[must_use]
    pub fn kernel(self, kernel: Option<PathBuf>) -> Self {
        Self { kernel, ..self }
    }

    /// Lets it emulate the processor where there is no KVM. That is slow, and a weaker barrier.
    #[must_use]
    pub fn emulate(self, may_emulate: bool) -> Self {
        Self { may_emulate, ..self }
    }

    /// A runtime that gives this one the full machines, and `usual` all others.
    pub fn beside(self, usual: Arc<dyn Runtime>) -> Arc<dyn Runtime> {
        Arc::new(beside::Beside { usual, qemu: self })
    }

    /// Each thing that it needs of this host for one purpose or another, and the cure if that is
    /// missing.
    pub fn probe() -> Vec<Finding> {
        let path = |it: PathBuf| it.display().to_string();
        needs::findings([
            ("QEMU", find(QEMU).map(path)),
            ("disk images", find(QEMU_IMG).map(path)),
            ("UEFI", Firmware::find(false).map(|it| path(it.code.filename))),
            ("secure boot", Firmware::find(true).map(|it| path(it.code.filename))),
            ("TPM", find(SWTPM).map(path)),
            ("guest kernel", Kernel::choose(None, &PCI).map(|it| path(it.image))),
        ])
    }

    /// Fails unless it can boot some guest here. Returns whether that is under KVM.
    pub(crate) fn check(&self) -> Result<bool, NodeError> {
        let able = find(QEMU).and_then(|_| needs::taps()).and_then(|()| has_kvm(self.may_emulate));
        able.map_err(|why| NodeError::Unavailable(format!("cannot run full machines: {why}")))
    }

    fn has(&self, machine: Id) -> bool {
        machines::folder_of(&self.folder, machine).open().is_ok()
    }

    fn open(&self) -> Result<Arc<Machines>, NodeError> {
        let mut opened = self.machines.lock().unwrap_or_else(PoisonError::into_inner);
        let machines = match opened.take() {
            Some(machines) => machines,
            None => {
                Machines::open(&self.folder, Self::NAME, &self.agent, Reader::Unprivileged)?.into()
            }
        };
        Ok(Arc::clone(opened.insert(machines)))
    }

    /// What no other runtime has.
    fn own_features(&self) -> Vec<Feature> {
        let parts = [
            Some(Feature::FullMachine),
            Firmware::find(false).ok().map(|_| Feature::Uefi),
            find(SWTPM).ok().map(|_| Feature::Tpm),
        ];
        parts.into_iter().flatten().filter(|_| self.check().is_ok()).collect()
    }
}

#[async_trait]
impl Runtime for Qemu {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn features(&self) -> BTreeSet<Feature> {
        let disks = self.open().into_iter().flat_map(|it| Vec::from_iter(it.disk_features()));
        let host_paths = file_server::program().map(|_| Feature::HostPaths);
        let always = [Feature::Limits, Feature::DiskLimits, Feature::Systemd];
        disks.chain(host_paths).chain(always).chain(self.own_features()).collect()
    }

    fn limitations(&self) -> Vec<String> {
        let emulation = "Full machines are emulated, which is slow and a weaker barrier than KVM.";
        Vec::from_iter(matches!(self.check(), Ok(false)).then(|| emulation.to_owned()))
    }

    async fn start(
        &self,
        machine: &Machine,
        network: &dyn Network,
    ) -> Result<Box<dyn Guest>, NodeError> {
        let has_kvm = self.check()?;
        let tap = network.connect_tap(&machine.id.to_string()).await?;
        let (qemu, machine) = (self.clone(), machine.clone());
        QemuGuest::attach(blocking(move || launch::launch(&qemu, &machine, tap, has_kvm)).await?)
            .await
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok(machines::ids_in(&self.folder))
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        let Some(guest) = self.open()?.find(machine, guest::meaning)? else { return Ok(None) };
        let attached = QemuGuest::attach(guest).await;
        Ok(attached.inspect_err(|error| tracing::warn!("ended machine {machine}: {error}")).ok())
    }

    async fn screen(&self, machine: Id) -> Result<Box<dyn Channel>, NodeError> {
        let folder = machines::folder_of(&self.folder, machine);
        folder.running()?.ok_or(NodeError::NotRunning)?;
        guest::screen(&folder).await
    }

    async fn consumption(&self, machine: Id) -> Result<Consumption, NodeError> {
        self.open()?.consumption(machine).await
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.open()?.erase(machine).await
    }
}
