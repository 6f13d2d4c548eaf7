//! The Debian systems that tests boot.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::packages;
use crate::rig::cache::Cache;

const RELEASE: &str = "bookworm";
const PACKAGES: &str = "dbus,nginx-light,openssh-server,python3,systemd-sysv";

/// Returns its tar archive. The first time, that takes half a minute and Debian's mirror.
pub(crate) fn get(shell: &Shell) -> Result<PathBuf> {
    let folder = Cache::open()?.folder("debian-image", (RELEASE, PACKAGES), |folder| {
        let options = ["--quiet", "--variant=essential", "--include", PACKAGES];
        Ok(cmd!(shell, "mmdebstrap {options...} {RELEASE} {folder}/root.tar").run()?)
    })?;
    Ok(folder.join("root.tar"))
}

/// Returns a disk with cloud-init. The first time, that takes minutes.
pub(crate) fn cloud_disk(shell: &Shell) -> Result<PathBuf> {
    let script = include_str!("cloud_disk.sh");
    let folder = Cache::open()?.folder("cloud-disk", script, |folder| {
        packages::install(
            shell,
            &[("mcopy", "mtools"), ("sfdisk", "fdisk"), ("systemctl", "systemd")],
        )?;
        let _inside = shell.push_dir(folder);
        Ok(cmd!(shell, "sh -c {script}").quiet().run()?)
    })?;
    Ok(folder.join("disk.qcow2"))
}
