//! The first files that a guest's kernel sees: `pci` as its init, and the drivers that it lacks.

use std::fs;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use cpio::NewcBuilder;
use pritunl_agent::protocol::MODULE_FOLDER;
use tempfile::NamedTempFile;

const FOLDER: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;
const CHARACTER_DEVICE: u32 = 0o020_600;

/// Replaces the archive at `path` in one step.
pub(super) fn write(path: &Path, agent: &Path, modules: &[PathBuf]) -> io::Result<()> {
    let file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    fs::write(&file, pack(agent, modules)?)?;
    Ok(file.into_temp_path().persist(path)?)
}

/// `modules` are in the order to load them.
pub(crate) fn pack(agent: &Path, modules: &[PathBuf]) -> io::Result<Vec<u8>> {
    let entry = |name: &str, mode| NewcBuilder::new(name.trim_start_matches('/')).mode(mode);
    let mut entries = vec![
        (entry("dev", FOLDER), Vec::new()),
        (entry("dev/console", CHARACTER_DEVICE).rdev_major(5).rdev_minor(1), Vec::new()),
        (entry("init", PROGRAM), fs::read(agent)?),
        (entry(MODULE_FOLDER, FOLDER), Vec::new()),
    ];
    for (index, module) in modules.iter().enumerate() {
        let name = module.file_name().unwrap_or_default().display();
        entries.push((
            entry(&format!("{MODULE_FOLDER}/{index:03}-{name}"), PROGRAM),
            fs::read(module)?,
        ));
    }
    let entries = entries.into_iter().map(|(entry, content)| (entry, Cursor::new(content)));
    cpio::write_cpio(entries, Vec::new())
}
