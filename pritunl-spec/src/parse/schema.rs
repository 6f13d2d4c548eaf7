//! JSON Schemas of the YAML documents.

use serde_json::{Map, Value, json};

use super::form::{Forms, Key, Shape};
use super::{resource_form, unit};

/// A JSON Schema of one document of a unit block.
///
/// It has each value's usual spelling, and leaves rules between keys to
/// [`parse_unit`](crate::parse_unit).
///
/// ```
/// let schema = pritunl_spec::unit_schema();
/// assert_eq!(schema["$defs"]["instance"]["properties"]["count"]["type"], "integer");
/// ```
pub fn unit_schema() -> Value {
    schema("A document of a Pods unit block", &unit::forms())
}

/// The same, of one document of `resources.yaml`.
pub fn resource_schema() -> Value {
    schema("A document of a pod's resources.yaml", &resource_form::forms())
}

fn schema(title: &str, forms: &Forms) -> Value {
    let case = |kind| {
        let condition = json!({"properties": {"kind": {"const": kind}}, "required": ["kind"]});
        json!({"if": condition, "then": {"$ref": format!("#/$defs/{kind}")}})
    };
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": title,
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": Vec::from_iter(forms.iter().map(|it| it.0))}},
        "allOf": Vec::from_iter(forms.iter().map(|it| case(it.0))),
        "$defs": Map::from_iter(forms.iter().map(|(kind, keys)| ((*kind).into(), table(keys)))),
    })
}

fn table(keys: &[Key]) -> Value {
    let property = |key: &Key| {
        let mut schema = value(key.shape);
        schema["description"] = key.about.into();
        (key.name.to_owned(), schema)
    };
    json!({
        "type": "object",
        "properties": Map::from_iter(keys.iter().map(property)),
        "required": Vec::from_iter(keys.iter().filter(|it| it.is_required).map(|it| it.name)),
        "additionalProperties": false,
    })
}

fn value(shape: Shape) -> Value {
    match shape {
        Shape::Text => json!({"type": ["string", "number", "boolean"]}),
        Shape::Name => json!({"type": ["string", "number"], "pattern": "^[A-Za-z0-9_.-]{1,128}$"}),
        Shape::Boolean => json!({"enum": [true, false, "yes", "no", "on", "off"]}),
        Shape::Number => json!({"type": "integer", "minimum": 0}),
        Shape::Duration => {
            json!({"type": ["string", "integer"], "pattern": "^(([0-9]+(ms|s|m|h|d))+|[0-9]+)$"})
        }
        Shape::Words(words) => json!({"enum": words()}),
        Shape::Reference(kinds) => {
            let kinds = Vec::from_iter(kinds.iter().map(|it| it.as_str())).join("|");
            json!({"type": "string", "pattern": format!(r"^\+/({kinds})/[A-Za-z0-9_.:/-]+$")})
        }
        Shape::List(item) => json!({"type": "array", "items": value(*item)}),
        Shape::Table(keys) => table(keys),
        Shape::Entries => json!({"type": "object"}),
        Shape::Either(a, b) => json!({"anyOf": [value(*a), value(*b)]}),
    }
}
