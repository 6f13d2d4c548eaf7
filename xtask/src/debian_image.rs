//! The root file system that the tests of systemd boot.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::rig::cache::Cache;

const RELEASE: &str = "bookworm";
const PACKAGES: &str = "dbus,nginx-light,openssh-server,systemd-sysv";

/// Returns its tar archive. The first time, that takes half a minute and Debian's mirror.
pub(crate) fn get(shell: &Shell) -> Result<PathBuf> {
    let folder = Cache::open()?.folder("debian-image", (RELEASE, PACKAGES), |folder| {
        let options = ["--quiet", "--variant=essential", "--include", PACKAGES];
        Ok(cmd!(shell, "mmdebstrap {options...} {RELEASE} {folder}/root.tar").run()?)
    })?;
    Ok(folder.join("root.tar"))
}
