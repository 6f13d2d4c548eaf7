//! Reads a pod's files from disk, as `pods apply` does.
//!
//! ```
//! use pritunl_api::local::LocalPod;
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("web.md"), "# A unit")?;
//! std::fs::write(folder.path().join(".web.md.swp"), "")?;
//! let pod = LocalPod::read(folder.path())?;
//! assert_eq!((pod.upload.files.len(), pod.upload.partial), (1, false));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod review;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pritunl_spec::{
    Attachment, Kind, MAX_RESOURCES_BYTES, MAX_SHIPPED_BYTES, MAX_SHIPPED_FILES, MAX_UNIT_BYTES,
    Reference, SourceFile, parse_appliance, parse_pod,
};
use walkdir::WalkDir;

pub use self::review::{Review, ReviewedFile};
use crate::PodUpload;

/// Why a pod's files cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system refused.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A file that must be text is not.
    #[error("{}:{line}: this line is not UTF-8 text; save the file as UTF-8", path.display())]
    #[non_exhaustive]
    NotText {
        /// The file.
        path: PathBuf,
        /// Its first line that is not, from 1.
        line: u32,
    },
    /// A unit ships something that it may not, for this reason.
    #[error("cannot ship {}: {}", .0.display(), .1)]
    Unshippable(PathBuf, &'static str),
}

type Result<T> = std::result::Result<T, ReadError>;

/// A pod as it is on disk.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LocalPod {
    /// Its folder's name.
    pub name: String,
    /// What to apply.
    pub upload: PodUpload,
}

impl LocalPod {
    /// A whole folder, a file of manifests, or one unit with the `resources.yaml` beside it.
    pub fn read(path: &Path) -> Result<Self> {
        let is_folder = path.metadata().map_err(cannot_read(path))?.is_dir();
        let folder = if is_folder { path } else { path.parent().unwrap_or(path) };
        let mut files = Vec::from_iter((!is_folder).then(|| read(path)).transpose()?);
        let is_alone = is_yaml(path) && files.iter().any(SourceFile::is_manifest);
        for other in list(folder)?
            .iter()
            .filter(|it| !is_alone && (is_folder || it.file_name() != path.file_name()))
        {
            let is_named = is_yaml_named(other, "resources") || is_yaml_named(other, "appliance");
            if is_named || is_folder {
                let file = read(other)?;
                files.extend((is_named || !is_yaml(other) || file.is_manifest()).then_some(file));
            }
        }
        let mut upload = PodUpload::new(files);
        upload.partial = !is_folder;
        upload.attachments = attachments(folder, &upload.files)?;
        let real = Path::new(".").join(folder).canonicalize().map_err(cannot_read(folder))?;
        upload.origin = Some(real.display().to_string());
        // The name that the user wrote, unless that is `.` or `..`.
        let name = folder.file_name().or(real.file_name()).unwrap_or_default();
        Ok(Self { name: name.to_string_lossy().into_owned(), upload })
    }

    /// The pods that applying it makes: its own, and the namespaces of its manifests.
    pub fn names(&self) -> Vec<String> {
        let manifests = parse_pod(&self.upload.files).manifests.into_iter();
        manifests.flat_map(|it| it.1.namespaces.into_keys()).chain([self.name.clone()]).collect()
    }

    /// The images that its units boot, and that a unit of `kind: image` must have built first.
    pub fn builds(&self) -> BTreeSet<Reference> {
        let units = parse_pod(&self.upload.files).units.into_iter();
        let images = units.filter_map(|(_, file)| Some(file.spec?.machine.image));
        images.filter(|it| it.kind == Kind::Build).collect()
    }

    /// The name in its `appliance.yaml`, if it has a sound one.
    pub fn appliance_name(&self) -> Option<String> {
        Some(
            parse_appliance(&SourceFile::appliance_among(&self.upload.files)?.text).appliance?.name,
        )
    }
}

/// What the units ship. Of a source that is over the limit, only enough is read to refuse it.
fn attachments(folder: &Path, files: &[SourceFile]) -> Result<Vec<Attachment>> {
    // Parsing is not free, and most pods ship nothing.
    if !files.iter().any(|file| file.text.contains("files")) {
        return Ok(Vec::new());
    }
    let real = Path::new(".").join(folder).canonicalize().map_err(cannot_read(folder))?;
    let (pod, folder) = (parse_pod(files), real);
    let mut attachments = Vec::new();
    for source in BTreeSet::from_iter(pod.shipped_sources()).into_iter().map(|it| folder.join(it)) {
        let entries = WalkDir::new(&source).follow_links(true).sort_by_file_name().into_iter();
        let entries = entries
            .filter(|it| source.exists() && !it.as_ref().is_ok_and(|it| it.file_type().is_dir()));
        let mut room = MAX_SHIPPED_BYTES as u64 + 1;
        for entry in entries.take(MAX_SHIPPED_FILES + 1) {
            let path = entry.map_err(io::Error::from).map_err(cannot_read(&source))?.into_path();
            // A pod from elsewhere must not be able to send this user's other files to its guests.
            let real = path.canonicalize().map_err(cannot_read(&path))?;
            if !(real.starts_with(&folder) && path.is_file()) {
                return Err(ReadError::Unshippable(
                    path,
                    "it is not a file inside the pod's folder",
                ));
            }
            let mut content = Vec::new();
            room -= File::open(&path)
                .and_then(|it| it.take(room).read_to_end(&mut content))
                .map_err(cannot_read(&path))? as u64;
            let Some(name) = path.strip_prefix(&folder).ok().and_then(Path::to_str) else {
                return Err(ReadError::Unshippable(path, "its name is not UTF-8"));
            };
            let mut attachment = Attachment::new(name, content);
            let mode = path.metadata().map_err(cannot_read(&path))?.permissions().mode();
            attachment.executable = mode & 0o100 != 0;
            attachments.push(attachment);
        }
    }
    Ok(attachments)
}

/// Those of a folder's Markdown and YAML files that can be read.
pub fn read_all(folder: &Path) -> Vec<SourceFile> {
    list(folder).iter().flatten().filter_map(|it| read(it).ok()).collect()
}

/// A folder's Markdown and YAML files, in order. Editors' hidden files are no part of a pod.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in Path::new(".").join(folder).read_dir().map_err(cannot_read(folder))? {
        let name = entry.map_err(cannot_read(folder))?.file_name();
        let path = folder.join(&name);
        let hidden = name.as_encoded_bytes().starts_with(b".");
        if (is_yaml(&path) || has_extension(&path, ["md", "markdown"])) && !hidden && !path.is_dir()
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// Whether a file is named as YAML is.
#[doc(hidden)]
pub fn is_yaml(path: &Path) -> bool {
    has_extension(path, ["yaml", "yml"])
}

fn has_extension(path: &Path, known: [&str; 2]) -> bool {
    path.extension().is_some_and(|found| known.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

fn is_yaml_named(path: &Path, stem: &str) -> bool {
    is_yaml(path) && path.file_stem().is_some_and(|it| it.eq_ignore_ascii_case(stem))
}

/// One text file. Of one that is over its limit, only enough is read for the parser to refuse it.
pub fn read(path: &Path) -> Result<SourceFile> {
    let limit = if is_yaml(path) { MAX_RESOURCES_BYTES } else { MAX_UNIT_BYTES };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(cannot_read(path))?;
    let text = if bytes.len() > limit {
        String::from_utf8_lossy(&bytes).into_owned()
    } else {
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            ReadError::NotText { path: path.to_owned(), line: line.try_into().unwrap_or(u32::MAX) }
        })?
    };
    Ok(SourceFile::new(path.display().to_string(), text))
}

fn cannot_read(path: &Path) -> impl FnOnce(io::Error) -> ReadError {
    |source| ReadError::Io { path: path.to_owned(), source }
}
