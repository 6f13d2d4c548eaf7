//! Problems found in a file, and where they are.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;

/// A stretch of one line of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1, in characters.
    pub column: u32,
    /// The length in characters; 0 marks a point.
    pub length: u32,
}

impl Span {
    /// A span of `length` characters.
    pub const fn new(line: u32, column: u32, length: u32) -> Self {
        Self { line, column, length }
    }
}

impl Default for Span {
    /// The start of the file.
    fn default() -> Self {
        Self::new(1, 1, 0)
    }
}

keywords! {
    /// Whether a problem stops a file from being used.
    Severity {
        /// The file is refused.
        Error = "error",
        /// The file is used, but may not do what its author meant.
        Warning = "warning",
    }
}

/// One problem in a file.
///
/// ```
/// use pritunl_spec::{Diagnostic, Span};
///
/// let problem = Diagnostic::error("port_taken", "port 80 is taken").at(Span::new(9, 19, 2));
/// assert_eq!(problem.to_string(), "9:19: error[port_taken]: port 80 is taken");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Diagnostic {
    /// How bad it is.
    pub severity: Severity,
    /// A stable name for this kind of problem.
    pub code: String,
    /// What is wrong.
    pub message: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1, in characters.
    pub column: u32,
    /// How many characters to underline.
    #[serde(default)]
    pub length: u32,
    /// What to do about it.
    #[serde(default)]
    pub help: Option<String>,
}

impl Diagnostic {
    /// An error at the start of the file.
    pub fn error(code: impl Into<String>, message: impl Into<String>) -> Self {
        let Span { line, column, length } = Span::default();
        let (code, message) = (code.into(), message.into());
        Self { severity: Severity::Error, code, message, line, column, length, help: None }
    }

    /// A warning at the start of the file.
    pub fn warning(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    /// Says where the problem is.
    #[must_use]
    pub fn at(self, span: Span) -> Self {
        Self { line: span.line, column: span.column, length: span.length, ..self }
    }

    /// Adds a suggestion.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Whether the problem stops the file from being used.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether it is an error that rejects its own unit and lets the rest of the pod be applied.
    pub fn is_rejection(&self) -> bool {
        self.code == "schedule_invalid"
    }

    /// Whether it is any other error.
    pub fn is_fatal(&self) -> bool {
        self.is_error() && !self.is_rejection()
    }

    /// Where the problem is.
    pub fn span(&self) -> Span {
        Span::new(self.line, self.column, self.length)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, column, severity, code, message, .. } = self;
        write!(f, "{line}:{column}: {severity}[{code}]: {message}")
    }
}
