//! Debian's kernels, unpacked into the cache and never installed on the host.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::cache::Cache;
use crate::packages;

/// The meta packages for each flavour, best first.
const FLAVOURS: [[&str; 2]; 2] = [
    ["linux-image-6.12-amd64", "linux-image-amd64"],
    ["linux-image-6.12-cloud-amd64", "linux-image-cloud-amd64"],
];

/// Secure boot goes through these to the kernels.
const BOOT_LOADERS: [&str; 2] = ["shim-signed", "grub-efi-amd64-signed"];

#[derive(Debug)]
pub(super) struct DebianKernels {
    /// Has `boot` and `lib/modules` for both.
    pub(super) root: PathBuf,
    /// The version that the rig itself runs, since the cloud flavour lacks 9p.
    pub(super) generic: String,
    /// The version for guests.
    pub(super) cloud: String,
}

impl DebianKernels {
    pub(super) fn get(shell: &Shell, cache: &Cache) -> Result<Self> {
        let root =
            cache.folder("debian", (FLAVOURS, BOOT_LOADERS), |root| download(shell, root))?;
        let versions = versions(&root)?;
        let version = |cloud| {
            let found = versions.iter().find(|it| it.contains("-cloud-") == cloud);
            found.cloned().with_context(|| format!("{} is damaged: remove it", root.display()))
        };
        Ok(Self { generic: version(false)?, cloud: version(true)?, root })
    }

    pub(super) fn generic_image(&self) -> PathBuf {
        self.root.join(format!("boot/vmlinuz-{}", self.generic))
    }

    pub(super) fn cloud_image(&self) -> PathBuf {
        self.root.join(format!("boot/vmlinuz-{}", self.cloud))
    }
}

/// The first of these packages that apt can install.
pub(super) fn first_known<'a>(shell: &Shell, packages: &[&'a str]) -> Result<&'a str> {
    let known = cmd!(shell, "apt-cache pkgnames linux-").read()?;
    let found = packages.iter().find(|package| known.lines().any(|it| it == **package));
    found.copied().with_context(|| format!("apt has none of {}", packages.join(", ")))
}

fn download(shell: &Shell, root: &Path) -> Result<()> {
    super::report("downloading Debian's kernels");
    packages::update(shell)?;
    let downloads = tempfile::tempdir()?;
    let _inside = shell.push_dir(downloads.path());
    let mut wanted = Vec::from(BOOT_LOADERS.map(str::to_owned));
    for flavour in FLAVOURS {
        let meta = first_known(shell, &flavour)?;
        let relations = cmd!(shell, "apt-cache depends {meta}").env("LC_ALL", "C").read()?;
        let package = relations.lines().find_map(|it| it.trim().strip_prefix("Depends: "));
        wanted.push(package.with_context(|| format!("{meta} names no kernel"))?.to_owned());
    }
    cmd!(shell, "apt-get -qq -o APT::Sandbox::User=root download {wanted...}").quiet().run()?;
    for package in shell.read_dir(".")? {
        cmd!(shell, "dpkg --extract {package} {root}").quiet().run()?;
    }
    // Since Debian 13 the packages have their modules under /usr.
    if !root.join("lib").exists() {
        symlink("usr/lib", root.join("lib"))?;
    }
    for version in versions(root)? {
        cmd!(shell, "/sbin/depmod --basedir {root} {version}").quiet().run()?;
    }
    Ok(())
}

fn versions(root: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(root.join("lib/modules"))?;
    entries.map(|entry| Ok(entry?.file_name().display().to_string())).collect()
}
