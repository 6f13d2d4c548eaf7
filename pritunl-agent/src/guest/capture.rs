//! `pci capture`: this guest's root as a tar archive, without what makes it this machine.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{lgetxattr, llistxattr};
use tar::{Builder, EntryType, Header};

use super::init::mounts;

/// Paths that begin with one of these are left out.
const LEFT_OUT: [&str; 9] = [
    "/.pci/",
    "/etc/ssh/ssh_host_",
    "/root/.bash_history",
    "/root/.python_history",
    "/root/.ssh/authorized_keys",
    "/tmp/",
    "/var/lib/cloud/",
    "/var/lib/systemd/",
    "/var/tmp/",
];
/// But these stay, as packages keep their state there.
const KEPT: [&str; 2] = ["/var/lib/systemd/deb-systemd", "/var/lib/systemd/catalog"];
/// So is the agent, so that each deployment gets its own daemon's.
const EXACTLY: [&str; 4] = ["/.pci", "/lost+found", "/usr/bin/pci", "/var/lib/dbus/machine-id"];
/// Files that begin with one of these are emptied.
const EMPTIED: [&str; 2] = ["/etc/machine-id", "/var/log/"];
const MAX_ATTRIBUTE: usize = 64 << 10;

fn begins_with_any(path: &Path, starts: &[&str]) -> bool {
    starts.iter().any(|it| path.as_os_str().as_bytes().starts_with(it.as_bytes()))
}

fn is_left_out(path: &Path) -> bool {
    (begins_with_any(path, &LEFT_OUT) && !begins_with_any(path, &KEPT))
        || begins_with_any(path, &["/var/log/journal/"])
        || EXACTLY.iter().any(|it| path == Path::new(it))
}

struct Capture<W: Write> {
    archive: Builder<W>,
    /// The first name of each file that has several.
    linked: HashMap<(u64, u64), PathBuf>,
    buffers: [Vec<u8>; 2],
}

pub(super) fn run(out: &mut dyn Write) -> io::Result<()> {
    let elsewhere: HashSet<_> =
        mounts().into_iter().filter(|it| it.1 != "overlay").map(|it| it.0).collect();
    // A disk image's table of mounts is about a disk that the build will not have.
    let is_disk = !mounts().iter().any(|it| it.0 == Path::new("/") && it.1 == "overlay");
    let archive = Builder::new(BufWriter::with_capacity(256 << 10, out));
    let mut capture = Capture {
        archive,
        linked: HashMap::new(),
        buffers: [0, 1].map(|_| vec![0; MAX_ATTRIBUTE]),
    };
    let mut folders = vec![PathBuf::from("/")];
    while let Some(folder) = folders.pop() {
        let named = |path: &Path, error| {
            io::Error::other(format!("cannot read {}: {error}", path.display()))
        };
        for entry in folder.read_dir().map_err(|it| named(&folder, it))? {
            let path = entry?.path();
            if is_disk && path == Path::new("/etc/fstab") {
                continue;
            }
            match path.symlink_metadata().and_then(|found| capture.add(&path, &found)) {
                Ok(true) if !elsewhere.contains(&path) => folders.push(path),
                // A service may have just removed it.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(named(&path, error));
                }
                _ => {}
            }
        }
    }
    capture.archive.into_inner()?.flush()
}

impl<W: Write> Capture<W> {
    /// Returns whether it added a folder.
    fn add(&mut self, path: &Path, found: &Metadata) -> io::Result<bool> {
        let kind = found.file_type();
        if is_left_out(path) || kind.is_socket() || kind.is_block_device() || kind.is_char_device()
        {
            return Ok(false);
        }
        let (name, mut header) = (path.strip_prefix("/").unwrap_or(path), Header::new_gnu());
        header.set_metadata(found);
        if kind.is_symlink() {
            return self
                .archive
                .append_link(&mut header, name, fs::read_link(path)?)
                .map(|()| false);
        }
        let file = (kind.is_file() && !begins_with_any(path, &EMPTIED))
            .then(|| File::open(path))
            .transpose()?;
        let size = file.as_ref().map_or(0, |_| found.len());
        header.set_size(0);
        if file.is_some() && found.nlink() > 1 {
            let first = self.linked.entry((found.dev(), found.ino())).or_insert(name.to_owned());
            if first != name {
                header.set_entry_type(EntryType::Link);
                return self.archive.append_link(&mut header, name, first).map(|()| false);
            }
        }
        self.add_attributes(path)?;
        header.set_size(size);
        // The size has been promised, whatever happens to the file.
        match file {
            Some(file) => {
                self.archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(size))
            }
            None => self.archive.append_data(&mut header, name, io::empty()),
        }
        .map(|()| kind.is_dir())
    }

    fn add_attributes(&mut self, path: &Path) -> io::Result<()> {
        let [names, value] = &mut self.buffers;
        let length = llistxattr(path, &mut names[..]).unwrap_or(0);
        let names = names[..length].split(|byte| *byte == 0).filter(|it| !it.is_empty());
        let records: Vec<_> = names
            .filter_map(|name| {
                let length = lgetxattr(path, OsStr::from_bytes(name), &mut value[..]).ok()?;
                Some((
                    format!("SCHILY.xattr.{}", str::from_utf8(name).ok()?),
                    value[..length].to_vec(),
                ))
            })
            .collect();
        self.archive.append_pax_extensions(records.iter().map(|(key, value)| (&**key, &**value)))
    }
}
