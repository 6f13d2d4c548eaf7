//! `pods check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use pritunl_api::local::{Review, ReviewedFile};
use pritunl_spec::{CommitId, Diagnostic, Language, Phase};
use serde::Serialize;

use super::diagnostics::Listing;
use super::{Format, output};

#[derive(Serialize)]
struct File {
    path: String,
    commit: Option<CommitId>,
    blocks: Vec<Block>,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Serialize)]
struct Block {
    language: Language,
    phase: Phase,
    line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<String>,
}

impl From<ReviewedFile> for File {
    fn from(ReviewedFile { path, commit, blocks, diagnostics, .. }: ReviewedFile) -> Self {
        let blocks = blocks.into_iter().map(|block| {
            let pritunl_spec::Block { language, phase, line, service, .. } = block;
            Block { language, phase, line, service }
        });
        Self { path, commit, blocks: blocks.collect(), diagnostics }
    }
}

pub(super) fn show(review: &Review) {
    for file in &review.files {
        let listing = Listing::new(&review.sources, &file.path);
        file.diagnostics.iter().for_each(|diagnostic| listing.show(diagnostic));
    }
}

pub(super) fn run(paths: &[PathBuf], format: Format) -> Result<ExitCode> {
    let mut files = Vec::new();
    for review in paths.iter().map(|it| Review::of_path(it)) {
        if !format.json {
            show(&review);
        }
        files.extend(review.files.into_iter().map(File::from));
    }
    let all = files.iter().flat_map(|file| &file.diagnostics);
    let (errors, warnings): (Vec<_>, Vec<_>) = all.partition(|it| it.is_error());
    if format.json {
        output::print_json(&serde_json::json!({ "files": files }))?;
    } else {
        let counts = [(files.len(), "file"), (errors.len(), "error"), (warnings.len(), "warning")];
        let [checked, errors, warnings] = counts
            .map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        output::print(format_args!("{checked} checked: {errors}, {warnings}"))?;
    }
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
