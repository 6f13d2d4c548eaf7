//! `pods console` and `pods audit`.

use anyhow::{Context as _, Result};
use pritunl_api::{Client, Paging};
use serde_json::json;

use super::output::{harmless, print, print_json, print_table, tell};
use super::{Context, Format};

/// `None` if the daemon has no console.
pub(super) async fn link(context: &Context) -> Result<Option<String>> {
    let login = context.client()?.login().await?;
    let origin = match &context.remote {
        Some(remote) => Some(format!("https://{}", remote.address())),
        None => login.console.map(|it| format!("http://{it}")),
    };
    Ok(origin.map(|it| login.link(&it, &context.organization)))
}

pub(super) async fn run(context: &Context) -> Result<()> {
    print(
        link(context)
            .await?
            .context("this daemon has no console; start it without `--console off`")?,
    )?;
    tell("The link logs in once, within 15 minutes.");
    Ok(())
}

#[derive(Debug, clap::Args)]
pub(super) struct Audit {
    /// How many of the newest entries
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    tail: usize,
    #[command(flatten)]
    format: Format,
}

impl Audit {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let (mut entries, mut next) = (Vec::new(), Some(Paging::first(self.tail.clamp(1, 1000))));
        while let Some(paging) = next.filter(|_| entries.len() < self.tail) {
            let page = client.audit(&paging).await?;
            next = paging.after(&page);
            entries.extend(page.items);
        }
        entries.truncate(self.tail);
        entries.reverse();
        if self.format.json {
            return Ok(print_json(&json!({ "entries": entries }))?);
        }
        let mut rows = vec![["TIME", "CALLER", "FROM", "REQUEST", "RESULT"].map(str::to_owned)];
        rows.extend(entries.into_iter().map(|it| {
            let result = it.error.or(it.status.map(|it| it.to_string()));
            [
                format!("{:.0}", it.time),
                it.caller,
                it.from.map_or("socket".to_owned(), |it| it.to_string()),
                harmless(&format!("{} {}", it.method, it.path)),
                result.unwrap_or("hung up".to_owned()),
            ]
        }));
        Ok(print_table(&rows)?)
    }
}
