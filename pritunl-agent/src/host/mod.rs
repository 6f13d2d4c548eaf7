//! The host's end of the protocol.

mod connection;
mod exec;
mod inbox;
mod outbox;

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;

use self::connection::Connection;
pub use self::exec::{ExecClosed, ExecInput, ExecOutput};
use crate::protocol::HostMessage;
use crate::{Assignment, Boot, Event, ExecRequest, ProtocolError};

/// The host's handle on one guest. It trusts nothing that the guest sends.
///
/// The connection lasts until the guest goes, or until every clone of the handle, its [`Events`]
/// and its commands have been dropped. The guest carries on without it.
///
/// ```
/// use pritunl_agent::protocol::GuestMessage;
/// use pritunl_agent::{Agent, Assignment, Boot, Event, Exit};
/// use tokio::io::AsyncWriteExt;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (stream, mut guest) = tokio::io::duplex(4096);
/// let assignment = Assignment::new(1, "c0ffee", Vec::new(), Default::default());
/// let (agent, mut events) = Agent::attach(stream, Boot::new("web-0"), assignment);
/// agent.stop();
///
/// let mut answer = Vec::new();
/// GuestMessage::Exiting(Exit::PowerOff).encode(&mut answer)?;
/// guest.write_all(&answer).await?;
/// assert_eq!(events.next().await.transpose()?, Some(Event::Exiting(Exit::PowerOff)));
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Agent {
    connection: Arc<Connection>,
    _task: Arc<AbortOnDrop>,
}

impl Agent {
    /// Starts talking to the guest at the other end of `stream`, on the current tokio runtime.
    ///
    /// A guest that has already booted ignores `boot`, takes `assignment` as an update and
    /// reports its status.
    pub fn attach(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        boot: Boot,
        assignment: Assignment,
    ) -> (Agent, Events) {
        let connection = Arc::new(Connection::default());
        connection.send(|outbox| outbox.push(HostMessage::Attach(boot, Box::new(assignment))));
        let task = tokio::spawn(Arc::clone(&connection).serve(stream));
        let agent = Agent { connection, _task: Arc::new(AbortOnDrop(task.abort_handle())) };
        (agent.clone(), Events { agent })
    }

    /// Gives the guest a newer assignment, in place of any that has not been sent yet.
    /// Commands started after this call see it.
    pub fn assign(&self, assignment: Assignment) {
        self.connection.send(|outbox| outbox.assign(assignment));
    }

    /// Asks for the `test` blocks to be run, under a number above [`Status::tests`](crate::Status::tests).
    pub fn test(&self, number: u64) {
        self.connection.send(|outbox| outbox.push_once(HostMessage::Test(number)));
    }

    /// Asks the guest for an [`Event::Alive`].
    pub fn ping(&self) {
        self.connection.send(|outbox| outbox.push_once(HostMessage::Ping));
    }

    /// Answers [`Event::ClaimsPrimary`]. Call it after assigning the view that shows the claim.
    pub fn settle_claims(&self) {
        self.connection.send(|outbox| outbox.push_once(HostMessage::ClaimsSettled));
    }

    /// Tells the guest to stop gracefully and power off, or to end as it has
    /// [requested](Event::Requested).
    pub fn stop(&self) {
        self.connection.send(|outbox| outbox.stop());
    }

    /// Runs a command in the guest.
    pub fn exec(&self, request: ExecRequest) -> (ExecInput, ExecOutput) {
        exec::start(self, request)
    }
}

/// What one guest reports.
///
/// A reader that falls behind holds back the guest's logs and may miss statuses, but never the
/// newest. It does not delay commands.
#[derive(Debug)]
pub struct Events {
    agent: Agent,
}

impl Events {
    /// The next event, or `None` once the guest is gone. An error ends the connection.
    /// This method is cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Event, ProtocolError>> {
        self.agent.connection.next_event().await
    }
}

#[derive(Debug)]
struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
