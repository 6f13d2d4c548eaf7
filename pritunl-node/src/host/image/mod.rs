//! `+/image/host`: the host's `/usr` under a generated root.
//!
//! The generated part is built once for each state of the host, in a folder named after it, since
//! a layer must not change while a guest has it mounted.

pub(crate) mod etc;

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use pritunl_agent::protocol::PRIVATE_FILES;

use crate::error::Doing;
use crate::files;
use crate::{NodeError, StaticProgram};

/// Raised when what is generated changes.
const LAYOUT: u32 = 2;
const BASE: &str = "base";
const UNDERLAY: &str = "underlay";

/// Links into `/usr` on most hosts, and folders of their own on the rest.
const USR_ALIASES: [&str; 6] = ["bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// It describes `/usr`, and lets `apt` add to it.
const PACKAGE_DATABASE: &str = "var/lib/dpkg";

/// Those under `usr` are here so that a guest with one id, who owns only this layer, can write there.
const FOLDERS: &str = "dev etc home media mnt opt proc root run srv sys tmp \
    usr/bin usr/sbin usr/local/bin usr/local/etc usr/local/lib usr/local/sbin usr/local/share \
    var/cache/apt/archives/partial var/cache/debconf var/lib/apt/lists/partial var/lib/dpkg \
    var/local var/log/apt var/mail var/opt var/spool var/tmp var/www";

const MODES: [(&str, u32); 2] = [("tmp", 0o1777), ("var/tmp", 0o1777)];

const LINKS: [(&str, &str); 5] = [
    ("var/run", "/run"),
    ("var/lock", "/run/lock"),
    ("usr/sbin/reboot", "/usr/bin/pci"),
    ("usr/sbin/poweroff", "/usr/bin/pci"),
    ("usr/sbin/halt", "/usr/bin/pci"),
];

/// Who reads the image on a guest's behalf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reader {
    Root,
    /// Root's private files hold no secret, so they are left open, and the guest's init closes them.
    #[cfg(feature = "microvm")]
    Unprivileged,
}

#[derive(Debug)]
pub(crate) struct HostImage(PathBuf);

impl HostImage {
    pub(crate) fn ensure(
        images: &Path,
        agent: &StaticProgram,
        reader: Reader,
    ) -> Result<Self, NodeError> {
        let mut hasher = DefaultHasher::new();
        (LAYOUT, reader, agent.path().file_name(), etc::last_changes()).hash(&mut hasher);
        let image = Self(images.join(format!("host-{:016x}", hasher.finish())));
        if !image.0.exists() {
            files::private_folder(images)?;
            image.build(images, agent, reader).doing("build +/image/host")?;
        }
        Ok(image)
    }

    pub(crate) fn base(&self) -> PathBuf {
        self.0.join(BASE)
    }

    /// What goes under any other image: `pci`, and the folders that it may lack.
    pub(crate) fn underlay(&self) -> PathBuf {
        self.0.join(UNDERLAY)
    }

    /// The host's folders that go over the generated root, without their leading slash.
    pub(crate) fn borrowed_folders(with_packages: bool) -> impl Iterator<Item = &'static str> {
        let wanted = ["usr"].into_iter().chain(USR_ALIASES);
        wanted.chain(with_packages.then_some(PACKAGE_DATABASE)).filter(|folder| {
            Path::new("/").join(folder).symlink_metadata().is_ok_and(|it| it.is_dir())
        })
    }

    /// Removes the images of earlier states of the host. No guest may be running.
    pub(crate) fn remove_others(&self) -> Result<(), NodeError> {
        let all = self.0.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
        all.map(|it| it.path())
            .filter(|it| *it != self.0)
            .try_for_each(|it| files::remove_tree(&it))
    }

    fn build(&self, images: &Path, agent: &StaticProgram, reader: Reader) -> io::Result<()> {
        let scratch = tempfile::tempdir_in(images)?;
        let [base, underlay] = [BASE, UNDERLAY].map(|name| scratch.path().join(name));
        let (tree, underlay) = (Tree(&base), Tree(&underlay));
        for tree in [&tree, &underlay] {
            tree.folder("")?;
            tree.file("usr/bin/pci", fs::read(agent.path())?, 0o755)?;
        }
        ["dev", "etc", "proc", "run", "sys", "tmp"]
            .iter()
            .try_for_each(|it| underlay.folder(it))?;
        underlay.set_mode("tmp", 0o1777)?;
        for folder in FOLDERS.split_whitespace().chain(Self::borrowed_folders(false)) {
            tree.folder(folder)?;
        }
        for (path, mode) in MODES {
            tree.set_mode(path, mode)?;
        }
        for alias in USR_ALIASES {
            if let Ok(target) = Path::new("/").join(alias).read_link() {
                tree.link(alias, target)?;
            }
        }
        for (path, target) in LINKS {
            tree.link(path, target)?;
        }
        etc::generate(&tree)?;
        if reader == Reader::Root {
            PRIVATE_FILES.iter().try_for_each(|(path, mode)| tree.set_mode(path, *mode))?;
        }
        files::publish(scratch.path(), &self.0)
    }
}

/// A root being written. Modes are always set outright, as the daemon's umask is strict.
struct Tree<'a>(&'a Path);

impl Tree<'_> {
    fn set_mode(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
        fs::set_permissions(self.0.join(path), Permissions::from_mode(mode))
    }

    fn folder(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        if self.0.join(path).symlink_metadata().is_err() {
            self.parent(path)?;
            fs::create_dir(self.0.join(path))?;
            self.set_mode(path, 0o755)?;
        }
        Ok(())
    }

    fn parent(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), |parent| self.folder(parent))
    }

    fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
        self.parent(path.as_ref())?;
        fs::write(self.0.join(&path), content)?;
        self.set_mode(path, mode)
    }

    fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        self.parent(path.as_ref())?;
        symlink(target, self.0.join(path))
    }
}
