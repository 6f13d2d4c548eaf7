//! The rig's initramfs: busybox, `init.sh` and the modules that it loads.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::cache::Cache;
use super::debian::DebianKernels;
use crate::packages;

const INIT: &str = include_str!("init.sh");
const BUSYBOX: &str = "/bin/busybox";

/// What leads to the host's files, and what the kernel would not ask for by itself.
const MODULES: &[&str] = &[
    "virtio_pci",
    "virtio_console",
    "9pnet_virtio",
    "9p",
    "overlay",
    "kvm_amd",
    "tun",
    "br_netfilter",
];

pub(super) fn get(shell: &Shell, cache: &Cache, kernels: &DebianKernels) -> Result<PathBuf> {
    let folder = cache.folder("initramfs", (INIT, MODULES, &kernels.generic), |folder| {
        let tree = tempfile::tempdir()?;
        let _inside = shell.push_dir(tree.path());
        shell.write_file("init", INIT)?;
        fs::set_permissions(tree.path().join("init"), Permissions::from_mode(0o755))?;
        add_busybox(shell)?;
        add_modules(shell, kernels)?;
        let files = cmd!(shell, "find .").output()?.stdout;
        let archive = cmd!(shell, "{BUSYBOX} cpio -o -H newc").stdin(files).output()?.stdout;
        Ok(fs::write(folder.join("initramfs"), archive)?)
    })?;
    Ok(folder.join("initramfs"))
}

fn add_busybox(shell: &Shell) -> Result<()> {
    // The package `busybox` has a program of the same name, which needs libraries.
    let is_static =
        || Path::new(BUSYBOX).exists() && cmd!(shell, "ldd {BUSYBOX}").output().is_err();
    if !is_static() {
        packages::install_packages(shell, &["busybox-static"])?;
    }
    ensure!(is_static(), "{BUSYBOX} is not linked statically");
    Ok(shell.copy_file(BUSYBOX, "busybox")?)
}

/// Numbers the modules in the order of loading, and unpacks them, which is slow in the rig.
fn add_modules(shell: &Shell, kernels: &DebianKernels) -> Result<()> {
    let DebianKernels { root, generic, .. } = kernels;
    let query = ["--config", "/dev/null", "--show-depends", "--all"];
    let steps = cmd!(shell, "/sbin/modprobe -d {root} -S {generic} {query...} {MODULES...}");
    let steps = steps.read()?;
    let mut added = Vec::new();
    for module in steps.lines().filter_map(|step| step.trim().strip_prefix("insmod ")) {
        if !added.contains(&module) {
            let plain = cmd!(shell, "xz --decompress --stdout --force {module}").output()?.stdout;
            shell.write_file(format!("modules/{:02}.ko", added.len()), plain)?;
            added.push(module);
        }
    }
    Ok(())
}
