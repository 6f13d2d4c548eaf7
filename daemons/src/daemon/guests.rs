//! Joins the API's `Guests` to a node.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use pritunl_agent::{self as agent, ExecEvent};
use pritunl_api::{
    ExecInput, ExecOutput, ExecRequest, Guests, LogLine, LogOptions, Problem, Screen,
};
use pritunl_control::{BlockResult, Consumption, Id};
use pritunl_node::{Node, NodeError};

pub(super) struct NodeGuests(pub(super) Arc<Node>);

#[async_trait]
impl Guests for NodeGuests {
    async fn exec(
        &self,
        deployment: Id,
        request: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, Problem> {
        let mut command = agent::ExecRequest::new(request.command);
        command.terminal =
            request.terminal.map(|it| agent::Terminal::new(it.rows, it.columns, it.term));
        let (stdin, output) = self.0.exec(deployment, command).await.map_err(problem)?;
        let output = stream::unfold(output, |mut output| async {
            let event = match output.next().await? {
                ExecEvent::Stdout(data) => ExecOutput::Stdout(data.into()),
                ExecEvent::Stderr(data) => ExecOutput::Stderr(data.into()),
                ExecEvent::Exited(status) => ExecOutput::Exited(status),
                _ => return None,
            };
            Some((event, output))
        });
        Ok(output.take_until(feed(input, stdin)).boxed())
    }

    async fn logs(
        &self,
        deployment: Id,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Vec<LogLine>>, Problem> {
        let mut reader = self.0.logs(deployment).await.map_err(problem)?;
        options.source.into_iter().for_each(|source| reader.only(source));
        if !options.follow {
            reader.stop_at_present_end();
        }
        if let Some(lines) = options.tail {
            let skip = move || {
                reader.skip_to_last(lines);
                reader
            };
            reader = tokio::task::spawn_blocking(skip)
                .await
                .map_err(|it| Problem::new("internal", it.to_string()))?;
        }

        let batches = stream::unfold(reader, |mut reader| async {
            let entries = reader.next().await?.into_iter();
            Some((entries.map(|it| LogLine::new(it.time, it.source, it.text)).collect(), reader))
        });
        Ok(batches.boxed())
    }

    async fn screen(&self, deployment: Id) -> Result<Box<dyn Screen>, Problem> {
        Ok(Box::new(self.0.screen(deployment).await.map_err(|it| super::problem(it, "no_screen"))?))
    }

    async fn blocks(&self, deployment: Id) -> Result<Vec<BlockResult>, Problem> {
        self.0.blocks(deployment).await.map_err(problem)
    }

    async fn test(&self, deployment: Id) -> Result<Vec<BlockResult>, Problem> {
        self.0.test(deployment).await.map_err(problem)
    }

    async fn consumption(&self, deployment: Id) -> Result<Consumption, Problem> {
        self.0.consumption(deployment).await.map_err(problem)
    }

    async fn caught_up(&self, revision: u64) {
        self.0.caught_up(revision).await;
    }

    async fn settled(&self) {
        self.0.settled().await;
    }
}

/// Never ends, so that it lasts exactly as long as the output that it is polled with.
async fn feed(mut input: BoxStream<'static, ExecInput>, mut stdin: agent::ExecInput) {
    while let Some(input) = input.next().await {
        match input {
            ExecInput::Stdin(data) => _ = stdin.write(&data).await,
            ExecInput::Resize(rows, columns) => stdin.resize(rows, columns),
            _ => stdin.close(),
        }
    }
    future::pending().await
}

fn problem(error: NodeError) -> Problem {
    Problem::new("not_running", error.to_string())
}
