//! A folder that the monitor serves by itself.

use std::path::Path;
use std::{fmt, io};

use rustix::fs::{Mode, OFlags};

use super::Tag;
use super::fuse::Server;
use super::tree::Tree;
use crate::virtio::{Description, Device, Fault, Link, Memo, Model, Next, Poller};
use crate::{SnapshotFault, VmError};

/// A host folder that the guest can read, such as an image's tree. It needs no other program.
///
/// The guest sees nothing outside it, nothing that this process may not read, and no extended
/// attributes. It keeps the version of each file that it saw first.
#[must_use]
pub struct ReadOnlyFolder {
    tag: Tag,
    server: Server,
}

impl ReadOnlyFolder {
    /// A `tag` that is not 1 to 36 bytes stops the start.
    ///
    /// # Errors
    /// [`VmError::Open`].
    pub fn open(tag: impl Into<String>, path: impl AsRef<Path>) -> Result<Self, VmError> {
        let (path, flags) = (path.as_ref(), OFlags::DIRECTORY | OFlags::CLOEXEC);
        let tree =
            rustix::fs::open(path, flags, Mode::empty()).and_then(Tree::new).map_err(|it| {
                VmError::Open { what: "folder", path: path.to_owned(), source: it.into() }
            })?;
        Ok(Self { tag: Tag(tag.into()), server: Server { tree, owned_by_root: false } })
    }

    /// Shows every file as root's, for a process that cannot see the real owners.
    pub fn owned_by_root(mut self) -> Self {
        self.server.owned_by_root = true;
        self
    }
}

impl From<ReadOnlyFolder> for Device {
    fn from(folder: ReadOnlyFolder) -> Self {
        Self::new(folder)
    }
}

impl Model for ReadOnlyFolder {
    fn describe(&self) -> Description {
        self.tag.describe()
    }

    fn prepare(&mut self, _: &Poller) -> io::Result<()> {
        self.tag.check()
    }

    fn serve(&mut self, link: &mut Link) -> Result<Next, Fault> {
        link.rings.iter_mut().try_fold(Next::Idle, |next, ring| {
            Ok(next.min(ring.answer_each(|chain| self.server.answer(chain))?))
        })
    }

    fn reset(&mut self) {
        self.server.tree.forget_all();
    }

    fn memo(&self) -> Result<Memo, SnapshotFault> {
        Ok(Memo::Folder(self.server.tree.known()))
    }

    fn recall(&mut self, memo: &Memo) -> Result<bool, SnapshotFault> {
        let Memo::Folder(known) = memo else { return Ok(false) };
        self.server.tree.recall(known).map(|()| true).map_err(SnapshotFault::FolderChanged)
    }
}

impl fmt::Debug for ReadOnlyFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadOnlyFolder").field("tag", &self.tag.0).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::super::fuse::{FORGET, LOOKUP, READ, READDIR, READLINK};
    use super::*;
    use crate::virtio::driver::{Driver, Part};

    struct Guest(Driver);

    impl Guest {
        fn of(folder: &Path) -> Self {
            Self(Driver::new(ReadOnlyFolder::open("tag", folder).unwrap().into()))
        }

        fn ask(&mut self, operation: u32, node: u64, body: &[u8]) -> Result<Vec<u8>, i32> {
            let header = [u64::from(operation) << 32, 7, node, 0, 0].map(u64::to_le_bytes);
            self.0.post(1, &[Part::Send(header.as_flattened()), Part::Send(body), Part::Room(999)]);
            let used = self.0.next_used(1).unwrap();
            match i32::from_le_bytes(used.buffer[4..8].try_into().unwrap()) {
                0 => Ok(used.buffer.get(16..used.length as usize).unwrap_or_default().to_vec()),
                error => Err(-error),
            }
        }

        fn find(&mut self, parent: u64, name: &str) -> Result<u64, i32> {
            let entry = self.ask(LOOKUP, parent, format!("{name}\0").as_bytes())?;
            Ok(u64::from_le_bytes(entry[..8].try_into().unwrap()))
        }

        fn read(&mut self, operation: u32, node: u64) -> Result<Vec<u8>, i32> {
            self.ask(operation, node, [0u64, 0, 900].map(u64::to_le_bytes).as_flattened())
        }
    }

    #[test]
    fn no_name_or_link_leads_out_and_nothing_can_be_changed() {
        let outer = tempfile::tempdir().unwrap();
        let served = outer.path().join("served");
        fs::create_dir_all(served.join("folder")).unwrap();
        fs::write(outer.path().join("secret"), "secret").unwrap();
        symlink("..", served.join("up")).unwrap();
        symlink("../secret", served.join("link")).unwrap();
        let mut guest = Guest::of(&served);

        for name in ["..", ".", "", "../secret", "/etc", "folder/", "up/secret"] {
            assert_eq!(guest.find(1, name), Err(libc::EINVAL), "{name}");
        }
        let [up, link, folder] = ["up", "link", "folder"].map(|it| guest.find(1, it).unwrap());
        assert_eq!(guest.ask(READLINK, link, &[]).unwrap(), b"../secret");
        assert!(guest.read(READ, link).is_err() && guest.read(READDIR, up).is_err());
        assert_eq!(guest.find(up, "secret"), Err(libc::ELOOP));
        // Nor does a folder that becomes a link after the guest has seen it.
        fs::rename(served.join("folder"), served.join("old")).unwrap();
        symlink("..", served.join("folder")).unwrap();
        assert_eq!(guest.find(folder, "secret"), Err(libc::ELOOP));
        assert_eq!(guest.ask(10, 1, b"link\0"), Err(libc::EROFS));
    }

    #[test]
    fn a_file_that_the_host_replaces_stays_whole_until_it_is_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("library");
        fs::write(&path, "old").unwrap();
        let mut guest = Guest::of(folder.path());
        let old = guest.find(1, "library").unwrap();
        assert_eq!((guest.find(1, "library"), guest.find(1, "missing")), (Ok(old), Ok(0)));

        fs::remove_file(&path).unwrap();
        fs::write(&path, "newer").unwrap();
        let new = guest.find(1, "library").unwrap();
        assert_eq!([old, new].map(|it| guest.read(READ, it).unwrap()), [&b"old"[..], b"newer"]);
        guest.ask(FORGET, old, &2u64.to_le_bytes()).unwrap();
        assert_eq!(guest.read(READ, old), Err(libc::ESTALE));
    }
}
