//! Events that wait for their reader, in bounded memory.

use std::collections::VecDeque;
use std::mem::discriminant;

use crate::protocol::{LOG_WINDOW, LogBatch};
use crate::{Event, ProtocolError};

/// Past this many, an event replaces the oldest of its kind.
const MAX_EVENTS: usize = 16;
/// Leaves room for the backlog that a guest sends, window or not, just before it ends.
const MAX_LOG_WEIGHT: usize = 8 * LOG_WINDOW;

pub(super) enum Item {
    Event(Event),
    Logs(LogBatch),
}

/// The two queues are merged by their items' order of arrival.
#[derive(Default)]
pub(super) struct Inbox {
    events: VecDeque<(u64, Event)>,
    logs: VecDeque<(u64, LogBatch)>,
    log_weight: usize,
    arrivals: u64,
}

impl Inbox {
    pub(super) fn push_event(&mut self, event: Event) {
        let same_kind = |(_, other): &(u64, Event)| discriminant(other) == discriminant(&event);
        if self.events.len() >= MAX_EVENTS
            && let Some(oldest) = self.events.iter().position(same_kind)
        {
            self.events.remove(oldest);
        }
        self.arrivals += 1;
        self.events.push_back((self.arrivals, event));
    }

    pub(super) fn push_logs(&mut self, batch: LogBatch) -> Result<(), ProtocolError> {
        if self.log_weight + batch.weight() > MAX_LOG_WEIGHT {
            return Err(ProtocolError::Violation("more logs than its window allows"));
        }
        self.log_weight += batch.weight();
        self.arrivals += 1;
        self.logs.push_back((self.arrivals, batch));
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Option<Item> {
        let next_event = self.events.front().map_or(u64::MAX, |(arrival, _)| *arrival);
        if let Some((_, batch)) = self.logs.pop_front_if(|(arrival, _)| *arrival < next_event) {
            self.log_weight -= batch.weight();
            return Some(Item::Logs(batch));
        }
        self.events.pop_front().map(|(_, event)| Item::Event(event))
    }
}
