//! What a guest tells the host.

use std::collections::BTreeMap;

use pritunl_spec::{Phase, Sensitive};
use serde::{Deserialize, Serialize};

/// News from a guest.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "few wait at a time")]
pub enum Event {
    /// Its status changed, or the host has just attached.
    Status(Status),
    /// Its blocks or services printed these lines.
    Logs(Vec<LogLine>),
    /// It has stopped everything and is about to end.
    Exiting(Exit),
    /// Someone in it typed `reboot` or `poweroff`. It waits a few seconds to be told to stop,
    /// and ends in the requested way whether it is told or not.
    Requested(Exit),
    /// It has answered a ping.
    Alive,
    /// Someone in it typed `pci set-primary`, and waits for the host to confirm.
    ClaimsPrimary,
}

/// How a guest ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exit {
    /// It stays off.
    PowerOff,
    /// It wants to be started again.
    Reboot,
}

/// Where a guest is in one boot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The boot run has not finished.
    #[default]
    Booting,
    /// The boot run has finished. Reloads and retries happen in this stage.
    Running,
    /// It is on its way down.
    Stopping,
}

/// The state of a guest's blocks and services.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Where the guest is in this boot.
    pub stage: Stage,
    /// Whether a run is going or queued.
    pub busy: bool,
    /// The newest generation whose runs have all finished, or that needed none.
    /// It is 0 while the guest boots.
    pub settled: u64,
    /// The newest retry that has finished: its blocks have run, and each service that was
    /// down has come up or failed again.
    pub retries: u64,
    /// The phase and line of the block that is running.
    pub running: Option<(Phase, u32)>,
    /// The blocks whose last run failed, in document order.
    pub failures: Vec<Failure>,
    /// This boot's services, in document order.
    pub services: Vec<ServiceStatus>,
    /// Its health checks.
    pub checks: Vec<CheckStatus>,
    /// What is wrong outside any block, such as a file that cannot be written.
    pub fault: Option<String>,
    /// The newest commit that this status is a verdict on: its run has finished, and each check
    /// has passed or failed since.
    pub judged: Option<String>,
    /// What `pci output` has set in this boot, each as JSON text.
    #[serde(default)]
    pub outputs: BTreeMap<String, Sensitive>,
    /// The line of each block that has finished, and the milliseconds that its last run took. Only
    /// those of `initial` blocks outlast a reboot.
    #[serde(default)]
    pub durations: Vec<(u32, u64)>,
    /// The newest request for the `test` blocks that has been answered.
    #[serde(default)]
    pub tests: u64,
    /// The `test` blocks that failed then. They do not count against its health.
    #[serde(default)]
    pub test_failures: Vec<Failure>,
}

impl Status {
    /// The status of a guest that has done nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the guest has booted, nothing stands failed, every service is up and every check passes.
    pub fn is_healthy(&self) -> bool {
        self.stage == Stage::Running
            && self.failures.is_empty()
            && self.fault.is_none()
            && self.checks.iter().all(|check| check.state == CheckState::Passing)
            && self.services.iter().all(|service| service.up)
    }
}

/// Whether there are few enough, with names that can be variables'.
pub(crate) fn outputs_fit(outputs: &BTreeMap<String, Sensitive>) -> bool {
    let is_name = |it: &String| {
        it.len() <= 128
            && it.starts_with(|it: char| !it.is_ascii_digit())
            && it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
    };
    let bytes = outputs.iter().map(|(name, value)| name.len() + value.expose().len());
    outputs.keys().all(is_name) && bytes.sum::<usize>() <= MAX_OUTPUT_BYTES
}

pub(crate) const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// A block whose last run failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The block's phase.
    pub phase: Phase,
    /// The line of its opening fence.
    pub line: u32,
    /// Such as `exit status 3`, `timed out after 30s` or `ValueError`.
    pub reason: String,
}

impl Failure {
    /// A failure of the block at `line`.
    pub fn new(phase: Phase, line: u32, reason: impl Into<String>) -> Self {
        Self { phase, line, reason: reason.into() }
    }

    /// The status that the block exited with, or 1 if it ended in another way.
    pub fn exit_code(&self) -> u8 {
        let code = self.reason.strip_prefix("exit status ").and_then(|it| it.parse().ok());
        code.filter(|it| *it > 0).unwrap_or(1)
    }
}

/// The state of a `{service=NAME}` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServiceStatus {
    /// The service's name.
    pub name: String,
    /// The line of its block's opening fence.
    pub line: u32,
    /// Whether it has stayed alive long enough to count.
    pub up: bool,
    /// How many times in a row it has ended unasked.
    pub restarts: u32,
    /// How it last ended unasked.
    pub last_exit: Option<String>,
}

impl ServiceStatus {
    /// A service that has not started.
    pub fn new(name: impl Into<String>, line: u32) -> Self {
        Self { name: name.into(), line, up: false, restarts: 0, last_exit: None }
    }
}

/// The state of a health check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckStatus {
    /// What it tries, such as `tcp :5432`.
    pub name: String,
    /// How that has gone.
    pub state: CheckState,
}

impl CheckStatus {
    /// A status from its parts.
    pub fn new(name: impl Into<String>, state: CheckState) -> Self {
        Self { name: name.into(), state }
    }
}

/// How a health check has gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckState {
    /// It has neither passed nor failed in this boot.
    Pending,
    /// It passes.
    Passing,
    /// It has failed often enough, for this reason.
    Failing(String),
}

/// One line of a guest's output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogLine {
    /// A block such as `reload:30`, a service's name, or `pci` for the agent itself.
    pub source: String,
    /// The line without its ending. It may hold any control character but a line feed.
    pub text: String,
}

impl LogLine {
    /// A line that `source` printed.
    pub fn new(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { source: source.into(), text: text.into() }
    }
}
