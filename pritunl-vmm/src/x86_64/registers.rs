//! The state in which processors start.

use kvm_bindings::{Msrs, kvm_msr_entry, kvm_regs, kvm_segment};
use kvm_ioctls::VcpuFd;
use vm_memory::GuestMemoryMmap;

use super::layout::{BOOT_INFO, BOOT_STACK_TOP, GDT, PAGE_TABLES};
use crate::error::During;
use crate::{VmError, memory};

const CR0_PROTECTED: u64 = 1;
const CR0_PAGING: u64 = 1 << 31;
const CR4_PAE: u64 = 1 << 5;
const EFER_LONG_MODE: u64 = 1 << 8 | 1 << 10;
const RFLAGS_RESERVED: u64 = 1 << 1;

/// Flat descriptors, at the selectors that Linux's boot protocol names.
const CODE_SELECTOR: u16 = 0x10;
const DATA_SELECTOR: u16 = 0x18;
const CODE_32: u64 = 0x00cf_9b00_0000_ffff;
const CODE_64: u64 = 0x00af_9b00_0000_ffff;
const DATA: u64 = 0x00cf_9300_0000_ffff;

/// What firmware would have set: without them Linux shuns fast string copies and caching.
const FIRMWARE_MSRS: [(u32, u64); 2] = [
    // IA32_MISC_ENABLE: fast strings; no branch trace store, no event sampling.
    (0x1a0, 1 | 1 << 11 | 1 << 12),
    // IA32_MTRR_DEF_TYPE: enabled, write-back.
    (0x2ff, 1 << 11 | 6),
];

/// Where and how the first processor enters the kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(super) address: u64,
    pub(super) mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Protected,
    Long,
}

impl Mode {
    pub(super) fn write_tables(self, memory: &GuestMemoryMmap) -> Result<(), VmError> {
        let write = |address, entries: &[u64]| {
            let bytes: Vec<u8> = entries.iter().flat_map(|e| e.to_le_bytes()).collect();
            memory::write(memory, address, &bytes)
        };
        if self == Self::Protected {
            return write(GDT, &[0, 0, CODE_32, DATA]);
        }
        // Maps the first 2 GiB to themselves, in 2 MiB pages.
        const WRITABLE: u64 = 0b11;
        const LARGE: u64 = 1 << 7;
        let table = |index: u64| PAGE_TABLES + index * 4096;
        let pages: Vec<u64> = (0..1024).map(|n| n << 21 | LARGE | WRITABLE).collect();
        write(table(0), &[table(1) | WRITABLE])?;
        write(table(1), &[table(2) | WRITABLE, table(3) | WRITABLE])?;
        write(table(2), &pages)?;
        write(GDT, &[0, 0, CODE_64, DATA])
    }
}

impl Entry {
    /// The first starts here; the others wait for it to wake them.
    pub(crate) fn apply(self, vcpus: &[VcpuFd]) -> Result<(), VmError> {
        vcpus.iter().try_for_each(set_firmware_msrs)?;
        let vcpu = &vcpus[0];
        let long = self.mode == Mode::Long;
        let data = kvm_segment {
            selector: DATA_SELECTOR,
            limit: u32::MAX,
            type_: 0b0011,
            present: 1,
            s: 1,
            g: 1,
            db: 1,
            ..Default::default()
        };
        let mut special = vcpu.get_sregs().during("read a vCPU's registers")?;
        special.cs = kvm_segment {
            selector: CODE_SELECTOR,
            type_: 0b1011,
            l: long.into(),
            db: (!long).into(),
            ..data
        };
        [special.ds, special.es, special.fs, special.gs, special.ss] = [data; 5];
        special.gdt.base = GDT;
        special.gdt.limit = DATA_SELECTOR + 7;
        special.idt.limit = 0;
        special.cr0 = CR0_PROTECTED;
        if long {
            special.cr0 |= CR0_PAGING;
            special.cr3 = PAGE_TABLES;
            special.cr4 = CR4_PAE;
            special.efer = EFER_LONG_MODE;
        }
        vcpu.set_sregs(&special).during("set a vCPU's mode")?;

        // PVH looks in rbx, and Linux's own protocol in rsi.
        vcpu.set_regs(&kvm_regs {
            rip: self.address,
            rsp: BOOT_STACK_TOP,
            rbx: BOOT_INFO,
            rsi: BOOT_INFO,
            rflags: RFLAGS_RESERVED,
            ..Default::default()
        })
        .during("set a vCPU's registers")
    }
}

fn set_firmware_msrs(vcpu: &VcpuFd) -> Result<(), VmError> {
    const ACT: &str = "set a vCPU's model-specific registers";
    let entries =
        FIRMWARE_MSRS.map(|(index, data)| kvm_msr_entry { index, data, ..Default::default() });
    let msrs = Msrs::from_entries(&entries).map_err(std::io::Error::other);
    if vcpu.set_msrs(&msrs.during(ACT)?).during(ACT)? < entries.len() {
        return Err(std::io::ErrorKind::Unsupported).during(ACT);
    }
    Ok(())
}
