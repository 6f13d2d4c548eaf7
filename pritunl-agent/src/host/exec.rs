//! The host's side of a command that runs in a guest.

use std::sync::Arc;

use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Semaphore, mpsc};

use super::Agent;
use crate::protocol::{CHUNK_WINDOW, HostMessage, MAX_CHUNK};
use crate::{ExecEvent, ExecRequest, ProtocolError};

pub(super) fn start(agent: &Agent, request: ExecRequest) -> (ExecInput, ExecOutput) {
    // The exit status travels outside the window.
    let (sender, events) = mpsc::channel(CHUNK_WINDOW + 1);
    let window = Arc::new(Semaphore::new(CHUNK_WINDOW));
    let exec = Exec { events: sender, window: Arc::clone(&window), unacknowledged: 0 };
    let id = {
        let mut state = agent.connection.state();
        let id = state.last_exec.wrapping_add(1);
        state.last_exec = id;
        if !state.closed {
            state.execs.insert(id, exec);
        }
        id
    };
    agent.connection.send(|outbox| outbox.push(HostMessage::Exec(id, request)));
    let input = ExecInput { agent: agent.clone(), id, window, closed: false };
    (input, ExecOutput { agent: agent.clone(), id, events })
}

/// The connection's record of a command. Dropping it ends both of the command's handles.
pub(super) struct Exec {
    events: mpsc::Sender<ExecEvent>,
    window: Arc<Semaphore>,
    unacknowledged: usize,
}

impl Exec {
    pub(super) fn input_sent(&mut self) {
        self.unacknowledged += 1;
    }

    /// Only what was really sent can be acknowledged.
    pub(super) fn input_taken(&mut self) {
        if self.unacknowledged > 0 {
            self.unacknowledged -= 1;
            self.window.add_permits(1);
        }
    }

    pub(super) fn output(&self, event: ExecEvent) -> Result<(), ProtocolError> {
        match self.events.try_send(event) {
            Err(TrySendError::Full(_)) => {
                Err(ProtocolError::Violation("more output than its window allows"))
            }
            _ => Ok(()),
        }
    }

    /// Ends a command that could not be sent.
    pub(super) fn refuse(&self, error: &ProtocolError) {
        let message = format!("cannot send the command: {error}\n");
        let _ = self.events.try_send(ExecEvent::Stderr(message.into_bytes()));
        let _ = self.events.try_send(ExecEvent::Exited(126));
    }
}

impl Drop for Exec {
    fn drop(&mut self) {
        self.window.close();
    }
}

/// The command has ended, its input was closed, or the guest is gone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot write to a command that takes no more input")]
#[non_exhaustive]
pub struct ExecClosed;

/// A command's standard input and terminal size. Dropping it closes the input.
#[derive(Debug)]
pub struct ExecInput {
    agent: Agent,
    id: u32,
    window: Arc<Semaphore>,
    closed: bool,
}

impl ExecInput {
    /// Sends `data`, waiting while the command is behind with its reading.
    pub async fn write(&mut self, data: &[u8]) -> Result<(), ExecClosed> {
        if self.closed {
            return Err(ExecClosed);
        }
        for chunk in data.chunks(MAX_CHUNK) {
            self.window.acquire().await.map_err(|_| ExecClosed)?.forget();
            self.agent.connection.send(|outbox| outbox.input(self.id, chunk.to_vec()));
        }
        Ok(())
    }

    /// Ends the input. On a terminal that is like typing Ctrl-D.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.closed, true) && !self.window.is_closed() {
            self.agent.connection.send(|outbox| outbox.push(HostMessage::CloseStdin(self.id)));
        }
    }

    /// Resizes the command's terminal, if it has one.
    pub fn resize(&self, rows: u16, columns: u16) {
        self.agent.connection.send(|outbox| outbox.resize(self.id, rows, columns));
    }
}

impl Drop for ExecInput {
    fn drop(&mut self) {
        self.close();
    }
}

/// A command's output and exit status. Dropping it hangs up on the command.
#[derive(Debug)]
pub struct ExecOutput {
    agent: Agent,
    id: u32,
    events: mpsc::Receiver<ExecEvent>,
}

impl ExecOutput {
    /// The next event. `None` follows [`ExecEvent::Exited`], or comes in its place if the guest
    /// went first. This method is cancel-safe.
    pub async fn next(&mut self) -> Option<ExecEvent> {
        let event = self.events.recv().await?;
        if !self.events.is_closed() {
            self.agent.connection.send(|outbox| outbox.output_taken(self.id));
        }
        Some(event)
    }
}

impl Drop for ExecOutput {
    fn drop(&mut self) {
        let running = self.agent.connection.state().execs.remove(&self.id);
        if running.is_some() {
            self.agent.connection.send(|outbox| outbox.push(HostMessage::HangUp(self.id)));
        }
    }
}
