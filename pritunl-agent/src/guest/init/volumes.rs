//! Mounts a virtual machine's persistent disks and host folders.

use std::fs::File;
use std::io;

use rustix::mount::MountFlags;

use super::early::mount_at;
use crate::protocol::volume_tag;
use crate::{Volume, VolumeKind, grow_filesystem};

/// Disks follow the root disk in the order that they are listed in.
pub(super) fn mount(volumes: &[Volume]) -> io::Result<()> {
    let mut devices = ('b'..='z').map(|letter| format!("/dev/vd{letter}"));
    let mut sources = Vec::new();
    for (index, volume) in volumes.iter().enumerate() {
        let source = match volume.kind {
            VolumeKind::Disk(_) => devices.next().ok_or(io::ErrorKind::NotFound)?,
            VolumeKind::Folder => volume_tag(index),
        };
        sources.push((volume, source));
    }
    // A mount inside another comes after it.
    sources.sort_by_key(|(volume, _)| &volume.path);
    for (Volume { path, kind, read_only }, source) in sources {
        match kind {
            VolumeKind::Folder if *read_only => {
                mount_at(&source, "virtiofs", path, MountFlags::RDONLY, c"")?
            }
            // Replaying a journal would be a write.
            VolumeKind::Disk(filesystem) if *read_only => {
                mount_at(&source, filesystem.as_str(), path, MountFlags::RDONLY, c"norecovery")?;
            }
            VolumeKind::Folder => mount_at(&source, "virtiofs", path, MountFlags::empty(), c"")?,
            VolumeKind::Disk(filesystem) => {
                mount_at(&source, filesystem.as_str(), path, MountFlags::NOATIME, c"discard")?;
                grow_filesystem(&File::open(path)?, &File::open(&source)?, *filesystem)
                    .map_err(|error| io::Error::other(format!("cannot grow {path}: {error}")))?;
            }
        }
    }
    Ok(())
}
