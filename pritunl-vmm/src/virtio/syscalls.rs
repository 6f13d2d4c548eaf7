//! What the devices ask of the kernel while the guest runs, for a seccomp allow-list.

use libc::c_long;

pub(crate) const SYSCALLS: &[c_long] = &[
    // Every device.
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
    libc::SYS_sched_yield,
    // Block.
    libc::SYS_fallocate,
    libc::SYS_fdatasync,
    libc::SYS_preadv,
    libc::SYS_pwritev,
    // Net.
    libc::SYS_readv,
    libc::SYS_writev,
    // Vsock and shared folders.
    libc::SYS_accept4,
    libc::SYS_recvmsg,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_shutdown,
    // Entropy.
    libc::SYS_getrandom,
];

/// Those that a read-only folder adds.
pub(crate) const FOLDER_SYSCALLS: &[c_long] = &[
    libc::SYS_fstat,
    libc::SYS_getdents64,
    libc::SYS_lseek,
    libc::SYS_openat2,
    libc::SYS_readlinkat,
];

/// The requests given to `ioctl`.
pub(crate) const IOCTLS: &[u64] = &[libc::FIONBIO, libc::TUNSETOFFLOAD];
