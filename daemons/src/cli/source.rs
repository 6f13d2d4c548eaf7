//! Reads a pod's files from disk.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pritunl_api::PodUpload;
use pritunl_spec::{MAX_RESOURCES_BYTES, MAX_UNIT_BYTES, SourceFile};

pub(super) struct Pod {
    pub(super) name: String,
    pub(super) upload: PodUpload,
}

impl Pod {
    /// A whole folder, or one file with the `resources.yaml` beside it.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let is_folder = path.metadata().with_context(|| cannot_read(path))?.is_dir();
        let folder = if is_folder { path } else { path.parent().unwrap_or(path) };
        let mut paths = list(folder)?;
        if !is_folder {
            paths.retain(|it| is_resources(it) && it.file_name() != path.file_name());
            paths.push(path.to_owned());
        }
        let mut upload = PodUpload::new(paths.iter().map(|it| read(it)).collect::<Result<_>>()?);
        upload.partial = !is_folder;
        Ok(Self { name: name_of(folder)?, upload })
    }
}

/// The name that the user wrote, unless that is `.` or `..`.
fn name_of(folder: &Path) -> Result<String> {
    let real = Path::new(".").join(folder).canonicalize().with_context(|| cannot_read(folder))?;
    let name = folder.file_name().or(real.file_name()).unwrap_or_default();
    Ok(name.to_string_lossy().into_owned())
}

/// The files of a folder that can be part of a pod. Editors' hidden files cannot.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in Path::new(".").join(folder).read_dir().with_context(|| cannot_read(folder))? {
        let name = entry?.file_name();
        let path = folder.join(&name);
        let is_markdown = has_extension(&path, ["md", "markdown"]);
        let hidden = name.as_encoded_bytes().starts_with(b".");
        if (is_markdown || is_resources(&path)) && !hidden && !path.is_dir() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

pub(super) fn is_yaml(path: &Path) -> bool {
    has_extension(path, ["yaml", "yml"])
}

fn has_extension(path: &Path, known: [&str; 2]) -> bool {
    path.extension().is_some_and(|found| known.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

fn is_resources(path: &Path) -> bool {
    is_yaml(path) && path.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("resources"))
}

/// Of a file that is over its limit, only enough is read for the parser to refuse it.
pub(super) fn read(path: &Path) -> Result<SourceFile> {
    let limit = if is_yaml(path) { MAX_RESOURCES_BYTES } else { MAX_UNIT_BYTES };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| cannot_read(path))?;
    let text = if bytes.len() > limit {
        String::from_utf8_lossy(&bytes).into_owned()
    } else {
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            NotText { path: path.display().to_string(), line: line.try_into().unwrap_or(u32::MAX) }
        })?
    };
    Ok(SourceFile::new(path.display().to_string(), text))
}

#[derive(Debug, thiserror::Error)]
#[error("{path}:{line}: this line is not UTF-8 text; save the file as UTF-8")]
pub(super) struct NotText {
    pub(super) path: String,
    pub(super) line: u32,
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
