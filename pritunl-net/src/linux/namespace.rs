//! Threads that live in other network namespaces.
//!
//! A thread never comes back: without privilege it could not.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};
use tokio::sync::oneshot;

/// `None` ends the thread.
type Job = Option<Box<dyn FnOnce() + Send>>;

/// A network namespace with a thread inside, to make sockets and processes there.
pub(super) struct Namespace {
    fd: OwnedFd,
    door: Door,
    thread: Option<JoinHandle<()>>,
}

/// A way to reach a [`Namespace`] that does not keep it alive.
#[derive(Clone)]
pub(super) struct Door(Arc<mpsc::Sender<Job>>);

impl PartialEq for Door {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) fn current() -> io::Result<File> {
    File::open("/proc/thread-self/ns/net")
}

fn enter(namespace: BorrowedFd<'_>) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace, Some(LinkNameSpaceType::Network))?)
}

fn gone() -> io::Error {
    io::Error::other("the namespace's thread has ended")
}

/// Runs one job in somebody else's namespace.
pub(super) fn visit<T: Send>(
    namespace: BorrowedFd<'_>,
    job: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    thread::scope(|scope| {
        let visitor =
            thread::Builder::new().spawn_scoped(scope, || enter(namespace).and_then(|()| job()))?;
        visitor.join().map_err(|_| gone())?
    })
}

impl Namespace {
    #[allow(unsafe_code)]
    pub(super) fn create() -> io::Result<Self> {
        // SAFETY: only unsharing the descriptor table could invalidate what other threads hold.
        Self::start(|| Ok(unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?))
    }

    pub(super) fn join(namespace: OwnedFd) -> io::Result<Self> {
        Self::start(move || enter(namespace.as_fd()))
    }

    fn start(arrive: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<Self> {
        let (door, jobs) = mpsc::channel::<Job>();
        let (report, arrival) = mpsc::channel();
        let thread = thread::Builder::new().name("pritunl-net".into()).spawn(move || {
            let _ = report.send(arrive().and_then(|()| current()));
            while let Ok(Some(job)) = jobs.recv() {
                job();
            }
        })?;
        let fd = arrival.recv().map_err(|_| gone())??.into();
        Ok(Self { fd, door: Door(Arc::new(door)), thread: Some(thread) })
    }

    /// Runs a job inside, and blocks until it is done.
    pub(super) fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let (report, outcome) = mpsc::channel();
        self.door.post(move || drop(report.send(job())));
        outcome.recv().map_err(|_| gone())
    }

    pub(super) fn door(&self) -> Door {
        self.door.clone()
    }
}

impl AsFd for Namespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.door.0.send(None);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Door {
    /// A job that cannot be delivered is dropped, which its caller sees as a closed channel.
    fn post(&self, job: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Some(Box::new(job)));
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (report, outcome) = oneshot::channel();
        self.post(move || drop(report.send(job())));
        outcome.await.map_err(|_| gone())?
    }
}
