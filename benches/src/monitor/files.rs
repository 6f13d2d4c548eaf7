//! The kernel, disks and programs, copied to the temporary folder.
//!
//! In the rig that folder is in memory, and the clock leaps while any other file is opened.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::process::Command;

use super::entry;
use crate::host;
use crate::programs::{Program, copy};

pub(super) const MEMORY_MIB: u32 = 128;
const SCRATCH_BYTES: u64 = 64 << 20;

/// What both sides boot.
#[derive(Debug, Clone)]
pub(super) struct Machine {
    pub(super) kernel: PathBuf,
    /// Read-only.
    pub(super) root: PathBuf,
    /// For fio. It has no holes, so that neither side pays for filling them.
    pub(super) scratch: PathBuf,
}

impl Machine {
    pub(super) async fn create(kernel: &Path, folder: &Path) -> Result<Self> {
        let machine = Self {
            kernel: folder.join("vmlinux"),
            root: folder.join("root.ext4"),
            scratch: folder.join("scratch"),
        };
        copy(kernel, &machine.kernel)?;
        io::copy(&mut io::repeat(1).take(SCRATCH_BYTES), &mut File::create(&machine.scratch)?)?;

        let tree = folder.join("root");
        for program in ["busybox", "fio", "iperf3", "socat"] {
            Program::install(Path::new(program), &tree).await?;
        }
        for mount_point in ["dev", "proc", "tmp"] {
            fs::create_dir(tree.join(mount_point))?;
        }
        fs::write(tree.join("init"), include_str!("init.sh"))?;
        fs::set_permissions(tree.join("init"), Permissions::from_mode(0o755))?;
        let mut mkfs = Command::new("/sbin/mkfs.ext4");
        mkfs.args(["-q", "-b", "4096", "-N", "1024", "-O", "^has_journal", "-d"]).arg(&tree);
        host::output_of(mkfs.arg(&machine.root).arg("256M")).await?;
        Ok(machine)
    }

    /// The same, but it stops at the kernel's first instruction.
    pub(super) fn cut_short(&self) -> Result<Self> {
        let kernel = self.kernel.with_extension("short");
        entry::write_reporting_copy(&self.kernel, &kernel).map(|()| Self { kernel, ..self.clone() })
    }
}
