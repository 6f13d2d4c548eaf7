//! What the devices ask of the kernel once they are built, for a seccomp allow-list.
//!
//! Threads, locks and the allocator are the standard library's, and are not listed.

use libc::c_long;

/// System calls made by `MmioDevice::new` and after it.
pub(crate) const SYSCALLS: &[c_long] = &[
    // Every device.
    libc::SYS_clock_gettime,
    libc::SYS_close,
    libc::SYS_epoll_create1,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_wait,
    libc::SYS_eventfd2,
    libc::SYS_fcntl,
    libc::SYS_ioctl,
    libc::SYS_write,
    // Block.
    libc::SYS_fallocate,
    libc::SYS_fdatasync,
    libc::SYS_preadv,
    libc::SYS_pwrite64,
    libc::SYS_pwritev,
    // Net.
    libc::SYS_readv,
    libc::SYS_writev,
    // Vsock. `UnixVsock::accept` would add `socket` and `connect`.
    libc::SYS_accept4,
    libc::SYS_ppoll,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_shutdown,
    // Entropy.
    libc::SYS_getrandom,
    // Balloon: `MADV_DONTNEED` and `MADV_REMOVE`.
    libc::SYS_madvise,
    // Shared folders.
    libc::SYS_recvmsg,
    libc::SYS_sched_yield,
];

/// The requests given to `ioctl`.
pub(crate) const IOCTLS: &[u64] = &[libc::FIONBIO, libc::TUNSETOFFLOAD, libc::TUNSETVNETHDRSZ];
