//! Reads an appliance's `parameters`.

use serde_json::Value;

use super::options::{Counter, accepts};
use super::{label, named_list};
use crate::parse::code::Code;
use crate::parse::field::Table;
use crate::suggest::{advice, quote};
use crate::{Accepts, Parameter};

#[rustfmt::skip]
const KEYS: &[&str] =
    &["name", "kind", "label", "description", "required", "default", "immutable", "hidden", "options"];

pub(super) fn read(appliance: &Table) -> Vec<Parameter> {
    let mut counters = Vec::new();
    let tables = named_list(appliance, "parameters", KEYS);
    let parameters: Vec<_> = tables.iter().filter_map(|it| parameter(it, &mut counters)).collect();
    let names = Vec::from_iter(tables.iter().filter_map(|it| Some(it.get("name")?.written())));
    for counter in counters.iter().filter(|it| !names.contains(&it.written())) {
        let message = format!("there is no parameter {}", quote(counter.written()));
        let help = advice(counter.written(), names.iter().copied());
        counter.complain(Code::ValueInvalid, message, help);
    }
    parameters
}

fn parameter<'a>(table: &Table<'a>, counters: &mut Vec<Counter<'a>>) -> Option<Parameter> {
    let help = "use up to 128 letters, digits and `_`, and start with no digit";
    let name =
        table.get("name").and_then(|it| it.parse(Code::ValueInvalid, "a name", help, variable));
    let accepts = accepts(table, counters);
    Some(Parameter {
        label: label(table, name.as_deref()),
        description: table.get("description").and_then(|it| it.text()),
        required: table.boolean("required").unwrap_or(true),
        immutable: table.boolean("immutable").unwrap_or(false),
        hidden: table.boolean("hidden").unwrap_or(false),
        default: default(table, accepts.as_ref()?),
        accepts: accepts?,
        name: name?,
    })
}

fn variable(name: &str) -> Option<String> {
    let is_word = name.len() <= 128 && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric());
    (is_word && !name.starts_with(|c: char| c.is_ascii_digit())).then(|| name.to_owned())
}

/// Unlike other keys, this one means something when it is `""`.
fn default(table: &Table, accepts: &Accepts) -> Option<Value> {
    let (key, node) = table.0.node.entry("default")?;
    let value = Some(node.to_json()).filter(|it| !it.is_null())?;
    let complain = |problem: &String| {
        let help = "change it, or the parameter's `options`";
        table.0.report.add(Code::ValueInvalid, &key.at, format!("the default {problem}"), help);
    };
    accepts.admit(&value, None, None).inspect_err(complain).ok()
}
