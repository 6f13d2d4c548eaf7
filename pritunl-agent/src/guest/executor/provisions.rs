//! Files that must not reach a disk. Each lies in `/run`, and a link to it is where it was asked for.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use pritunl_resolve::Provisions;
use pritunl_spec::GuestFile;

use super::upkeep::write_file;

const MEMORY: &str = "/run/pci-files";

pub(super) fn place_files(old: &Provisions, new: &Provisions) -> io::Result<()> {
    let kept = BTreeSet::from_iter(new.files.iter().map(|it| &it.path));
    for GuestFile { path, .. } in old.files.iter().filter(|it| !kept.contains(&it.path)) {
        let _ = (fs::remove_file(path), fs::remove_file(format!("{MEMORY}{path}")));
    }
    let at = |path: &str, error: io::Error| io::Error::other(format!("{path}: {error}"));
    for folder in &new.folders {
        fs::create_dir_all(folder).map_err(|error| at(folder, error))?;
    }
    new.files.iter().try_for_each(|file| place(file).map_err(|error| at(&file.path, error)))
}

fn place(file: &GuestFile) -> io::Result<()> {
    let (link, mut held) = (Path::new(&file.path), file.clone());
    held.path.insert_str(0, MEMORY);
    write_file(&held)?;
    if fs::read_link(link).is_ok_and(|it| it == Path::new(&held.path)) {
        return Ok(());
    }
    link.parent().map_or(Ok(()), fs::create_dir_all)?;
    let _ = fs::remove_file(link);
    symlink(&held.path, link)
}
