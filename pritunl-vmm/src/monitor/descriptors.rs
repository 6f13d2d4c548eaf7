//! Takes the descriptors that the monitor was meant to inherit, and closes the rest.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use super::MonitorError;

const FIRST: RawFd = 3;

/// Returns the `wanted` descriptors, by their numbers.
///
/// # Safety
/// Nothing may own a descriptor above 2.
pub(super) unsafe fn take_only(wanted: &[RawFd]) -> Result<BTreeMap<RawFd, OwnedFd>, MonitorError> {
    let mut sorted = wanted.to_vec();
    sorted.sort_unstable();
    let mut next = FIRST;
    for fd in sorted {
        // SAFETY: this only asks whether the descriptor is open.
        if fd < next || unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
            return Err(MonitorError::Descriptor(fd));
        }
        // SAFETY: nothing owns them, and none is wanted.
        unsafe { close_between(next, fd) }?;
        next = fd + 1;
    }
    // SAFETY: as above.
    unsafe { close_between(next, RawFd::MAX) }?;
    // SAFETY: each is open, named once, and owned by nothing else.
    Ok(wanted.iter().map(|&fd| (fd, unsafe { OwnedFd::from_raw_fd(fd) })).collect())
}

/// # Safety
/// Nothing may own a descriptor in `first..end`.
unsafe fn close_between(first: RawFd, end: RawFd) -> Result<(), MonitorError> {
    // SAFETY: the caller's promise.
    if first < end && unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) } != 0 {
        let error = io::Error::last_os_error();
        return Err(MonitorError::confining("close stray descriptors")(error));
    }
    Ok(())
}
