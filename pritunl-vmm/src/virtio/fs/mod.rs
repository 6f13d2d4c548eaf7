//! virtio-fs: host folders that a guest mounts with `mount -t virtiofs TAG`.

mod fuse;
mod read_only;
mod shared;
mod tree;

use std::io;

use virtio_bindings::virtio_ids::VIRTIO_ID_FS;

pub use self::read_only::ReadOnlyFolder;
pub use self::shared::SharedFolder;
pub(super) use self::tree::KnownFiles;
use super::Description;

const TAG_SIZE: usize = 36;
/// The queue for urgent requests, and one for the rest.
const QUEUES: &[u16] = &[256, 256];

#[derive(Debug)]
struct Tag(String);

impl Tag {
    fn check(&self) -> io::Result<()> {
        if (1..=TAG_SIZE).contains(&self.0.len()) && !self.0.contains(['\0', '\n']) {
            return Ok(());
        }
        let message = format!("{:?} is no folder's tag; use 1 to {TAG_SIZE} bytes", self.0);
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }

    fn describe(&self) -> Description {
        let mut config = self.0.as_bytes().to_vec();
        config.resize(TAG_SIZE, 0);
        config.extend(1u32.to_le_bytes());
        Description { id: VIRTIO_ID_FS, features: 0, queues: QUEUES, config }
    }
}
