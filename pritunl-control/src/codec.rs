//! Records to keys and bytes, and back.
//!
//! A key is `TABLE/ID` and a value is JSON. In a table that is sealed the value is a 24-byte nonce and
//! then that JSON under XChaCha20-Poly1305, bound to its key. The key `format` holds the version.

use crate::records::{Key, Record, Table};
use crate::{ControlError, SealingKey, Write};

const FORMAT_KEY: &str = "format";
const FORMAT: &str = "1";

const TABLES: [(Table, &str); 19] = [
    (Table::Cluster, "cluster"),
    (Table::Node, "node"),
    (Table::Pod, "pod"),
    (Table::Unit, "unit"),
    (Table::Commit, "commit"),
    (Table::Deployment, "deployment"),
    (Table::Report, "report"),
    (Table::Event, "event"),
    (Table::Disk, "disk"),
    (Table::Resource, "resource"),
    (Table::Sealed, "sealed"),
    (Table::Token, "token"),
    (Table::Trouble, "trouble"),
    (Table::Timetable, "timetable"),
    (Table::Run, "run"),
    (Table::Template, "template"),
    (Table::Installation, "installation"),
    (Table::Outputs, "outputs"),
    (Table::Site, "site"),
];

pub(crate) fn random<const N: usize>() -> Result<[u8; N], ControlError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(ControlError::random)?;
    Ok(bytes)
}

pub(crate) fn format_marker() -> Write {
    Write::put(FORMAT_KEY, FORMAT)
}

pub(crate) fn encode(
    sealing: &SealingKey,
    (table, id): Key,
    record: Option<&Record>,
) -> Result<Write, ControlError> {
    let prefix = TABLES.iter().find(|(it, _)| *it == table).map_or("", |(_, prefix)| prefix);
    let name = format!("{prefix}/{id}");
    let Some(record) = record else { return Ok(Write::delete(name)) };
    let json = serde_json::to_vec(record).map_err(|_| ControlError::Unwritable(name.clone()))?;
    // One record that cannot be read would shut every node out of the whole store.
    if serde_json::from_slice::<Record>(&json).is_err() {
        return Err(ControlError::Unwritable(name));
    }
    let value = if table.is_sealed() { sealing.seal(&name, &json)? } else { json };
    Ok(Write::put(name, value))
}

/// The version is checked first, since a newer format may explain every other failure.
pub(crate) fn decode(
    sealing: &SealingKey,
    writes: &[Write],
) -> Result<Vec<(Key, Option<Record>)>, ControlError> {
    let (markers, records): (Vec<_>, Vec<_>) = writes.iter().partition(|it| it.key == FORMAT_KEY);
    if let Some(marker) = markers.into_iter().find(|it| **it != format_marker()) {
        let found = String::from_utf8_lossy(marker.value.as_deref().unwrap_or_default());
        let reason = format!("it is in format {found}, and this version reads format {FORMAT}");
        return Err(ControlError::Unreadable { key: FORMAT_KEY.to_owned(), reason });
    }
    records
        .into_iter()
        .map(|write| {
            decode_record(sealing, write)
                .map_err(|reason| ControlError::Unreadable { key: write.key.clone(), reason })
        })
        .collect()
}

fn decode_record(sealing: &SealingKey, write: &Write) -> Result<(Key, Option<Record>), String> {
    let key = parse_key(&write.key).ok_or("the key is not known")?;
    let Some(stored) = &write.value else { return Ok((key, None)) };
    let record: Record = if key.0.is_sealed() {
        let json = sealing.open(&write.key, stored).ok_or("it was sealed with another key")?;
        // The parser's message could quote the secret.
        serde_json::from_slice(&json).map_err(|_| "it is damaged")?
    } else {
        serde_json::from_slice(stored).map_err(|error| error.to_string())?
    };
    if record.key() != key {
        return Err("it holds another record".to_owned());
    }
    Ok((key, Some(record)))
}

fn parse_key(name: &str) -> Option<Key> {
    let (prefix, id) = name.split_once('/')?;
    let (table, _) = TABLES.iter().find(|(_, it)| *it == prefix)?;
    Some((*table, id.parse().ok()?))
}
