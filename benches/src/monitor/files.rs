//! The kernel, disks and programs, copied to the temporary folder.
//!
//! In the rig that folder is in memory, and the clock leaps while any other file is opened.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::host;

pub(super) const MEMORY_MIB: u32 = 128;
const SCRATCH_BYTES: u64 = 64 << 20;
const LOADER: &str = "lib64/ld-linux-x86-64.so.2";
const LIBRARIES: &str = "lib";

/// What both sides boot.
#[derive(Debug)]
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
        for program in ["busybox", "fio", "iperf3"] {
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
}

/// A copy of a program, with the libraries that it needs.
#[derive(Debug)]
pub(super) struct Program {
    root: PathBuf,
    path: PathBuf,
    is_static: bool,
}

impl Program {
    pub(super) async fn install(program: &Path, root: &Path) -> Result<Self> {
        let missing = || format!("there is no program `{}`", program.display());
        let original = which::which(program).ok().with_context(missing)?;
        let path = root.join("bin").join(original.file_name().with_context(missing)?);
        copy(&original, &path)?;

        // It fails for a static program, and lists nothing.
        let listing = Command::new("ldd").arg(&original).output().await?.stdout;
        let listing = String::from_utf8(listing)?;
        let libraries: Vec<_> = listing.lines().filter_map(library).collect();
        for (name, library) in &libraries {
            copy(Path::new(library), &root.join(LIBRARIES).join(name))?;
        }
        if !libraries.is_empty() {
            copy(&Path::new("/").join(LOADER), &root.join(LOADER))?;
        }
        Ok(Self { root: root.to_owned(), path, is_static: libraries.is_empty() })
    }

    pub(super) fn command(&self) -> Command {
        if self.is_static {
            return Command::new(&self.path);
        }
        let mut command = Command::new(self.root.join(LOADER));
        command.arg("--library-path").arg(self.root.join(LIBRARIES)).arg(&self.path);
        command
    }
}

/// The name and path in a line of `ldd`.
fn library(line: &str) -> Option<(&str, &str)> {
    line.trim().rsplit_once(" (")?.0.split_once(" => ")
}

pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}
