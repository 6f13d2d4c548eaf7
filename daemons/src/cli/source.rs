//! Reads a pod's files from disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pritunl_api::PodUpload;
use pritunl_spec::{
    Attachment, MAX_RESOURCES_BYTES, MAX_SHIPPED_BYTES, MAX_UNIT_BYTES, SourceFile,
    parse_appliance, parse_pod,
};
use walkdir::WalkDir;

pub(super) struct Pod {
    pub(super) name: String,
    pub(super) upload: PodUpload,
}

impl Pod {
    /// A whole folder, a file of manifests, or one unit with the `resources.yaml` beside it.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let is_folder = path.metadata().with_context(|| cannot_read(path))?.is_dir();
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
        let real =
            Path::new(".").join(folder).canonicalize().with_context(|| cannot_read(folder))?;
        upload.origin = Some(real.display().to_string());
        // The name that the user wrote, unless that is `.` or `..`.
        let name = folder.file_name().or(real.file_name()).unwrap_or_default();
        Ok(Self { name: name.to_string_lossy().into_owned(), upload })
    }

    /// Its own, and the namespaces of its manifests.
    pub(super) fn names(&self) -> Vec<String> {
        let manifests = parse_pod(&self.upload.files).manifests.into_iter();
        manifests.flat_map(|it| it.1.namespaces.into_keys()).chain([self.name.clone()]).collect()
    }

    pub(super) fn appliance_name(&self) -> Option<String> {
        Some(
            parse_appliance(&SourceFile::appliance_among(&self.upload.files)?.text).appliance?.name,
        )
    }
}

/// What the units ship. Of a source that is over the limit, only enough is read to refuse it.
pub(super) fn attachments(folder: &Path, files: &[SourceFile]) -> Result<Vec<Attachment>> {
    const MAX_FILES: usize = 1001;
    // Parsing is not free, and most pods ship nothing.
    if !files.iter().any(|file| file.text.contains("files")) {
        return Ok(Vec::new());
    }
    let (pod, folder) = (parse_pod(files), Path::new(".").join(folder).canonicalize()?);
    let mut attachments = Vec::new();
    for source in BTreeSet::from_iter(pod.shipped_sources()).into_iter().map(|it| folder.join(it)) {
        let entries = WalkDir::new(&source).follow_links(true).sort_by_file_name().into_iter();
        let entries = entries
            .filter(|it| source.exists() && !it.as_ref().is_ok_and(|it| it.file_type().is_dir()));
        let mut room = MAX_SHIPPED_BYTES as u64 + 1;
        for entry in entries.take(MAX_FILES) {
            let path = entry?.into_path();
            // A pod from elsewhere must not be able to send this user's other files to its guests.
            let is_inside = path.canonicalize()?.starts_with(&folder) && path.is_file();
            ensure!(
                is_inside,
                "cannot ship {}: it is not a file inside the pod's folder",
                path.display()
            );
            let mut content = Vec::new();
            room -= File::open(&path)
                .and_then(|it| it.take(room).read_to_end(&mut content))
                .with_context(|| cannot_read(&path))? as u64;
            let name = path
                .strip_prefix(&folder)?
                .to_str()
                .with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
            let mut attachment = Attachment::new(name, content);
            attachment.executable = path.metadata()?.permissions().mode() & 0o100 != 0;
            attachments.push(attachment);
        }
    }
    Ok(attachments)
}

/// A folder's `appliance.yaml`, however that is spelt.
pub(super) fn appliance(folder: &Path) -> Option<SourceFile> {
    read(list(folder).ok()?.iter().find(|it| is_yaml_named(it, "appliance"))?).ok()
}

/// Editors' hidden files are no part of a pod.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in Path::new(".").join(folder).read_dir().with_context(|| cannot_read(folder))? {
        let name = entry?.file_name();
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

pub(super) fn is_yaml(path: &Path) -> bool {
    has_extension(path, ["yaml", "yml"])
}

fn has_extension(path: &Path, known: [&str; 2]) -> bool {
    path.extension().is_some_and(|found| known.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

fn is_yaml_named(path: &Path, stem: &str) -> bool {
    is_yaml(path) && path.file_stem().is_some_and(|it| it.eq_ignore_ascii_case(stem))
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
