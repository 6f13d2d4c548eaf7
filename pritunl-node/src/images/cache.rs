//! The folder that images are kept in.
//!
//! `sha256/HEX/root` is an image, unpacked or as a disk. It is built under `drafts` and then renamed, so one that
//! is there is whole. `names.json` says what each organisation's names mean.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use pritunl_spec::DiskFormat;
use serde::{Deserialize, Serialize};

use super::oci::Start;
use super::stream::{invalid, is_digest};
use super::tree::{Extent, Tree, has_systemd};
use crate::error::Doing;
use crate::files::{self, Lifetime};
use crate::{NodeError, RootImage};

const IMAGES: &str = "sha256";
const DRAFTS: &str = "drafts";
const NAMES: &str = "names.json";
const EXTENT: &str = "image.json";
const ORIGINAL: &str = "original";
const ROOT: &str = "root";

/// An image that an organisation has on a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CachedImage {
    /// Its place in a registry, or the name that it was imported under.
    pub name: String,
    /// That of its manifest, or of its file.
    pub digest: String,
    /// The size of the files in its layers, or of its disk.
    pub bytes: u64,
    /// When it was last pulled or imported.
    pub fetched: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    extent: Extent,
    disk: Option<DiskFormat>,
    start: Option<Start>,
}

#[derive(Default, Serialize, Deserialize)]
struct Names {
    organizations: BTreeMap<String, BTreeMap<String, CachedImage>>,
}

#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
    naming: Mutex<()>,
}

impl Cache {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, naming: Mutex::default() }
    }

    fn place(&self, digest: &str) -> PathBuf {
        self.folder.join(IMAGES).join(digest.trim_start_matches("sha256:"))
    }

    pub(super) fn root(&self, digest: &str) -> Result<Option<RootImage>, NodeError> {
        let place = self.place(digest);
        let extent = files::load(&place.join(EXTENT), Lifetime::Durable)?;
        Ok(extent.map(|Description { extent: Extent { bytes, files }, disk, start }| {
            let (path, Start { env, working_dir: directory }) =
                (place.join(ROOT), start.unwrap_or_default());
            let environment = env.unwrap_or_default();
            RootImage {
                has_systemd: has_systemd(&path),
                path,
                disk,
                bytes,
                files,
                environment,
                directory,
            }
        }))
    }

    /// Where the file that an image was made from is kept. The digest may be from another node.
    pub(super) fn original(&self, digest: &str) -> io::Result<PathBuf> {
        let place = is_digest(digest).then(|| self.place(digest).join(ORIGINAL));
        place.ok_or_else(|| invalid("that is not a SHA-256 digest"))
    }

    pub(super) fn drafts(&self) -> io::Result<PathBuf> {
        let drafts = self.folder.join(DRAFTS);
        files::private_folder(&drafts).map_err(io::Error::other).map(|()| drafts)
    }

    /// Adds the image with this digest, unless it is there, or another thread adds it meanwhile.
    /// Returns whether it did.
    pub(super) fn add_once(
        &self,
        digest: &str,
        fill: impl FnOnce(&mut Tree) -> io::Result<()>,
    ) -> io::Result<bool> {
        let lock = File::create(self.drafts()?.join(digest))?;
        lock.lock()?;
        let is_new = !self.place(digest).exists();
        if is_new {
            self.add(|tree| fill(tree).map(|()| digest.to_owned()))?;
        }
        Ok(is_new)
    }

    /// `fill` returns the digest. If it fails, the cache is as it was.
    pub(super) fn add(
        &self,
        fill: impl FnOnce(&mut Tree) -> io::Result<String>,
    ) -> io::Result<String> {
        self.add_root(|root| {
            let mut tree = Tree::create(root)?;
            Ok((
                fill(&mut tree)?,
                Description { extent: tree.extent, disk: None, start: tree.start },
            ))
        })
    }

    /// `fill` returns the digest, and the size that a guest sees.
    pub(super) fn add_disk(
        &self,
        format: DiskFormat,
        fill: impl FnOnce(&File) -> io::Result<(String, u64)>,
    ) -> io::Result<String> {
        self.add_root(|root| {
            let (digest, bytes) = fill(&files::create_private(root)?)?;
            Ok((
                digest,
                Description { extent: Extent { bytes, files: 1 }, disk: Some(format), start: None },
            ))
        })
    }

    fn add_root(
        &self,
        make: impl FnOnce(&Path) -> io::Result<(String, Description)>,
    ) -> io::Result<String> {
        let draft = tempfile::tempdir_in(self.drafts()?)?;
        let (digest, description) = make(&draft.path().join(ROOT))?;
        files::save(&draft.path().join(EXTENT), description, Lifetime::Durable)
            .map_err(io::Error::other)?;
        files::private_folder(&self.folder.join(IMAGES)).map_err(io::Error::other)?;
        files::sync_tree(draft.path())?;
        match fs::rename(draft.path(), self.place(&digest)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            renamed => renamed?,
        }
        File::open(self.folder.join(IMAGES))?.sync_all().map(|()| digest)
    }

    fn names(&self) -> Result<Names, NodeError> {
        Ok(files::load(&self.folder.join(NAMES), Lifetime::Durable)?.unwrap_or_default())
    }

    fn edit_names<T>(
        &self,
        organization: &str,
        edit: impl FnOnce(&mut BTreeMap<String, CachedImage>) -> Result<T, NodeError>,
    ) -> Result<T, NodeError> {
        let _naming = self.naming.lock().unwrap_or_else(PoisonError::into_inner);
        let mut names = self.names()?;
        let result = edit(names.organizations.entry(organization.to_owned()).or_default())?;
        files::save(&self.folder.join(NAMES), names, Lifetime::Durable).map(|()| result)
    }

    pub(super) fn list(&self, organization: &str) -> Result<Vec<CachedImage>, NodeError> {
        let own = self.names()?.organizations.remove(organization).unwrap_or_default();
        Ok(own.into_values().filter(|it| self.place(&it.digest).exists()).collect())
    }

    pub(super) fn find(
        &self,
        organization: &str,
        name: &str,
    ) -> Result<Option<CachedImage>, NodeError> {
        Ok(self.list(organization)?.into_iter().find(|it| it.name == name))
    }

    pub(super) fn name(
        &self,
        organization: &str,
        name: &str,
        digest: &str,
    ) -> Result<CachedImage, NodeError> {
        let bytes = self.root(digest)?.map_or(0, |it| it.bytes);
        let (name, digest) = (name.to_owned(), digest.to_owned());
        let image = CachedImage { name, digest, bytes, fetched: Timestamp::now() };
        self.edit_names(organization, |own| Ok(own.insert(image.name.clone(), image.clone())))?;
        Ok(image)
    }

    pub(super) fn forget(&self, organization: &str, name: &str) -> Result<(), NodeError> {
        let unknown = || {
            NodeError::Unavailable(format!(
                "there is no image `{name}`; `pods image list` has their names"
            ))
        };
        self.edit_names(organization, |own| own.remove(name).map(drop).ok_or_else(unknown))
    }

    /// Keeps what has a name, and what is `used`. Nobody may be adding an image.
    pub(super) fn sweep(&self, mut used: BTreeSet<String>) -> Result<usize, NodeError> {
        let named = self.names()?.organizations.into_values().flat_map(BTreeMap::into_values);
        used.extend(named.map(|it| it.digest));
        let mut swept = 0;
        for entry in self.folder.join(IMAGES).read_dir().into_iter().flatten().flatten() {
            if !used.contains(&format!("sha256:{}", entry.file_name().display())) {
                // Half an image must not look like a whole one.
                let aside = self.drafts().map(|it| it.join(entry.file_name()));
                aside.and_then(|it| fs::rename(entry.path(), it)).doing("remove an image")?;
                swept += 1;
            }
        }
        if self.folder.join(DRAFTS).exists() {
            files::remove_tree(&self.folder.join(DRAFTS))?;
        }
        Ok(swept)
    }
}
