//! Waiting for descriptors and deadlines. Every part of the guest names what it waits for, and
//! then acts on what became ready without ever blocking, so that one thread serves them all.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

#[derive(Default)]
pub(super) struct Watch<'a> {
    fds: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

impl<'a> Watch<'a> {
    pub(super) fn readable(&mut self, fd: &'a impl AsFd) {
        self.fds.push(PollFd::new(fd, PollFlags::IN));
    }

    pub(super) fn writable(&mut self, fd: &'a impl AsFd) {
        self.fds.push(PollFd::new(fd, PollFlags::OUT));
    }

    pub(super) fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    /// A wait that fails finds nothing ready, and the caller's loop comes round again.
    pub(super) fn wait(mut self) -> Ready {
        let left = self.deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        if poll(&mut self.fds, timeout.as_ref()).is_err_and(|error| error != Errno::INTR) {
            // The kernel is short of memory, and spinning would not help it.
            std::thread::sleep(Duration::from_millis(10));
        }
        let ready = self.fds.iter().filter(|fd| !fd.revents().is_empty());
        Ready(ready.map(|fd| fd.as_fd().as_raw_fd()).collect())
    }
}

/// The descriptors worth trying. It is a hint: a number may have been reused since.
pub(super) struct Ready(Vec<RawFd>);

impl Ready {
    pub(super) fn has(&self, fd: &impl AsFd) -> bool {
        self.0.contains(&fd.as_fd().as_raw_fd())
    }
}

pub(super) fn is_readable(fd: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

/// What one read or write on a non-blocking descriptor came to.
pub(super) enum Transfer {
    Bytes(usize),
    Later,
    Closed,
}

impl From<io::Result<usize>> for Transfer {
    fn from(result: io::Result<usize>) -> Self {
        match result.map_err(|error| error.kind()) {
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => Self::Later,
            Ok(0) | Err(_) => Self::Closed,
            Ok(count) => Self::Bytes(count),
        }
    }
}
