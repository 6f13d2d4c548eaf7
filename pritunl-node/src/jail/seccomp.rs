//! The system calls that no guest may make.

use std::io;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::NodeError;
use crate::error::Doing;

/// What namespaces do not partition, and what has been the widest way into the kernel.
const DENIED: &[i64] = &[
    libc::SYS_acct,
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_delete_module,
    libc::SYS_finit_module,
    libc::SYS_init_module,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_kexec_file_load,
    libc::SYS_kexec_load,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_quotactl,
    libc::SYS_request_key,
    libc::SYS_swapoff,
    libc::SYS_swapon,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// On x86-64 the same calls can be made again with this bit set.
const X32_BIT: i64 = 0x4000_0000;

/// The denied calls fail as if the kernel lacked them, which programs know how to do without.
pub(crate) fn filter() -> Result<BpfProgram, NodeError> {
    let compile = || {
        let calls = DENIED.iter().flat_map(|call| [*call, call | X32_BIT]);
        let rules = calls.map(|call| (call, Vec::new())).collect();
        let denial = SeccompAction::Errno(libc::ENOSYS.unsigned_abs());
        let architecture = std::env::consts::ARCH.try_into()?;
        BpfProgram::try_from(SeccompFilter::new(rules, SeccompAction::Allow, denial, architecture)?)
    };
    compile().map_err(io::Error::other).doing("compile the seccomp filter")
}
