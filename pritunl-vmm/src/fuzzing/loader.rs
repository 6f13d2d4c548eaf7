//! Any file, offered as a kernel.

use std::fs::File;
use std::io::Write;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::{Kernel, KernelFault, MIB, Vm, VmError, memory};

/// Loads `bytes` as a kernel. Whatever passes the checks must then load.
pub fn loader(bytes: &[u8]) {
    const MEMORY_MIB: u32 = 32;
    let mut file = File::from(memfd_create("kernel", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    let builder = match Kernel::try_from(file) {
        Ok(kernel) => Vm::builder(kernel).memory_mib(MEMORY_MIB),
        Err(VmError::Kernel(KernelFault::Read(error))) => panic!("blamed the disk: {error}"),
        Err(_) => return,
    };
    if let Ok(boot) = builder.plan_boot() {
        let mut memory = memory::allocate(u64::from(MEMORY_MIB) * MIB, false).unwrap();
        boot.load(&mut memory).unwrap();
    }
}
