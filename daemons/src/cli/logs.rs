//! `pods logs`, and the logs that other commands show.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::SelectAll;
use pritunl_api::{Client, DeploymentStatus, LogOptions, Status};

use super::listings::one_deployment;
use super::output::harmless;
use super::{Format, output, runs};

const LINES_ON_FAILURE: usize = 20;
const LINES_BEFORE_FOLLOWING: usize = 100;
const LINES_PER_WRITE: usize = 1024;

#[derive(Debug, clap::Args)]
pub(super) struct Logs {
    /// A deployment, or a unit's first
    #[arg(value_name = "UNIT[/N]")]
    target: String,
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Start this many lines before the end
    #[arg(short = 'n', long, value_name = "LINES")]
    tail: Option<usize>,
    /// Only one journal input, service or block, such as `access` or `reload:30`
    #[arg(short, long, value_name = "NAME")]
    stream: Option<String>,
    /// Put the time, and the block or service, before each line
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    format: Format,
}

impl Logs {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        // Between runs, a job has no guest, but the end of its last output is kept.
        let unit = client.unit(&self.target).await?;
        if unit.duty.is_some() && unit.deployments.is_empty() {
            let last = client
                .runs(&self.target, None)
                .await?
                .runs
                .into_iter()
                .rfind(|it| it.completed.is_some());
            return Ok(last.map_or(Ok(()), |it| runs::show(&it, self.format))?);
        }
        let deployment = one_deployment(client, &self.target).await?;
        let mut options = options(self.follow, self.tail);
        options.source = self.stream;
        let lines = client.logs(&deployment.id, &options).await?;
        let mut batches = lines.ready_chunks(LINES_PER_WRITE);
        let (mut out, to_terminal) = (BufWriter::new(io::stdout()), io::stdout().is_terminal());
        while let Some(batch) = batches.next().await {
            for line in batch {
                let line = line?;
                let text =
                    if to_terminal { harmless(&line.text).into() } else { Cow::from(&line.text) };
                match (self.format.json, self.verbose) {
                    (true, _) => writeln!(out, "{}", serde_json::to_string(&line)?)?,
                    (_, true) => writeln!(out, "{:.3} {} | {text}", line.time, line.source)?,
                    _ => writeln!(out, "{text}")?,
                }
            }
            out.flush()?;
        }
        Ok(())
    }
}

fn options(follow: bool, tail: Option<usize>) -> LogOptions {
    let mut options = LogOptions::default();
    (options.follow, options.tail) = (follow, tail);
    options
}

pub(super) async fn tell_last_lines(client: &Client, deployment: &DeploymentStatus) {
    if let Ok(mut lines) =
        client.logs(&deployment.id, &options(false, Some(LINES_ON_FAILURE))).await
    {
        while let Some(Ok(line)) = lines.next().await {
            output::tell(format_args!("{} | {}", deployment.name, harmless(&line.text)));
        }
    }
}

/// Prints the logs of every deployment of these pods, new ones too, until the daemon goes away.
pub(super) async fn follow_pods(
    client: &Client,
    pods: &[String],
    mut status: Status,
) -> Result<()> {
    let (mut followed, mut streams) = (BTreeSet::new(), SelectAll::new());
    loop {
        let units = status.units.iter().filter(|unit| pods.contains(&unit.pod));
        for DeploymentStatus { id, name, .. } in units.flat_map(|unit| unit.deployments.clone()) {
            if followed.insert(id.clone())
                && let Ok(lines) =
                    client.logs(&id, &options(true, Some(LINES_BEFORE_FOLLOWING))).await
            {
                streams.push(lines.map(move |line| (name.clone(), line)));
            }
        }
        let mut newer = std::pin::pin!(client.status_after(status.revision));
        status = loop {
            tokio::select! {
                Some((name, line)) = streams.next() => if let Ok(line) = line {
                    output::print(format_args!("{name} | {}", harmless(&line.text)))?;
                },
                newer = &mut newer => match newer {
                    Ok(newer) => break newer,
                    Err(_) => return Ok(()),
                },
            }
        };
    }
}
