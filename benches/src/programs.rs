//! Copies of programs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

const LOADER: &str = "lib64/ld-linux-x86-64.so.2";
const LIBRARIES: &str = "lib";

/// A copy of a program, with the libraries that it needs.
#[derive(Debug)]
pub(crate) struct Program {
    root: PathBuf,
    path: PathBuf,
    is_static: bool,
}

impl Program {
    pub(crate) async fn install(program: &Path, root: &Path) -> Result<Self> {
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

    pub(crate) fn command(&self) -> Command {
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

pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}
