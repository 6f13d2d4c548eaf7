//! A single host's store and the key that seals it, side by side in one folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Backup, Control, ControlBuilder, ControlError, EmbeddedStore, SealingKey, StoreError};

const STORE: &str = "store.redb";
const KEY: &str = "sealing.key";

/// An [`EmbeddedStore`] and its [`SealingKey`], as `podsd` keeps them. The folder must exist, and only
/// one process may use it at a time.
///
/// ```
/// use pritunl_control::StoreFolder;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (here, there) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// let (first, second) = (StoreFolder::new(here.path()), StoreFolder::new(there.path()));
/// let control = first.control()?.open().await?;
/// second.restore(&control.backup().await?, &first.key()?).await?;
/// assert_eq!(second.control()?.open().await?.world().cluster_id(), control.world().cluster_id());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct StoreFolder(PathBuf);

impl StoreFolder {
    /// Names a folder, and reads nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Where the store is, or will be.
    pub fn store_file(&self) -> PathBuf {
        self.0.join(STORE)
    }

    /// Where the key is, or will be.
    pub fn key_file(&self) -> PathBuf {
        self.0.join(KEY)
    }

    /// Reads the key.
    pub fn key(&self) -> Result<SealingKey, ControlError> {
        SealingKey::load(self.key_file()).map_err(failed("read", &self.key_file()))
    }

    /// Keeps a key here. It never replaces one.
    pub fn save_key(&self, key: &SealingKey) -> Result<(), ControlError> {
        key.save(self.key_file()).map_err(failed("write", &self.key_file()))
    }

    /// Opens the store, or makes it. A key is made only for a new store.
    pub fn control(&self) -> Result<ControlBuilder, ControlError> {
        if !self.store_file().exists() && !self.key_file().exists() {
            self.save_key(&SealingKey::generate()?)?;
        }
        let key = self.key()?;
        Ok(Control::builder(Arc::new(EmbeddedStore::open(self.store_file())?), key))
    }

    /// Makes the store from a backup, whole or not at all, and keeps its key. It replaces neither.
    pub async fn restore(&self, backup: &Backup, key: &SealingKey) -> Result<(), ControlError> {
        if self.store_file().exists() {
            let message =
                format!("{} already has a store; move {STORE} away first", self.0.display());
            return Err(ControlError::refused("store_exists", message));
        }
        let draft = tempfile::tempdir_in(&self.0).map_err(failed("write in", &self.0))?;
        backup.restore(&EmbeddedStore::open(draft.path().join(STORE))?, key).await?;
        if !self.key().is_ok_and(|own| own.fingerprint() == key.fingerprint()) {
            self.save_key(key)?;
        }
        self.rename(&draft.path().join(STORE), &self.store_file())
    }

    /// Keeps a store that has been copied elsewhere from being used again, and says where it now is.
    pub fn retire(&self) -> Result<PathBuf, ControlError> {
        let retired = self.store_file().with_added_extension("imported");
        self.rename(&self.store_file(), &retired).map(|()| retired)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<(), ControlError> {
        let renamed = fs::rename(from, to).and_then(|()| File::open(&self.0)?.sync_all());
        renamed.map_err(failed("write", to))
    }
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> ControlError {
    let action = format!("{verb} {}", path.display());
    |error| StoreError::Backend { action, source: error.into() }.into()
}
