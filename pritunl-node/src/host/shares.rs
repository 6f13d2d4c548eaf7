//! Reaches a folder inside one that the node shares.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};
use rustix::io::Errno;
use rustix::mount::{OpenTreeFlags, open_tree};

use crate::NodeError;
use crate::error::Doing;

/// A path that was good when it was last looked at.
pub(crate) struct SharedPath {
    share: CString,
    below: CString,
}

/// The kernel does the walk, so no link gets out, however the guests that have the share race it.
fn find(share: &CStr, below: &CStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
    openat2(open(share, flags, Mode::empty())?, below, flags, Mode::empty(), resolve)
}

impl SharedPath {
    pub(crate) fn check(share: &Path, below: &Path) -> Result<Self, NodeError> {
        let check = || {
            let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
            let path = Self { share: text(share)?, below: text(&Path::new(".").join(below))? };
            match find(&path.share, &path.below) {
                Err(Errno::XDEV) => Err(io::Error::other("a link in it leads out of the share")),
                found => found.map(|_| path).map_err(io::Error::from),
            }
        };
        check().doing(format_args!("open the host path {}", share.join(below).display()))
    }

    /// A mount of it that is attached nowhere. This makes only system calls.
    pub(crate) fn detach(&self) -> Result<OwnedFd, Errno> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        open_tree(find(&self.share, &self.below)?, c"", flags | OpenTreeFlags::AT_EMPTY_PATH)
    }
}
