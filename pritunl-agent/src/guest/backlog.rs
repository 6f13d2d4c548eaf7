//! Log lines that wait to be sent, in bounded memory.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::protocol::LogBatch;

/// At this weight, writers wait for the reader, or without one the oldest lines go.
const FULL: usize = 256 << 10;
/// The last output of a block is taken without waiting, up to this weight.
const OVERFULL: usize = 2 << 20;
/// How long writers wait for a reader that takes nothing. A stuck host must not stall services.
const PATIENCE: Duration = Duration::from_secs(1);

/// The source of the agent's own lines.
pub(super) const AGENT: &str = "pci";

#[derive(Debug, Default)]
pub(super) struct Backlog {
    batches: VecDeque<LogBatch>,
    weight: usize,
    dropped: usize,
    has_reader: bool,
    full_since: Option<Instant>,
}

impl Backlog {
    pub(super) fn set_reader(&mut self, present: bool) {
        self.has_reader = present;
    }

    /// While there is no room, the time until which writers should wait for some.
    pub(super) fn wait_until(&self) -> Option<Instant> {
        let until = self.full_since.filter(|_| self.has_reader)? + PATIENCE;
        (Instant::now() < until).then_some(until)
    }

    pub(super) fn push(&mut self, source: &str, text: &[u8]) {
        let mut batch = self.batches.pop_back_if(|last| !last.is_full()).unwrap_or_default();
        if batch.count() > 0 {
            self.weight -= batch.weight();
        }
        batch.push(source, text);
        self.weight += batch.weight();
        self.batches.push_back(batch);
        if self.weight <= FULL {
            return;
        }
        self.full_since.get_or_insert_with(Instant::now);
        let limit = if self.wait_until().is_some() { OVERFULL } else { FULL };
        while let Some(oldest) = self.batches.pop_front_if(|_| self.weight > limit) {
            self.weight -= oldest.weight();
            self.dropped += oldest.count();
        }
    }

    pub(super) fn pop(&mut self) -> Option<LogBatch> {
        if self.dropped > 0 {
            let count = std::mem::take(&mut self.dropped);
            let mut notice = LogBatch::default();
            notice.push(AGENT, format!("dropped {count} lines that were not collected").as_bytes());
            return Some(notice);
        }
        let batch = self.batches.pop_front()?;
        self.weight -= batch.weight();
        self.full_since = (self.weight > FULL).then(Instant::now);
        Some(batch)
    }
}
