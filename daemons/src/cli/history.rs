//! `pods commits`, `pods diff` and `pods events`.

use std::collections::BTreeMap;

use anyhow::Result;
use pritunl_api::{Client, CommitContents};
use serde_json::json;
use similar::TextDiff;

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
        let newest = client.commits(&self.unit).await?.commits.len().to_string();
        let new = client.commit(&self.unit, self.to.as_ref().unwrap_or(&newest)).await?;
        let old = match self.from.or((new.index > 1).then(|| (new.index - 1).to_string())) {
            Some(from) => Some(client.commit(&self.unit, &from).await?),
            None => None,
        };
        let (before, after) = (
            old.as_ref().map(|it| parts(&self.unit, it)).unwrap_or_default(),
            parts(&self.unit, &new),
        );
        let old_index = old.as_ref().map_or(0, |it| it.index);
        for name in std::collections::BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [old, new_part] =
                [&before, &after].map(|it| it.get(name).cloned().unwrap_or_default());
            if old.0 != new_part.0 && before.contains_key(name) && after.contains_key(name) {
                print(format_args!("{name}: mode {:o} to {:o}", old.0, new_part.0))?;
            }
            let heads = [old_index, new.index].map(|index| format!("{name} (commit {index})"));
            match (str::from_utf8(&old.1), str::from_utf8(&new_part.1)) {
                _ if old.1 == new_part.1 => {}
                (Ok(old), Ok(new)) => {
                    let diff = TextDiff::from_lines(old, new)
                        .unified_diff()
                        .header(&heads[0], &heads[1])
                        .to_string();
                    print(diff.strip_suffix('\n').unwrap_or(&diff))?;
                }
                _ => print(format_args!("{name}: the binary files differ"))?,
            }
        }
        Ok(())
    }
}

/// The mode and content of each part of a commit. Line endings are no part of a unit.
fn parts(unit: &str, commit: &CommitContents) -> BTreeMap<String, (u32, Vec<u8>)> {
    let text = commit.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into_bytes();
    let files =
        commit.files.iter().map(|it| (it.path.clone(), (it.mode, it.content.as_bytes().to_vec())));
    files.chain([(unit.to_owned(), (0, text))]).collect()
}
