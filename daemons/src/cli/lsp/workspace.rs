//! The files that an editor has open, over those on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pritunl_api::local::{self, Review};
use pritunl_spec::{Diagnostic, SourceFile};
use url::Url;

/// Texts by URI, as the editor spells that.
#[derive(Default)]
pub(crate) struct Workspace(BTreeMap<String, String>);

/// A document that is no file is a unit by itself.
fn locate(uri: &str) -> (String, Option<PathBuf>) {
    match Url::parse(uri)
        .ok()
        .filter(|it| it.scheme() == "file")
        .and_then(|it| it.to_file_path().ok())
    {
        Some(path) => (path.display().to_string(), path.parent().map(Path::to_owned)),
        None => (format!("{uri}.md"), None),
    }
}

impl Workspace {
    pub(super) fn set(&mut self, uri: &str, text: &str) {
        self.0.insert(uri.to_owned(), text.to_owned());
    }

    pub(super) fn close(&mut self, uri: &str) {
        self.0.remove(uri);
    }

    /// The URI, path and text of each open file of a document's pod.
    fn beside(&self, uri: &str) -> impl Iterator<Item = (&str, String, &str)> {
        let own = locate(uri);
        self.0.iter().filter_map(move |(uri, text)| {
            let (path, folder) = locate(uri);
            (path == own.0 || (folder.is_some() && folder == own.1))
                .then_some((&**uri, path, &**text))
        })
    }

    /// A document's path, and all the files of its pod.
    pub(super) fn pod(&self, uri: &str) -> (String, Vec<SourceFile>) {
        let (path, folder) = locate(uri);
        let saved = folder.iter().flat_map(|it| local::read_all(it)).map(|it| (it.path, it.text));
        let all =
            BTreeMap::from_iter(saved.chain(self.beside(uri).map(|it| (it.1, it.2.to_owned()))));
        (path, all.into_iter().map(|(path, text)| SourceFile::new(path, text)).collect())
    }

    /// The URI, text and problems of each open file of a document's pod.
    pub(super) fn diagnostics(&self, uri: &str) -> Vec<(&str, &str, Vec<Diagnostic>)> {
        let review = Review::of_drafts(self.pod(uri).1, locate(uri).1.as_deref());
        let of = |path: &str| {
            let files = review.files.iter().filter(|it| it.path == path);
            files.flat_map(|it| it.diagnostics.clone()).collect()
        };
        self.beside(uri).map(|(uri, path, text)| (uri, text, of(&path))).collect()
    }
}
