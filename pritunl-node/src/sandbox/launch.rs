//! The host's half of a boot.
//!
//! It runs on a thread of its own with a private mount namespace, so the host never sees a mount
//! and a crash leaves none. The guest's first process is cloned early and waits, because mapping
//! the image to its ids needs its user namespace.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::pipe::{PipeFlags, pipe_with};
use tokio::sync::oneshot;

use super::child::{self, Descriptors};
use super::guest::{Folder, Run, SandboxGuest};
use super::ids::IdMap;
use super::{Shared, disk, rootfs};
use crate::error::Doing;
use crate::host::process::{Identity, Process};
use crate::{Machine, NodeError};

/// Returns the guest, which is waiting for its host, and its network namespace.
pub(super) async fn launch(
    shared: Arc<Shared>,
    machine: Machine,
) -> Result<(SandboxGuest, OwnedFd), NodeError> {
    let (done, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("sandbox-launch".to_owned());
    thread.spawn(move || _ = done.send(launch_here(&shared, &machine))).doing("start a thread")?;
    result.await.map_err(io::Error::other).doing("start the sandbox")?
}

fn launch_here(shared: &Shared, machine: &Machine) -> Result<(SandboxGuest, OwnedFd), NodeError> {
    let folder = shared.folder(machine.id);
    let ids = shared.id_map(machine.id)?;
    let listener = folder.listen()?;
    let (console, console_end) =
        pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).doing("make a pipe")?;
    let (gate_end, gate) = io::pipe().doing("make a pipe")?;
    let (complaints, complaints_end) = io::pipe().doing("make a pipe")?;
    let null = File::open("/dev/null").doing("open /dev/null")?;

    rootfs::isolate_this_thread()?;
    let cgroups = shared.cgroups.as_ref().map(|it| it.create(machine)).transpose()?;
    let descriptors = Descriptors {
        null: null.into(),
        console: console_end,
        listener: listener.into(),
        gate: gate_end.into(),
        complaints: complaints_end.into(),
        cgroups: cgroups.into_iter().flatten().map(OwnedFd::from).collect(),
    };
    let process = child::spawn(descriptors, &shared.filter).doing("create the namespaces")?;
    let guest = SandboxGuest::new(folder.clone(), process, Some(console));

    let boot = Boot { shared, machine, folder: &folder, ids, process: guest.process() };
    match boot.prepare().and_then(|network| release(gate, complaints).map(|()| network)) {
        Ok(network) => Ok((guest, network)),
        Err(error) => {
            guest.end();
            Err(error)
        }
    }
}

struct Boot<'a> {
    shared: &'a Shared,
    machine: &'a Machine,
    folder: &'a Folder,
    ids: IdMap,
    process: &'a Process,
}

impl Boot<'_> {
    fn prepare(&self) -> Result<OwnedFd, NodeError> {
        let Self { shared, machine, folder, ids, process } = *self;
        let cgroups = shared.cgroups.iter().flat_map(|it| it.folders(machine)).collect();
        let identity = Identity::of(process.pid).doing("identify the guest's process")?;
        folder.record(&Run { process: identity, cgroups })?;

        for map in ["uid_map", "gid_map"] {
            fs::write(process.proc_path(map), ids.table()).doing("map the guest's ids")?;
        }
        let namespace = |kind| File::open(process.proc_path(kind)).doing("open a namespace");
        let (users, network) = (namespace("ns/user")?, namespace("ns/net")?);

        let disk = machine.disk_size.map(|size| disk::attach(shared, &folder.disk(), size));
        let layers = match disk.transpose()? {
            Some(device) => rootfs::Layers::Disk(device),
            None => rootfs::Layers::Folder(folder.layers()),
        };
        rootfs::assemble(&shared.image, layers, ids, &users)?;
        Ok(network.into())
    }
}

/// Lets the child go on, and waits until it has become the agent or has said why not.
fn release(mut gate: io::PipeWriter, mut complaints: io::PipeReader) -> Result<(), NodeError> {
    let opened = gate.write_all(&[1]);
    let mut complaint = Vec::new();
    complaints.read_to_end(&mut complaint).doing("hear from the sandbox")?;
    match complaint.split_first_chunk() {
        None => opened.doing("start the sandbox"),
        Some((errno, action)) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(*errno)))
            .doing(String::from_utf8_lossy(action)),
    }
}
