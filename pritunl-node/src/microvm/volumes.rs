//! Readies a virtual machine's persistent disks and host folders.

use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use pritunl_agent::protocol::volume_tag;
use pritunl_spec::Filesystem;
use pritunl_vmm::monitor::Disk;

use super::file_server;
use crate::host::machines::Berth;
use crate::host::process::Process;
use crate::host::shares::SharedPath;
use crate::{Machine, NodeError, VolumeSource};

/// A machine's volumes, as its monitor takes them.
#[derive(Default)]
pub(crate) struct Volumes {
    pub(crate) disks: Vec<Disk>,
    /// Each with its tag.
    pub(crate) connections: Vec<(String, UnixStream)>,
    pub(crate) servers: Vec<Process>,
    pub(crate) has_xfs: bool,
}

impl Volumes {
    pub(crate) fn attach(
        &mut self,
        machine: &Machine,
        berth: &mut Berth,
        console: &OwnedFd,
    ) -> Result<(), NodeError> {
        for (index, volume) in machine.volumes.iter().enumerate() {
            let shared = match &volume.source {
                VolumeSource::Image(image) => {
                    let mut disk = Disk::new(
                        berth.decrypt(image)?.unwrap_or(image.path.clone()),
                        volume.read_only,
                    );
                    disk.operations_per_second = image.iops.and_then(|it| NonZero::new(it.into()));
                    disk.bytes_per_second =
                        image.throughput.and_then(|it| NonZero::new(u64::from(it) << 20));
                    self.has_xfs |= image.filesystem == Filesystem::Xfs;
                    self.disks.push(disk);
                    continue;
                }
                VolumeSource::Folder(folder) => SharedPath::check(folder, Path::new(""))?,
                VolumeSource::HostPath { share, below } => SharedPath::check(share, below)?,
            };
            let (server, connection) =
                file_server::start((shared, volume.read_only), berth, console)?;
            self.servers.push(server);
            self.connections.push((volume_tag(index), connection));
        }
        Ok(())
    }
}
