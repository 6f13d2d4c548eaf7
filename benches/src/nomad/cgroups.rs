//! The cgroups that a Nomad agent makes as root, and never removes.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Under cgroup v2, and then under v1.
const FOLDERS: [&str; 5] =
    ["nomad.slice", "cpu/nomad", "cpuset/nomad", "freezer/nomad", "memory/nomad"];

/// Those that do not exist yet, and so will be the benchmark's to remove.
pub(super) fn absent() -> Vec<PathBuf> {
    let folders = FOLDERS.iter().map(|it| Path::new("/sys/fs/cgroup").join(it));
    folders.filter(|it| !it.exists()).collect()
}

pub(super) fn remove(folders: &[PathBuf]) -> Result<()> {
    folders.iter().filter(|it| it.exists()).try_for_each(|folder| {
        remove_tree(folder).with_context(|| format!("cannot remove {}", folder.display()))
    })
}

fn remove_tree(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}
