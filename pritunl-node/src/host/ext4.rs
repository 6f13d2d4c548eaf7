//! A machine's own disk: a sparse file with ext4 in it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use pritunl_spec::Filesystem;
use tempfile::NamedTempFile;

use crate::error::Doing;
use crate::files;
use crate::{NodeError, disks};

pub(crate) fn formatter() -> Result<PathBuf, NodeError> {
    disks::formatter(Filesystem::Ext4).map_err(|error| NodeError::Unavailable(error.to_string()))
}

/// Makes the disk, unless it is there.
pub(crate) fn ensure(path: &Path, gibibytes: u32) -> Result<(), NodeError> {
    if path.exists() {
        return Ok(());
    }
    create(&formatter()?, path, gibibytes).doing("create the root disk")
}

/// The file gets its name only once it is formatted, so none is ever formatted twice.
fn create(formatter: &Path, path: &Path, gibibytes: u32) -> io::Result<()> {
    let file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.as_file().set_len(u64::from(gibibytes) << 30)?;
    // A new sparse file reads as zeros already.
    let options = ["-q", "-F", "-m", "0", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard"];
    files::run(Command::new(formatter).args(options).arg(file.path()))?;
    Ok(file.into_temp_path().persist(path)?)
}
