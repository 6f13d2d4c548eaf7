//! Running a command in a guest.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command to run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ExecRequest {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The terminal to give it, if any.
    pub terminal: Option<Terminal>,
}

impl ExecRequest {
    /// A command with no terminal.
    pub fn new(command: Vec<String>) -> Self {
        Self { command, terminal: None }
    }
}

/// A terminal's size and type.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// A terminal from its parts.
    pub fn new(rows: u16, columns: u16, term: impl Into<String>) -> Self {
        Self { rows, columns, term: term.into() }
    }
}

/// What a running command is sent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecInput {
    /// Bytes for its standard input.
    Stdin(Bytes),
    /// The end of its standard input.
    Close,
    /// Its terminal's new rows and columns.
    Resize(u16, u16),
}

/// What a running command sends.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecOutput {
    /// Bytes from its standard output, or its terminal.
    Stdout(Bytes),
    /// Bytes from its standard error.
    Stderr(Bytes),
    /// Its exit status, or 128 plus the signal that ended it. Nothing follows.
    Exited(i32),
}
