//! What is wrong with files on disk, as `pods check` finds it.

use std::error::Error;
use std::path::Path;

use pritunl_spec::{
    Block, CommitId, Diagnostic, PodFiles, SourceFile, Span, parse_appliance, parse_pod,
    parse_resources, parse_unit,
};

use super::{LocalPod, ReadError, Result, attachments, is_yaml, is_yaml_named, list, read};

/// The problems of some files. It needs no daemon, so it cannot tell whether what they name exists.
///
/// ```
/// use pritunl_api::local::Review;
///
/// let folder = tempfile::tempdir()?;
/// let review = Review::of_path(folder.path());
/// assert_eq!(review.files[0].diagnostics[0].code, "pod_empty");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Review {
    /// What was read, to show the problems in.
    pub sources: Vec<SourceFile>,
    /// Each file that is part of the pod.
    pub files: Vec<ReviewedFile>,
}

/// One file of a [`Review`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReviewedFile {
    /// Where it is.
    pub path: String,
    /// The commit that it would be, if it is a unit.
    pub commit: Option<CommitId>,
    /// The blocks that would run.
    pub blocks: Vec<Block>,
    /// Its errors and warnings.
    pub diagnostics: Vec<Diagnostic>,
}

impl Review {
    /// A pod's folder, or any one of its files. One that cannot be read has that as its problem.
    pub fn of_path(path: &Path) -> Self {
        let review = match path.is_dir() {
            true => LocalPod::read(path).map(|pod| Self::of_pod(path, &pod)),
            false => Self::of_file(path),
        };
        review.unwrap_or_else(|error| Self {
            sources: Vec::new(),
            files: vec![unreadable(path, &error)],
        })
    }

    /// A pod that has been read from `source`.
    pub fn of_pod(source: &Path, pod: &LocalPod) -> Self {
        let mut parsed = parse_pod(&pod.upload.files);
        parsed.attach(&pod.upload.attachments);
        let mut files = each_file(parsed);
        if files.is_empty() {
            let empty = Diagnostic::error("pod_empty", "there is no unit here")
                .with_help("a unit is a Markdown file whose first yaml block has `kind: instance`");
            files.push(ReviewedFile::new(source.display(), vec![empty]));
        }
        Self::with_appliance(pod.upload.files.clone(), files)
    }

    /// A pod's files as an editor has them. What they ship is looked for in `folder`.
    pub fn of_drafts(sources: Vec<SourceFile>, folder: Option<&Path>) -> Self {
        let mut parsed = parse_pod(&sources);
        if let Some(attachments) = folder.and_then(|it| attachments(it, &sources).ok()) {
            parsed.attach(&attachments);
        }
        Self::with_appliance(sources, each_file(parsed))
    }

    /// Every file's errors and warnings.
    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.files.iter().flat_map(|file| &file.diagnostics)
    }

    fn with_appliance(sources: Vec<SourceFile>, mut files: Vec<ReviewedFile>) -> Self {
        files.extend(SourceFile::appliance_among(&sources).map(ReviewedFile::of_appliance));
        Self { sources, files }
    }

    fn of_file(path: &Path) -> Result<Self> {
        let (file, folder) = (read(path)?, path.parent().unwrap_or(path));
        if is_yaml(path) && file.is_appliance() && !file.is_manifest() {
            return Ok(Self {
                files: vec![ReviewedFile::of_appliance(&file)],
                sources: vec![file],
            });
        }
        // An appliance beside it decides what its `{{ }}` stand for.
        let sources = Vec::from_iter([file.clone()].into_iter().chain(appliance_in(folder)));
        let mut pod = parse_pod(&sources);
        // It was named, so it is read even if a pod would leave it out.
        if pod.units.is_empty() && pod.resources.is_none() && pod.manifests.is_empty() {
            match is_yaml(path) {
                true => pod.resources = Some((file.path, parse_resources(&file.text))),
                false => pod.units.push((file.path, parse_unit(&file.text))),
            }
        }
        pod.attach(&attachments(folder, &sources)?);
        Ok(Self { sources, files: each_file(pod) })
    }
}

impl ReviewedFile {
    fn new(path: impl ToString, diagnostics: Vec<Diagnostic>) -> Self {
        Self { path: path.to_string(), commit: None, blocks: Vec::new(), diagnostics }
    }

    fn of_appliance(file: &SourceFile) -> Self {
        Self::new(&file.path, parse_appliance(&file.text).diagnostics)
    }
}

fn appliance_in(folder: &Path) -> Option<SourceFile> {
    read(list(folder).ok()?.iter().find(|it| is_yaml_named(it, "appliance"))?).ok()
}

fn each_file(pod: PodFiles) -> Vec<ReviewedFile> {
    let units = pod.units.into_iter().map(|(path, file)| ReviewedFile {
        path,
        commit: Some(file.commit),
        blocks: file.blocks,
        diagnostics: file.diagnostics,
    });
    let resources = pod.resources.map(|(path, file)| (path, file.diagnostics));
    let manifests = pod.manifests.into_iter().map(|(path, file)| (path, file.diagnostics));
    let others = resources.into_iter().chain(manifests);
    units.chain(others.map(|(path, diagnostics)| ReviewedFile::new(path, diagnostics))).collect()
}

fn unreadable(path: &Path, error: &ReadError) -> ReviewedFile {
    if let ReadError::NotText { path, line } = error {
        let diagnostic = Diagnostic::error("file_not_utf8", "this line is not UTF-8 text");
        let diagnostic = diagnostic.at(Span::new(*line, 1, 0)).with_help("save the file as UTF-8");
        return ReviewedFile::new(path.display(), vec![diagnostic]);
    }
    let cause = error.source().map(|it| format!(": {it}")).unwrap_or_default();
    let diagnostic = Diagnostic::error("file_unreadable", format!("{error}{cause}"))
        .with_help("name a unit file or a pod folder that you may read");
    ReviewedFile::new(path.display(), vec![diagnostic])
}
