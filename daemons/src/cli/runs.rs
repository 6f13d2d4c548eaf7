//! `pods run`, `pods runs` and `pods wait`.

use std::io;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use pritunl_api::{Client, DutyStatus, Run, RunState};

use super::output::{print, print_json, print_table, print_text, tell};
use super::{Format, changes};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Runs {
    /// Run a job now, wait for it, and print the end of its output
    Run {
        unit: String,
        /// Return once it has been asked for
        #[arg(short, long)]
        detach: bool,
        /// Wait, which is the default
        #[arg(long, conflicts_with = "detach")]
        wait: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List a job's or a reactor's runs, or print the end of one's output
    #[command(name = "runs")]
    List {
        unit: String,
        number: Option<u64>,
        #[command(flatten)]
        format: Format,
    },
    /// Wait for a condition of a job or a reactor
    Wait {
        unit: String,
        /// `condition=Completed` or `condition=Pending`, perhaps with `=False` after it
        #[arg(long = "for", value_name = "CONDITION", value_parser = condition)]
        condition: (String, bool),
        /// When to give up, such as 30s or 5m
        #[arg(long, value_name = "DURATION", default_value = "120s", value_parser = duration)]
        timeout: Duration,
    },
}

pub(crate) fn condition(text: &str) -> Result<(String, bool), &'static str> {
    match Vec::from_iter(text.to_ascii_lowercase().split('='))[..] {
        ["condition", name @ ("completed" | "pending"), ref status @ ..]
            if matches!(status, [] | ["true" | "false"]) =>
        {
            Ok((name.to_owned(), status != ["false"]))
        }
        _ => Err("write `condition=Completed` or `condition=Pending`"),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    pritunl_spec::parse_duration(text).ok_or("write one such as 90s or 5m")
}

impl Runs {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Run { unit, detach, format, .. } => {
                let outcome = client.run(&unit).await?;
                let Some(number) = outcome.run.filter(|_| !detach) else {
                    return Ok(changes::show(&outcome, format)?);
                };
                let run = client.wait_for_run(&unit, number).await?;
                show(&run, format)?;
                if run.state != RunState::Succeeded {
                    bail!(
                        "run {number} of `{unit}`: {}: {}",
                        run.state,
                        run.detail.unwrap_or_default()
                    );
                }
                tell(format_args!("run {number} of `{unit}` succeeded"));
            }
            Self::List { unit, number: Some(number), format } => {
                let run =
                    client.runs(&unit, None).await?.runs.into_iter().find(|it| it.number == number);
                let missing =
                    || anyhow!("run {number} of `{unit}` is not kept; see `pods runs {unit}`");
                show(&run.ok_or_else(missing)?, format)?;
            }
            Self::List { unit, number: None, format } => list(client, &unit, format).await?,
            Self::Wait { unit, condition: (name, status), timeout } => {
                // However short the time, the daemon gets the chance to answer once.
                let patience = timeout.max(Duration::from_millis(500));
                let met =
                    tokio::time::timeout(patience, client.wait_for_condition(&unit, &name, status));
                let met = met
                    .await
                    .map_err(|_| anyhow!("timed out after {timeout:?} waiting for `{unit}`"))??;
                print(format_args!("{unit}: condition met; {}", describe(&met.status)))?;
            }
        }
        Ok(())
    }
}

pub(super) fn show(run: &Run, format: Format) -> io::Result<()> {
    if format.json { print_json(run) } else { print_text(&run.output) }
}

async fn list(client: &Client, unit: &str, format: Format) -> Result<()> {
    let all = client.runs(unit, None).await?;
    if format.json {
        return Ok(print_json(&all)?);
    }
    let mut rows =
        vec![["RUN", "STATE", "EXIT", "CREATED", "TOOK", "FOR", "DETAIL"].map(str::to_owned)];
    for run in all.runs {
        let took =
            run.completed.map(|it| format!("{:.1}s", it.duration_since(run.created).as_secs_f64()));
        let cause = run.trigger.or(run.occurrence.map(|_| "its schedule".to_owned()));
        rows.push([
            run.number.to_string(),
            run.state.to_string(),
            run.exit_code.map_or("-".to_owned(), |it| it.to_string()),
            format!("{:.0}", run.created),
            took.unwrap_or("-".to_owned()),
            cause.unwrap_or("pods run".to_owned()),
            run.detail.unwrap_or_default(),
        ]);
    }
    print_table(&rows)?;
    Ok(print(format_args!("{unit}: {}", describe(&all.status)))?)
}

/// In one line.
pub(super) fn describe(status: &DutyStatus) -> String {
    let parts = [
        status.last_state_seen.map(|seen| format!("{} at {seen:.0}", status.last_state)),
        status.next_run.map(|next| format!("next at {next:.0}")),
        status.inhibited_by.as_ref().map(|name| format!("held back by `{name}`")),
    ];
    let parts = parts.into_iter().flatten().chain(status.failure_reasons.iter().cloned());
    Vec::from_iter([status.phase.to_string()].into_iter().chain(parts)).join("; ")
}
