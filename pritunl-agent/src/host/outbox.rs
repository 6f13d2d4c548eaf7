//! Messages that wait for the stream. Whatever a guest can provoke is merged, so that one
//! which never reads cannot make the queue grow.

use std::collections::BTreeMap;
use std::mem::take;

use crate::Assignment;
use crate::protocol::{HostMessage, LOG_WINDOW};

#[derive(Default)]
pub(super) struct Outbox {
    queue: Vec<HostMessage>,
    sizes: BTreeMap<u32, (u16, u16)>,
    output_taken: BTreeMap<u32, usize>,
    logs_taken: usize,
    stop_queued: bool,
}

impl Outbox {
    pub(super) fn push(&mut self, message: HostMessage) {
        self.queue.push(message);
    }

    pub(super) fn assign(&mut self, assignment: Assignment) {
        let unsent = self.queue.iter_mut().find_map(|message| match message {
            HostMessage::Assign(unsent) => Some(unsent),
            _ => None,
        });
        match unsent {
            Some(unsent) => **unsent = assignment,
            None => self.push(HostMessage::Assign(Box::new(assignment))),
        }
    }

    /// Goes after all that is queued, and only once.
    pub(super) fn push_once(&mut self, message: HostMessage) {
        self.queue.retain(|queued| *queued != message);
        self.push(message);
    }

    pub(super) fn stop(&mut self) {
        if !std::mem::replace(&mut self.stop_queued, true) {
            self.push(HostMessage::Stop);
        }
    }

    pub(super) fn resize(&mut self, id: u32, rows: u16, columns: u16) {
        self.sizes.insert(id, (rows, columns));
    }

    /// Input typed after a resize must find the terminal resized.
    pub(super) fn input(&mut self, id: u32, data: Vec<u8>) {
        if let Some((rows, columns)) = self.sizes.remove(&id) {
            self.push(HostMessage::Resize(id, rows, columns));
        }
        self.push(HostMessage::Stdin(id, data));
    }

    pub(super) fn output_taken(&mut self, id: u32) {
        *self.output_taken.entry(id).or_default() += 1;
    }

    pub(super) fn logs_taken(&mut self, weight: usize) {
        self.logs_taken = self.logs_taken.saturating_add(weight);
    }

    pub(super) fn take(&mut self) -> Vec<HostMessage> {
        let mut messages = take(&mut self.queue);
        for (id, (rows, columns)) in take(&mut self.sizes) {
            messages.push(HostMessage::Resize(id, rows, columns));
        }
        for (id, chunks) in take(&mut self.output_taken) {
            messages.push(HostMessage::OutputTaken(id, chunks));
        }
        // A trickle of lines is not worth waking the guest for.
        if self.logs_taken >= LOG_WINDOW / 8 {
            messages.push(HostMessage::LogsTaken(take(&mut self.logs_taken)));
        }
        messages
    }
}
