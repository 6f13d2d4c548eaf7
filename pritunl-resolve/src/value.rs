//! The answer to a query, and how it prints.

use std::fmt;

use serde::Serialize;
use serde_json::Value as Json;

/// What a query found. It displays as `pci get` prints it, and serialises as `--json` does.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Value {
    json: Json,
    #[serde(skip)]
    joined: bool,
}

impl Value {
    /// A key of a record: a list prints joined by commas.
    pub(crate) fn key(json: Json) -> Self {
        Self { json, joined: true }
    }

    /// A member of a JSON secret: a list stays JSON.
    pub(crate) fn member(json: Json) -> Self {
        Self { json, joined: false }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.json {
            Json::Array(items) if self.joined => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    f.write_str(if index == 0 { "" } else { "," })?;
                    write_raw(item, f)
                })
            }
            json => write_raw(json, f),
        }
    }
}

/// The value may be a secret.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").finish_non_exhaustive()
    }
}

fn write_raw(json: &Json, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match json {
        Json::Null => Ok(()),
        Json::String(text) => f.write_str(text),
        // Unlike JSON's, Rust's own form of a float never has an exponent.
        Json::Number(number) if number.is_f64() => {
            number.as_f64().map_or(Ok(()), |float| write!(f, "{float}"))
        }
        other => write!(f, "{other}"),
    }
}
