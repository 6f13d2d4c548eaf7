//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::Context;
use serde::Serialize;

/// Prints a line of the result.
pub(super) fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Prints lines that a guest had a hand in.
pub(super) fn print_text(text: &str) -> io::Result<()> {
    let to_terminal = io::stdout().is_terminal();
    text.lines().try_for_each(|line| if to_terminal { print(harmless(line)) } else { print(line) })
}

/// A guest's line, without the escape sequences that would let it drive the user's terminal.
pub(super) fn harmless(line: &str) -> String {
    let plain = anstream::adapter::strip_str(line).to_string();
    plain.replace(|it: char| it.is_control() && it != '\t', " ")
}

pub(super) fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// Prints progress, a note or an error. With nobody left to read it, the work still goes on.
pub(super) fn tell(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Makes a new file for its owner only, whole or not at all.
pub(super) fn save(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> anyhow::Result<()> {
    anyhow::ensure!(!path.exists(), "{} exists; choose another name", path.display());
    let save = || {
        let draft =
            tempfile::NamedTempFile::new_in(Path::new(".").join(path).parent().unwrap_or(path))?;
        write(draft.as_file()).and_then(|()| draft.as_file().sync_all())?;
        io::Result::Ok(draft.into_temp_path().persist_noclobber(path)?)
    };
    save().with_context(|| format!("cannot write {}", path.display()))
}

/// Prints rows in columns.
pub(super) fn print_table<const N: usize>(rows: &[[String; N]]) -> io::Result<()> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        print(String::from_iter(cells).trim_end())
    })
}
