//! The guest's side of the protocol, for a guest that has no agent to speak it.

use pritunl_agent::protocol::{GuestMessage, HostMessage, decode_from_host};
use pritunl_agent::{Assignment, Stage, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

#[derive(Debug)]
pub(crate) struct StandIn {
    stream: DuplexStream,
    received: Vec<u8>,
}

impl StandIn {
    pub(crate) fn new(stream: DuplexStream) -> Self {
        Self { stream, received: Vec::new() }
    }

    /// The next message that is neither a ping nor a command, which it answers itself.
    pub(crate) async fn next(&mut self) -> Option<HostMessage> {
        loop {
            let Some((message, length)) = decode_from_host(&self.received).ok()? else {
                self.stream.read_buf(&mut self.received).await.ok().filter(|it| *it > 0)?;
                continue;
            };
            self.received.drain(..length);
            match message {
                HostMessage::Ping => self.send(GuestMessage::Alive).await?,
                HostMessage::Exec(id, _) => {
                    let why = b"this guest has no agent to run commands\n".to_vec();
                    self.send(GuestMessage::Stderr(id, why)).await?;
                    self.send(GuestMessage::Exited(id, 127)).await?;
                }
                message => return Some(message),
            }
        }
    }

    pub(crate) async fn send(&mut self, message: GuestMessage) -> Option<()> {
        let mut bytes = Vec::new();
        message.encode(&mut bytes).ok()?;
        self.stream.write_all(&bytes).await.ok()
    }
}

/// That of a guest which has done all of an assignment.
pub(crate) fn settled(assignment: &Assignment) -> Status {
    let mut status = Status::new();
    status.stage = Stage::Running;
    (status.settled, status.retries) = (assignment.generation, assignment.retries);
    status.judged = Some(assignment.commit.clone());
    status
}

/// Such a guest counts as healthy while nothing is asked of it.
#[cfg(feature = "qemu")]
pub(crate) async fn answer_for_guest(
    stream: DuplexStream,
    stop: impl Future<Output = ()>,
) -> Option<()> {
    let (mut guest, mut stop) = (StandIn::new(stream), Some(stop));
    loop {
        match guest.next().await? {
            HostMessage::Attach(_, assignment) | HostMessage::Assign(assignment) => {
                let mut status = settled(&assignment);
                let has_work = !assignment.blocks.is_empty() || !assignment.checks.is_empty();
                status.fault =
                    has_work.then(|| "it was booted without an agent; reboot it".to_owned());
                guest.send(GuestMessage::Status(status)).await?;
            }
            HostMessage::Stop => stop.take()?.await,
            _ => {}
        }
    }
}
