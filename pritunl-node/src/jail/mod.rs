//! Runs a program as the first process of new namespaces, over an image.
//!
//! The host's half runs on a thread of its own with a private mount namespace, so the host never
//! sees a mount and a crash leaves none. The process is cloned early and waits, because mapping the
//! image to its ids needs its user namespace.

mod child;
pub(crate) mod loop_device;
pub(crate) mod rootfs;
pub(crate) mod seccomp;
mod volumes;

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use tokio::sync::oneshot;

use self::child::Descriptors;
pub(crate) use self::rootfs::Root;
use crate::error::Doing;
use crate::host::image::HostImage;
use crate::host::machines::Berth;
use crate::host::process::{Identity, Process};
use crate::{NodeError, RootImage, Volume};

/// The number that the program finds its listener at.
pub(crate) const LISTENER: &str = "3";

pub(crate) struct Jail<'a> {
    /// The second, if there is one, takes the place of the first.
    pub(crate) image: (&'a HostImage, Option<&'a RootImage>),
    pub(crate) root: Root,
    pub(crate) volumes: &'a [Volume],
    /// The program's path in the image, and its arguments.
    pub(crate) command: Vec<CString>,
    pub(crate) listener: OwnedFd,
    pub(crate) console: BorrowedFd<'a>,
}

/// Does work that may call [`Jail::start`], which spoils a thread for any other.
pub(crate) async fn on_new_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, NodeError> + Send + 'static,
) -> Result<T, NodeError> {
    let (done, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("launch".to_owned());
    thread.spawn(move || _ = done.send(work())).doing("start a thread")?;
    result.await.map_err(io::Error::other).doing("start the guest")?
}

pub(crate) fn command<const N: usize>(words: [&str; N]) -> Result<Vec<CString>, NodeError> {
    words.into_iter().map(CString::new).collect::<Result<_, _>>().doing("form a command")
}

impl Jail<'_> {
    /// `record` makes the process known before it runs. Returns it, and its network namespace.
    pub(crate) fn start(
        self,
        berth: &mut Berth,
        record: impl FnOnce(&mut Berth, Identity),
    ) -> Result<(Process, OwnedFd), NodeError> {
        let (gate_end, gate) = io::pipe().doing("make a pipe")?;
        let (complaints, complaints_end) = io::pipe().doing("make a pipe")?;
        let null = File::open("/dev/null").doing("open /dev/null")?;
        let descriptors = Descriptors {
            null: null.as_fd(),
            console: self.console,
            listener: self.listener.as_fd(),
            gate: gate_end.as_fd(),
            complaints: complaints_end.as_fd(),
            cgroups: berth.cgroups_to_enter(),
        };
        rootfs::isolate_this_thread()?;
        let process = child::spawn(berth, &descriptors, &self.command, &seccomp::filter()?)
            .doing("create the namespaces")?;
        drop((gate_end, complaints_end));

        let prepare = || {
            record(berth, Identity::of(process.pid).doing("identify the process")?);
            berth.folder.record(&berth.run)?;
            for map in ["uid_map", "gid_map"] {
                fs::write(process.proc_path(map), berth.ids.table())
                    .doing("map the guest's ids")?;
            }
            let namespace = |kind| File::open(process.proc_path(kind)).doing("open a namespace");
            let (users, network) = (namespace("ns/user")?, namespace("ns/net")?);
            let volumes = volumes::take(self.volumes, berth, &users)?;
            rootfs::assemble(self.image, self.root, berth.ids, &users, &volumes)?;
            release(gate, complaints).map(|()| network.into())
        };
        match prepare() {
            Ok(network) => Ok((process, network)),
            Err(error) => {
                process.end();
                Err(error)
            }
        }
    }
}

/// Lets the child go on, and waits until it has become the program or has said why not.
fn release(mut gate: io::PipeWriter, mut complaints: io::PipeReader) -> Result<(), NodeError> {
    let opened = gate.write_all(&[1]);
    let mut complaint = Vec::new();
    complaints.read_to_end(&mut complaint).doing("hear from the new process")?;
    match complaint.split_first_chunk() {
        None => opened.doing("start the new process"),
        Some((errno, action)) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(*errno)))
            .doing(String::from_utf8_lossy(action)),
    }
}
