//! PEM files, as people save them.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use super::TlsError;

const MAX_BYTES: u64 = 1 << 20;

fn failed(action: &'static str, path: &Path) -> impl Fn(io::Error) -> TlsError {
    move |source| TlsError::File { action, path: path.to_owned(), source }
}

/// Without a byte order mark, or space at either end.
pub(crate) fn clean(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

pub(crate) fn read(path: &Path) -> Result<String, TlsError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(failed("read", path))? as u64 > MAX_BYTES {
        return Err(TlsError::Invalid(format!("{} is over the limit of 1 MiB", path.display())));
    }
    let text = String::from_utf8(bytes).map_err(|_| {
        TlsError::Invalid(format!("{} is not PEM, which is UTF-8 text", path.display()))
    })?;
    Ok(tidy(&text))
}

pub(crate) fn tidy(pem: &str) -> String {
    let lines = pem.split(['\r', '\n']).map(clean).filter(|it| !it.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}

pub(super) fn read_key(path: &Path) -> Result<String, TlsError> {
    if path.metadata().map_err(failed("read", path))?.mode() & 0o077 != 0 {
        let path = path.display();
        return Err(TlsError::Invalid(format!("{path} is open to others; run `chmod 600` on it")));
    }
    read(path)
}

/// For the owner only. A file that is there with other contents stops it before it writes any.
pub(super) fn save(folder: &Path, files: &[(&str, &str)]) -> Result<(), TlsError> {
    let (present, absent): (Vec<_>, Vec<_>) =
        files.iter().map(|(name, text)| (folder.join(name), text)).partition(|it| it.0.exists());
    for (path, text) in present {
        if !read(&path)?.lines().eq(text.lines()) {
            return Err(failed("write", &path)(io::ErrorKind::AlreadyExists.into()));
        }
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(failed("write", folder))?;
    for (path, text) in absent {
        // Half a file would stop every later try.
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            Ok(draft.persist_noclobber(&path).map(drop)?)
        };
        write().map_err(failed("write", &path))?;
    }
    File::open(folder).and_then(|it| it.sync_all()).map_err(failed("write", folder))
}
