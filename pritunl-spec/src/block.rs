//! Shell and Python blocks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;

keywords! {
    /// The interpreter of a block.
    Language {
        /// A `shell` fence.
        Shell = "shell",
        /// A `python` fence.
        Python = "python",
    }
}

keywords! {
    /// When a block runs.
    Phase {
        /// Once in a deployment's life.
        Initial = "initial",
        /// At every boot.
        Reboot = "reboot",
        /// At every boot, and whenever what the deployment can see changes.
        Reload = "reload",
        /// Before the deployment stops.
        Stop = "stop",
        /// When `pods test` asks.
        Test = "test",
    }
}

/// A fenced block of code that runs in the guest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    /// The interpreter.
    pub language: Language,
    /// When it runs. A service's phase is [`Phase::Reboot`].
    pub phase: Phase,
    /// The name under which it is supervised, if it is a service.
    #[serde(default)]
    pub service: Option<String>,
    /// How long it may run.
    #[serde(default)]
    pub timeout: Option<Duration>,
    /// The line of its opening fence, from 1.
    pub line: u32,
    /// The text between the fences. Every line ends in a line feed.
    pub code: String,
}

impl Block {
    /// A block on line 1 with no attributes but its phase.
    pub fn new(language: Language, phase: Phase, code: impl Into<String>) -> Self {
        Self { language, phase, service: None, timeout: None, line: 1, code: code.into() }
    }

    /// Sets the line of the opening fence.
    #[must_use]
    pub fn with_line(self, line: u32) -> Self {
        Self { line, ..self }
    }

    /// Makes the block a service, which also makes its phase [`Phase::Reboot`].
    #[must_use]
    pub fn with_service(self, name: impl Into<String>) -> Self {
        Self { service: Some(name.into()), phase: Phase::Reboot, ..self }
    }

    /// Limits how long the block may run.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}
