//! The system calls that are left to the monitor once its guest runs.

use std::collections::BTreeMap;
use std::io;

use kvm_bindings::KVMIO;
use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use vmm_sys_util::ioctl::{_IOC_NONE, ioctl_expr};

use super::{Config, MonitorError, Seccomp, signals};
use crate::arch::syscalls::{ARCHITECTURE, SAVING_IOCTLS};
use crate::virtio;

const KVM_RUN: u64 = ioctl_expr(_IOC_NONE, KVMIO, 0x80, 0);
const KVM_KVMCLOCK_CTRL: u64 = ioctl_expr(_IOC_NONE, KVMIO, 0xad, 0);

/// Allowed with any arguments, beside those of the devices.
const SYSCALLS: &[c_long] = &[
    // Events, the console and error messages.
    libc::SYS_close,
    libc::SYS_read,
    libc::SYS_write,
    // Locks and timeouts.
    libc::SYS_clock_gettime,
    libc::SYS_futex,
    libc::SYS_restart_syscall,
    // The allocator.
    libc::SYS_brk,
    libc::SYS_madvise,
    libc::SYS_mremap,
    libc::SYS_munmap,
    // Kicks and signal handlers.
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_rt_sigtimedwait,
    // Threads that are still starting, or are ending.
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_rseq,
    libc::SYS_sched_getaffinity,
    libc::SYS_set_robust_list,
    libc::SYS_sigaltstack,
];

/// Keeps glibc to one heap. With more it reads files under `/proc` and `/sys` at odd moments, and
/// each holds pages of its own.
pub(super) fn tame_allocator() {
    // SAFETY: this only sets a limit inside the allocator.
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Filters every thread of the process.
pub(super) fn apply(config: &Config) -> Result<(), MonitorError> {
    signals::report_violations()?;
    compile(config)
        .map_err(seccompiler::Error::from)
        .and_then(|program| seccompiler::apply_filter_all_threads(&program))
        .map_err(io::Error::other)
        .map_err(MonitorError::confining("install the seccomp filter"))
}

fn compile(config: &Config) -> Result<BpfProgram, BackendError> {
    let rule = |argument, test, value| {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?;
        SeccompRule::new(vec![condition])
    };
    let one_of = |argument, values: &[u64]| -> Result<Vec<_>, _> {
        let rules = values.iter();
        rules.map(|value| rule(argument, SeccompCmpOp::Eq, *value)).collect()
    };
    let not_executable = rule(2, SeccompCmpOp::MaskedEq(libc::PROT_EXEC as u64), 0)?;
    let mut requests = [&[KVM_RUN, KVM_KVMCLOCK_CTRL], virtio::IOCTLS].concat();
    let mut calls = [SYSCALLS, virtio::SYSCALLS].concat();
    if !config.folders.is_empty() {
        calls.extend(virtio::FOLDER_SYSCALLS);
    }
    if config.save_fd.is_some() {
        calls.extend([libc::SYS_fstat, libc::SYS_pwrite64]);
        #[expect(clippy::cast_possible_truncation, reason = "the structures are small")]
        requests.extend(
            SAVING_IOCTLS.map(|(way, number, size)| ioctl_expr(way, KVMIO, number, size as u32)),
        );
    }
    // `F_SETOWN` and its kin would let the monitor signal other processes.
    let commands = [libc::F_GETFD, libc::F_GETFL, libc::F_SETFL, libc::F_DUPFD_CLOEXEC];

    let mut rules: BTreeMap<_, _> = calls.into_iter().map(|call| (call, Vec::new())).collect();
    rules.extend([
        (libc::SYS_ioctl, one_of(1, &requests)?),
        (libc::SYS_fcntl, one_of(1, &commands.map(|command| command as u64))?),
        (libc::SYS_mmap, vec![not_executable.clone()]),
        (libc::SYS_mprotect, vec![not_executable]),
        (libc::SYS_prctl, one_of(0, &[libc::PR_SET_NAME as u64])?),
        (libc::SYS_tgkill, one_of(0, &[std::process::id().into()])?),
    ]);
    let otherwise = match config.seccomp {
        Seccomp::Enforce => SeccompAction::Trap,
        Seccomp::Log => SeccompAction::Log,
    };
    SeccompFilter::new(rules, otherwise, SeccompAction::Allow, ARCHITECTURE)?.try_into()
}
