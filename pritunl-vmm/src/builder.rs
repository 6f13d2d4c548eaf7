//! Describes a guest, then puts it together.

use std::fmt;
use std::io::Write;

use kvm_ioctls::{Kvm, VmFd};

use crate::arch::{Boot, Hardware, Processor};
use crate::equipment::Equipment;
use crate::{Device, Initramfs, Kernel, MIB, Vm, VmError, kvm, memory};

/// A guest that has not started yet. Made by [`Vm::builder`].
#[must_use]
pub struct VmBuilder {
    kernel: Kernel,
    initramfs: Option<Initramfs>,
    command_line: String,
    vcpus: u32,
    memory_mib: u32,
    pub(crate) equipment: Equipment,
}

impl VmBuilder {
    pub(crate) fn new(kernel: Kernel) -> Self {
        Self {
            kernel,
            initramfs: None,
            command_line: String::new(),
            vcpus: 1,
            memory_mib: 128,
            equipment: Equipment::default(),
        }
    }

    /// The first root file system: an [`Initramfs`] or an open `File`.
    pub fn initramfs(mut self, initramfs: impl Into<Initramfs>) -> Self {
        self.initramfs = Some(initramfs.into());
        self
    }

    /// Kernel arguments, in printable ASCII. They follow the monitor's own, and so override them.
    pub fn command_line(mut self, arguments: impl Into<String>) -> Self {
        self.command_line = arguments.into();
        self
    }

    /// From 1 to 32.
    pub fn vcpus(mut self, count: u32) -> Self {
        self.vcpus = count;
        self
    }

    /// The size of the guest's memory. The host pays only for what the guest touches.
    pub fn memory_mib(mut self, size: u32) -> Self {
        self.memory_mib = size;
        self
    }

    /// Gives the guest a serial console, whose output goes to `writer`.
    ///
    /// The writer is called from a thread of its own, and dropped when the guest ends. The guest
    /// never waits for it: what it fails to take, or leaves more than 256 KiB behind, is lost.
    pub fn console(mut self, writer: impl Write + Send + 'static) -> Self {
        self.equipment.console = Some(Box::new(writer));
        self
    }

    /// Adds one of up to 64 virtio devices. The guest finds them in this order.
    pub fn device(mut self, device: impl Into<Device>) -> Self {
        self.equipment.devices.push(device.into());
        self
    }

    /// Boots the guest.
    ///
    /// # Errors
    /// If the description is wrong, which is checked first, or the host cannot run it.
    pub fn start(self) -> Result<Vm, VmError> {
        self.check()?;
        self.assemble(kvm::open()?).inspect(Vm::launch)
    }

    /// Finds every fault that can be found without KVM.
    pub(crate) fn check(&self) -> Result<(), VmError> {
        self.equipment.check(self.vcpus.into())?;
        self.plan_boot().map(drop)
    }

    pub(crate) fn plan_boot(&self) -> Result<Boot<'_>, VmError> {
        let hardware = Hardware {
            vcpus: self.vcpus,
            memory: self.memory_size(),
            devices: self.equipment.devices.len(),
            console: self.equipment.console.is_some(),
        };
        Boot::plan(&self.kernel, self.initramfs.as_ref(), &self.command_line, hardware)
    }

    fn memory_size(&self) -> u64 {
        u64::from(self.memory_mib) * MIB
    }

    /// Builds a checked guest, with all its threads, but runs none of its code. Opens no path.
    pub(crate) fn assemble(self, kvm: Kvm) -> Result<Vm, VmError> {
        let processor = Processor::of(&kvm)?;
        let most = processor.most_memory_mib();
        VmError::check_limit("MiB of memory", self.memory_mib.into(), 1..=most)?;
        let shared = self.equipment.devices.iter().any(Device::needs_shared_memory);
        let mut memory = memory::allocate(self.memory_size(), shared)?;
        let entry = self.plan_boot()?.load(&mut memory)?;
        let make_vcpus = |vm: &VmFd, processor: &Processor| {
            let vcpus = processor.create_vcpus(vm, self.vcpus as usize)?;
            entry.apply(&vcpus).map(|()| vcpus)
        };
        self.equipment.assemble((&kvm, processor), memory, None, make_vcpus)
    }
}

impl fmt::Debug for VmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VmBuilder")
            .field("vcpus", &self.vcpus)
            .field("memory_mib", &self.memory_mib)
            .field("devices", &self.equipment.devices.len())
            .finish_non_exhaustive()
    }
}
