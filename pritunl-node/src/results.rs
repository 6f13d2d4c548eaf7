//! From a guest's status to the result of each of its blocks.

use std::collections::BTreeMap;

use pritunl_agent::Status;
use pritunl_control::{BlockResult, BlockState};
use pritunl_spec::Block;

pub(crate) fn of(blocks: &[Block], status: &Status) -> Vec<BlockResult> {
    let failures = status.failures.iter().chain(&status.test_failures);
    let failures = BTreeMap::from_iter(failures.map(|it| (it.line, &it.reason)));
    let durations = BTreeMap::from_iter(status.durations.iter().copied());
    let services = BTreeMap::from_iter(status.services.iter().map(|it| (&it.name, it)));
    let result = |block: &Block| {
        let mut result = BlockResult::new(block);
        let service = block.service.as_ref().and_then(|name| services.get(name));
        result.milliseconds = durations.get(&block.line).copied();
        result.reason = match service {
            Some(service) => service.last_exit.clone(),
            None => failures.get(&block.line).map(ToString::to_string),
        };
        let is_current = status.running.is_some_and(|it| it.1 == block.line);
        result.state = match result {
            _ if is_current || service.is_some_and(|it| it.up) => BlockState::Running,
            BlockResult { reason: Some(_), .. } => BlockState::Failed,
            BlockResult { milliseconds: Some(_), .. } => BlockState::Succeeded,
            _ => BlockState::NotRun,
        };
        result
    };
    blocks.iter().map(result).collect()
}
