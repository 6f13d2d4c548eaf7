//! What a guest is doing just now. A node answers with these, and they are never stored.

use pritunl_spec::Phase;
use serde::{Deserialize, Serialize};

/// How one of a deployment's blocks last went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct BlockResult {
    /// The line of its opening fence.
    pub line: u32,
    /// When it runs.
    pub phase: Phase,
    /// The source of its lines in the logs: `PHASE:LINE`, or a service's name.
    pub source: String,
    /// How far it has come.
    pub state: BlockState,
    /// Why it failed, or how its service last ended.
    pub reason: Option<String>,
    /// How long its last run took.
    pub milliseconds: Option<u64>,
}

impl BlockResult {
    /// That of a block which has not run.
    pub fn new(block: &pritunl_spec::Block) -> Self {
        let (line, phase) = (block.line, block.phase);
        let source = block.service.clone().unwrap_or_else(|| format!("{phase}:{line}"));
        Self { line, phase, source, state: BlockState::NotRun, reason: None, milliseconds: None }
    }
}

/// How far a block has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BlockState {
    /// It has not run in this boot or, if it is `initial`, at all.
    NotRun,
    /// It is running, or is a service that is up.
    Running,
    /// Its last run succeeded.
    Succeeded,
    /// Its last run failed, or it is a service that has ended and is not up again.
    Failed,
}

/// What a guest's processes on its node use. For a virtual machine, those are its monitor's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Consumption {
    /// The processor time since it booted.
    pub cpu_milliseconds: u64,
    /// Their resident memory. Pages that they share count for each.
    pub memory_bytes: u64,
}
