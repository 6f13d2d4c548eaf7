//! What differs between two commits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, Query};
use pritunl_control::{Commit, ControlError};
use schemars::JsonSchema;
use serde::Deserialize;
use similar::TextDiff;

use super::Context;
use super::reply::{Refusal, blocking};
use super::requests::Named;
use crate::bodies::Diff;

/// After this a diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Ends {
    /// A commit's index, or the start of its id. By default, the one before `to`.
    from: Option<String>,
    /// Likewise. By default, the newest.
    to: Option<String>,
}

pub(super) async fn diff(
    shared: Context,
    Path(named): Named,
    Query(ends): Query<Ends>,
) -> Result<Json<Diff>, Refusal> {
    let world = shared.control.world();
    let compare = move || {
        let unit = world.select_unit(&named.0, &named.1)?;
        let new = world.select_commit(unit, ends.to.as_deref())?;
        let from = ends.from.or((new.index > 1).then(|| (new.index - 1).to_string()));
        let old = from.map(|it| world.select_commit(unit, Some(&it))).transpose()?;
        Ok::<_, ControlError>(between(&unit.name, old, new))
    };
    Ok(Json(Diff { diff: blocking(compare).await?? }))
}

fn between(unit: &str, old: Option<&Commit>, new: &Commit) -> String {
    let (before, after) = (old.map(|it| parts(unit, it)).unwrap_or_default(), parts(unit, new));
    let (indexes, deadline) =
        ([old.map_or(0, |it| it.index), new.index], Instant::now() + PATIENCE);
    let mut text = String::new();
    for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let [old, new] = [&before, &after].map(|it| it.get(name));
        if let Some((old, new)) = old.zip(new).filter(|it| it.0.0 != it.1.0) {
            text += &format!("{name}: mode {:o} to {:o}\n", old.0, new.0);
        }
        let [old, new] = [old, new].map(|it| it.map_or(&[][..], |it| &it.1));
        let heads = indexes.map(|index| format!("{name} (commit {index})"));
        match (str::from_utf8(old), str::from_utf8(new)) {
            _ if old == new => {}
            (Ok(old), Ok(new)) => {
                let diff = TextDiff::configure().deadline(deadline).diff_lines(old, new);
                text += &diff.unified_diff().header(&heads[0], &heads[1]).to_string();
            }
            _ => text += &format!("{name}: the binary files differ\n"),
        }
    }
    text
}

/// The mode and content of each part of a commit. Line endings are no part of a unit.
fn parts(unit: &str, commit: &Commit) -> BTreeMap<String, (u32, Vec<u8>)> {
    let text = commit.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into_bytes();
    let files = commit
        .spec
        .files
        .iter()
        .map(|it| (it.path.clone(), (it.mode, it.content.as_bytes().to_vec())));
    files.chain([(unit.to_owned(), (0, text))]).collect()
}
