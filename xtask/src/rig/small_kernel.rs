//! The kernel of `pods kernel build`, for guests.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::Shell;

use super::cache::Cache;
use super::debian;
use super::kernel_build::{KernelBuild, KernelBuildError};
use crate::packages;

/// Returns the folder with `vmlinux` and `bzImage`.
pub(super) fn get(shell: &Shell, cache: &Cache) -> Result<PathBuf> {
    if KernelBuild::find_source().is_none() {
        packages::update(shell)?;
        let package = debian::first_known(shell, &["linux-source-6.12", "linux-source"])?;
        packages::install_packages(shell, &[package])?;
    }
    let source = KernelBuild::find_source().context("there is no Linux source in /usr/src")?;
    // dpkg gives a file the time of its package's release.
    let release = source.metadata().map(|it| (it.len(), it.mtime()))?;

    cache.folder("kernel", (release, KernelBuild::CONFIG), |output| {
        let build = KernelBuild::new(source).work_folder(cache.path("kernel-tree", release));
        match build.run(output, super::report) {
            Err(KernelBuildError::MissingTools { packages }) => {
                packages::install_packages(shell, &packages)?;
                build.run(output, super::report)?
            }
            other => other?,
        };
        Ok(())
    })
}
