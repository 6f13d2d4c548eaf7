//! What is slow to make, kept in `~/.cache/pods` for every checkout.

use std::env;
use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub(crate) fn open() -> Result<Self> {
        let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
        let root = base.context("there is no home folder for the cache")?.join("pods");
        fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
        Ok(Self { root })
    }

    pub(crate) fn path(&self, name: &str, inputs: impl Hash) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        self.root.join(format!("{name}-{:016x}", hasher.finish()))
    }

    /// The folder for these inputs. If it is missing, one process fills it while the others wait.
    pub(crate) fn folder(
        &self,
        name: &str,
        inputs: impl Hash,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.path(name, inputs);
        if folder.exists() {
            return Ok(folder);
        }
        let lock = File::create(self.root.join(format!("{name}.lock")))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                super::report(&format!("waiting for another process to make {name}"));
                lock.lock()?;
            }
            other => other?,
        }
        if !folder.exists() {
            let partial = self.root.join(format!("{name}.partial"));
            if partial.exists() {
                fs::remove_dir_all(&partial)?;
            }
            fs::create_dir(&partial)?;
            fill(&partial)?;
            fs::rename(&partial, &folder)?;
        }
        Ok(folder)
    }
}
