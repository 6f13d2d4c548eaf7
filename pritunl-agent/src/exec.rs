//! Commands that the host runs in a guest.

use serde::{Deserialize, Serialize};

/// A command to run as root, with the variables and directory that blocks have left.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecRequest {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Gives the command a terminal, which merges its standard error into its output.
    pub terminal: Option<Terminal>,
}

impl ExecRequest {
    /// A command whose standard streams are pipes.
    pub fn new(command: Vec<String>) -> Self {
        Self { command, terminal: None }
    }
}

/// The terminal that a command starts with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Terminal {
    /// Its height.
    pub rows: u16,
    /// Its width.
    pub columns: u16,
    /// The value of `TERM`.
    pub term: String,
}

impl Terminal {
    /// A terminal of this size and type.
    pub fn new(rows: u16, columns: u16, term: impl Into<String>) -> Self {
        Self { rows, columns, term: term.into() }
    }
}

/// Something that a command did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecEvent {
    /// It wrote to its standard output or its terminal.
    Stdout(Vec<u8>),
    /// It wrote to its standard error.
    Stderr(Vec<u8>),
    /// It ended, with a status as a shell gives it: 128 plus the signal that killed it, 127 if
    /// it was not found, 126 if it could not start. Nothing follows.
    Exited(i32),
}
