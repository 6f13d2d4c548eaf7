//! Computes commit ids.

use sha2::{Digest, Sha256};

use super::At;
use super::tree::{Node, Value};
use crate::CommitId;

/// The id of a normalised text whose machine document, if it has one, is `machine`.
pub(super) fn commit_id(text: &str, machine: Option<&Node>) -> CommitId {
    let count = machine.and_then(|machine| count_entry(text, machine)).unwrap_or_default();
    let hash = Sha256::new().chain_update(&text[..count.start]).chain_update(&text[count.end..]);
    CommitId(hex::encode(hash.finalize()))
}

/// The text that would go if `count` were deleted: its line, or its place between braces.
fn count_entry(text: &str, machine: &Node) -> Option<At> {
    const SPACES: [char; 2] = [' ', '\t'];
    let (key, value) = machine.entry("count")?;
    // With an anchor between them, the value may set other keys as well.
    let between = text.get(key.at.end..value.at.start)?;
    if between.trim() != ":" || matches!(value.value, Value::List(_) | Value::Map(_)) {
        return None;
    }
    let before = &text[..key.at.start];
    let after = text[value.at.end..].trim_start_matches(SPACES);
    let after_comma = after.strip_prefix(',').map(|rest| rest.trim_start_matches(SPACES));
    let (rest, unindented) = (after_comma.unwrap_or(after), before.trim_end_matches(SPACES));
    let (before, after) = match rest.strip_prefix('\n') {
        Some(next_line) if unindented.ends_with('\n') => (unindented, next_line),
        _ if after_comma.is_none() && unindented.ends_with(',') => {
            (&unindented[..unindented.len() - 1], &text[value.at.end..])
        }
        _ => (before, rest),
    };
    Some(before.len()..text.len() - after.len())
}

impl CommitId {
    /// The id of the same file, once something outside it has made a difference.
    #[must_use]
    pub fn with(&self, difference: &str) -> Self {
        Self(hex::encode(Sha256::new().chain_update(&self.0).chain_update(difference).finalize()))
    }
}
