//! Which runtime a host uses.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::host::machines::runtime_in_use;
use crate::{
    MicroVm, MicroVmHost, MicroVmOptions, NodeError, Qemu, Runtime, Sandbox, StaticProgram,
};

/// What the operator wants guests to run on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preference {
    /// MicroVMs, or nothing.
    MicroVm,
    /// Sandboxes.
    Sandbox,
    /// Full machines, for every unit.
    Qemu,
    /// What the existing machines were made on; else microVMs if the host can; else sandboxes.
    Best,
}

/// A runtime, and why it is that one.
#[non_exhaustive]
pub struct Choice {
    /// The runtime, open.
    pub runtime: Arc<dyn Runtime>,
    /// A clause that can follow its name, such as "as asked".
    pub reason: String,
}

impl Preference {
    /// Opens a runtime in `folder`.  Whichever it is,
    /// `qemu` runs the units that ask for a full machine.
    ///
    /// A root made by one runtime cannot boot on another, so asking for that is an error.
    pub fn choose(
        self,
        folder: &Path,
        options: &MicroVmOptions,
        agent: &StaticProgram,
        monitor: &StaticProgram,
        qemu: Qemu,
    ) -> Result<Choice, NodeError> {
        let sandbox = |reason: String| {
            Ok(Choice {
                runtime: qemu.clone().beside(Arc::new(Sandbox::open(folder, agent)?)),
                reason,
            })
        };
        let micro_vm = |host: MicroVmHost, reason: &str| {
            let reason = format!("{reason}, with the kernel {}", host.kernel().display());
            Ok(Choice {
                runtime: qemu
                    .clone()
                    .beside(Arc::new(MicroVm::open(folder, host, agent, monitor)?)),
                reason,
            })
        };
        let required_host = || {
            let explain = |why| NodeError::Unavailable(format!("cannot run microVMs: {why}"));
            MicroVmHost::find(options).map_err(explain)
        };
        const AS_BEFORE: &str = "which the existing deployments were made on";
        match (self, runtime_in_use(folder)?.as_deref()) {
            (Self::Sandbox, None | Some(Sandbox::NAME)) => sandbox("as asked".to_owned()),
            (Self::MicroVm, None | Some(MicroVm::NAME)) => micro_vm(required_host()?, "as asked"),
            (Self::Qemu, None) => qemu
                .check()
                .map(|_| Choice { runtime: Arc::new(qemu), reason: "as asked".to_owned() }),
            (Self::Best, Some(Sandbox::NAME)) => sandbox(AS_BEFORE.to_owned()),
            (Self::Best, Some(MicroVm::NAME)) => micro_vm(required_host()?, AS_BEFORE),
            (Self::Best, None) => match MicroVmHost::find(options) {
                Ok(host) => micro_vm(host, "as this host has KVM"),
                Err(why) => sandbox(format!("as microVMs cannot run here: {why}")),
            },
            (_, Some(other)) => Err(NodeError::Unavailable(format!(
                "the deployments here were made on the {other} runtime, and can boot on no other; \
                 destroy them first, or use another state folder"
            ))),
        }
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Choice");
        fields.field("runtime", &self.runtime.name()).field("reason", &self.reason).finish()
    }
}
