//! `pods commits`, `pods diff` and `pods events`.

use anyhow::Result;
use pritunl_api::Client;
use serde_json::json;

use super::Format;
use super::listings::short;
use super::output::{print, print_json, print_table};

pub(super) async fn commits(client: &Client, unit: &str, format: Format) -> Result<()> {
    let history = client.commits(unit).await?;
    if format.json {
        return Ok(print_json(&history)?);
    }
    let mut rows = vec![["INDEX", "COMMIT", "APPLIED", "DEPLOYMENTS", ""].map(str::to_owned)];
    rows.extend(history.commits.iter().map(|commit| {
        let (id, applied) = (short(&commit.id).to_owned(), format!("{:.0}", commit.created));
        let default = if commit.default { "for new deployments" } else { "" }.to_owned();
        [commit.index.to_string(), id, applied, commit.deployments.to_string(), default]
    }));
    Ok(print_table(&rows)?)
}

pub(super) async fn events(client: &Client, target: &str, format: Format) -> Result<()> {
    let events = client.events(target).await?;
    if format.json {
        return Ok(print_json(&json!({ "events": events }))?);
    }
    let rows = events.into_iter().map(|it| [format!("{:.0}", it.time), it.subject, it.text]);
    Ok(print_table(&Vec::from_iter(rows))?)
}

#[derive(Debug, clap::Args)]
pub(super) struct Diff {
    unit: String,
    /// A commit's index, or the start of its id [default: the one before TO]
    from: Option<String>,
    /// Likewise [default: the newest]
    to: Option<String>,
}

impl Diff {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let diff = client.diff(&self.unit, self.from.as_deref(), self.to.as_deref()).await?;
        Ok(diff.split_terminator('\n').try_for_each(print)?)
    }
}
