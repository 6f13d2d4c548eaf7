//! Opening KVM.

use std::io::{self, ErrorKind};

use kvm_ioctls::Kvm;

use crate::{KvmFault, VmError, arch};

/// Checks that this user can run guests here, with hardware support.
///
/// # Errors
/// [`VmError::Kvm`], whose source names the cure.
pub fn probe() -> Result<(), VmError> {
    open()?;
    Ok(())
}

pub(crate) fn open() -> Result<Kvm, KvmFault> {
    // Paravirtual KVMs open and create VMs without hardware support, but cannot boot Linux.
    if !arch::host_has_virtualization() {
        return Err(KvmFault::NoHardware);
    }
    let kvm = Kvm::new().map_err(|error| open_fault(error.into()))?;
    match arch::NEEDED_CAPABILITIES.iter().find(|(cap, _)| !kvm.check_extension(*cap)) {
        Some((_, name)) => Err(KvmFault::Lacks(name)),
        None => Ok(kvm),
    }
}

fn open_fault(error: io::Error) -> KvmFault {
    match error.kind() {
        ErrorKind::NotFound => KvmFault::Missing,
        ErrorKind::PermissionDenied => KvmFault::Denied,
        _ => KvmFault::Open(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unopenable_device_names_the_cure() {
        let message = |errno| open_fault(io::Error::from_raw_os_error(errno)).to_string();
        assert!(message(libc::ENOENT).contains("load kvm_intel or kvm_amd"));
        assert!(message(libc::EACCES).contains("kvm group"));
        assert!(message(libc::ENODEV).contains("kernel log"));
    }
}
