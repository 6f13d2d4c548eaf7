//! The programs that a daemon carries, as files on the host.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::NodeError;
use crate::error::Doing;
use crate::files::private_folder;

/// A statically linked program: `pci`, which is every guest's init, or `pods-monitor`.
#[derive(Debug, Clone)]
pub struct StaticProgram(PathBuf);

impl StaticProgram {
    /// Writes the program into a folder of its own, named after it, in place of any other version.
    pub fn install(folder: &Path, program: &[u8]) -> Result<Self, NodeError> {
        let mut hasher = DefaultHasher::new();
        hasher.write(program);
        let name = folder.file_name().unwrap_or_default().display();
        let path = folder.join(format!("{name}-{:016x}", hasher.finish()));
        if !path.exists() {
            private_folder(folder)?;
            replace_contents(folder, &path, program)
                .doing(format_args!("install {}", path.display()))?;
        }
        Ok(Self(path))
    }

    /// Where it is. The name differs for each version.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

fn replace_contents(folder: &Path, path: &Path, program: &[u8]) -> io::Result<()> {
    for old in folder.read_dir()? {
        fs::remove_file(old?.path())?;
    }
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(program)?;
    file.as_file().set_permissions(Permissions::from_mode(0o755))?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path().persist(path)?)
}
