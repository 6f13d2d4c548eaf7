//! The task that moves messages between the stream and the handles.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use super::exec::Exec;
use super::inbox::{Inbox, Item};
use super::outbox::Outbox;
use crate::protocol::{GuestMessage, HostMessage, decode_from_guest};
use crate::{Event, ExecEvent, ProtocolError};

const READ_SIZE: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Connection {
    state: Mutex<State>,
    outbox_filled: Notify,
    inbox_filled: Notify,
}

#[derive(Default)]
pub(super) struct State {
    inbox: Inbox,
    outbox: Outbox,
    error: Option<ProtocolError>,
    pub closed: bool,
    pub execs: HashMap<u32, Exec>,
    pub last_exec: u32,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

impl Connection {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn send(&self, add: impl FnOnce(&mut Outbox)) {
        let mut state = self.state();
        if !state.closed {
            add(&mut state.outbox);
            self.outbox_filled.notify_one();
        }
    }

    pub(super) async fn next_event(&self) -> Option<Result<Event, ProtocolError>> {
        let item = loop {
            {
                let mut state = self.state();
                match state.inbox.pop() {
                    Some(item) => break item,
                    None if state.closed => return state.error.take().map(Err),
                    None => {}
                }
            }
            self.inbox_filled.notified().await;
        };
        Some(Ok(match item {
            Item::Event(event) => event,
            Item::Logs(batch) => {
                self.send(|outbox| outbox.logs_taken(batch.weight()));
                Event::Logs(batch.lines())
            }
        }))
    }

    pub(super) async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (reader, writer) = tokio::io::split(stream);
        // A guest that takes no more may still have last words to read.
        let error = tokio::select! {
            Err(error) = self.write(writer) => Some(error),
            result = self.read(reader) => result.err(),
        };
        let mut state = self.state();
        state.closed = true;
        state.error = error;
        state.outbox = Outbox::default();
        state.execs.clear();
        self.inbox_filled.notify_one();
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> Result<(), ProtocolError> {
        loop {
            self.outbox_filled.notified().await;
            let messages = self.state().outbox.take();
            let mut bytes = Vec::new();
            for message in messages {
                match (message.encode(&mut bytes), message) {
                    (Ok(()), HostMessage::Stdin(id, _)) => {
                        self.state().execs.entry(id).and_modify(Exec::input_sent);
                    }
                    (Err(error), HostMessage::Exec(id, _)) => {
                        self.state().execs.remove(&id).inspect(|exec| exec.refuse(&error));
                    }
                    (result, _) => result?,
                }
            }
            if writer.write_all(&bytes).await.is_err() || writer.flush().await.is_err() {
                return Ok(());
            }
        }
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> Result<(), ProtocolError> {
        let mut buffer = Vec::new();
        loop {
            buffer.reserve(READ_SIZE);
            match reader.read_buf(&mut buffer).await {
                Ok(0) => return Ok(()),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(()),
                Err(error) => return Err(ProtocolError::Io(error)),
            }
            let mut used = 0;
            while let Some((message, length)) = decode_from_guest(&buffer[used..])? {
                used += length;
                self.receive(message)?;
                // One read can hold thousands of messages, and other guests share the runtime.
                tokio::task::coop::consume_budget().await;
            }
            buffer.drain(..used);
            if buffer.is_empty() {
                buffer.shrink_to(8 * READ_SIZE);
            }
        }
    }

    fn receive(&self, message: GuestMessage) -> Result<(), ProtocolError> {
        let mut state = self.state();
        match message {
            GuestMessage::Status(status) => state.inbox.push_event(Event::Status(status)),
            GuestMessage::Requested(exit) => state.inbox.push_event(Event::Requested(exit)),
            GuestMessage::Exiting(exit) => state.inbox.push_event(Event::Exiting(exit)),
            GuestMessage::Alive => state.inbox.push_event(Event::Alive),
            GuestMessage::ClaimsPrimary => state.inbox.push_event(Event::ClaimsPrimary),
            GuestMessage::Logs(batch) => state.inbox.push_logs(batch)?,
            GuestMessage::Stdout(id, data) => return state.output(id, ExecEvent::Stdout(data)),
            GuestMessage::Stderr(id, data) => return state.output(id, ExecEvent::Stderr(data)),
            GuestMessage::Exited(id, status) => {
                let result = state.output(id, ExecEvent::Exited(status));
                state.execs.remove(&id);
                return result;
            }
            GuestMessage::InputTaken(id) => {
                state.execs.entry(id).and_modify(Exec::input_taken);
                return Ok(());
            }
        }
        self.inbox_filled.notify_one();
        Ok(())
    }
}

impl State {
    /// An unknown number is no offence: the host may just have hung up on that command.
    fn output(&self, id: u32, event: ExecEvent) -> Result<(), ProtocolError> {
        self.execs.get(&id).map_or(Ok(()), |exec| exec.output(event))
    }
}
