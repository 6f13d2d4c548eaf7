//! The seam between the API and whatever runs the guests.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use pritunl_control::{BlockResult, Consumption, Id};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{ExecInput, ExecOutput, ExecRequest, LogLine, LogOptions, Problem};

/// The running deployments. The server has checked that the caller may reach the one it names.
#[async_trait]
pub trait Guests: Send + Sync {
    /// Runs a command. Dropping the output hangs up on it.
    async fn exec(
        &self,
        deployment: Id,
        request: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, Problem>;

    /// A deployment's logs, some lines at a time.
    async fn logs(
        &self,
        deployment: Id,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Vec<LogLine>>, Problem>;

    /// Opens a VNC connection to a deployment's screen.
    async fn screen(&self, _deployment: Id) -> Result<Box<dyn Screen>, Problem> {
        Err(Problem::new("no_screen", "it has no screen"))
    }

    /// How each of a deployment's blocks last went.
    async fn blocks(&self, _deployment: Id) -> Result<Vec<BlockResult>, Problem> {
        Err(unsupported())
    }

    /// Runs a deployment's `test` blocks, and says how each went.
    async fn test(&self, _deployment: Id) -> Result<Vec<BlockResult>, Problem> {
        Err(unsupported())
    }

    /// What a deployment uses of its node.
    async fn consumption(&self, _deployment: Id) -> Result<Consumption, Problem> {
        Err(unsupported())
    }

    /// Waits until firewalls and views show the control plane's state at this revision.
    async fn caught_up(&self, revision: u64);

    /// Waits until no guest has a reload running or due.
    async fn settled(&self);
}

fn unsupported() -> Problem {
    Problem::new("unsupported", "this daemon cannot tell")
}

/// A connection to a VNC server that asks for no password.
pub trait Screen: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Screen for T {}

/// [`Guests`] for tests: every command is `cat`, and the logs are what the test put there.
#[derive(Debug, Default)]
pub struct MemoryGuests(Mutex<BTreeMap<Id, Vec<LogLine>>>);

impl MemoryGuests {
    /// Adds a line to a deployment's logs.
    pub fn log(&self, deployment: Id, line: LogLine) {
        let mut logs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        logs.entry(deployment).or_default().push(line);
    }
}

#[async_trait]
impl Guests for MemoryGuests {
    async fn exec(
        &self,
        _: Id,
        _: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, Problem> {
        let open = input.take_while(|input| future::ready(*input != ExecInput::Close));
        let echoed = open.filter_map(|input| match input {
            ExecInput::Stdin(data) => future::ready(Some(ExecOutput::Stdout(data))),
            _ => future::ready(None),
        });
        Ok(echoed.chain(stream::iter([ExecOutput::Exited(0)])).boxed())
    }

    async fn logs(
        &self,
        deployment: Id,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Vec<LogLine>>, Problem> {
        let logs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lines = logs.get(&deployment).cloned().unwrap_or_default();
        lines.retain(|line| options.source.as_ref().is_none_or(|it| *it == line.source));
        let skipped = options.tail.map_or(0, |tail| lines.len().saturating_sub(tail));
        Ok(stream::iter([lines[skipped..].to_vec()]).boxed())
    }

    async fn caught_up(&self, _: u64) {}

    async fn settled(&self) {}
}
