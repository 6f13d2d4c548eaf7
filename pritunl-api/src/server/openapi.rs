//! The OpenAPI document.

use axum::Json;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::route::ORGANIZATION;
use super::table::{Access, Entry, Table};
use crate::{Problem, Server};

/// The description of one route, in the making.
pub(super) struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    rest: Value,
}

impl Operation<'_> {
    pub(super) fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().into()
    }

    pub(super) fn parameter(&mut self, parameter: Value) {
        self.parameters.push(parameter);
    }

    /// Each field is a parameter.
    pub(super) fn query<T: JsonSchema>(&mut self) {
        let all = Value::from(T::json_schema(self.schemas));
        for (name, schema) in all["properties"].as_object().into_iter().flatten() {
            let required = all["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
            self.parameter(
                json!({"name": name, "in": "query", "required": required, "schema": schema}),
            );
        }
    }

    pub(super) fn body(&mut self, media: &str, schema: Value) {
        self.rest["requestBody"] =
            json!({"required": true, "content": {media: {"schema": schema}}});
    }

    pub(super) fn reply(&mut self, status: impl ToString, reply: Value) {
        self.rest["responses"][status.to_string()] = reply;
    }

    pub(super) fn reply_with<T: JsonSchema>(&mut self, media: &str, description: &str) {
        let content = json!({media: {"schema": self.schema::<T>()}});
        self.reply(200, json!({"description": description, "content": content}));
    }
}

pub(super) async fn serve() -> Json<Value> {
    Json(Server::openapi())
}

pub(super) fn document(table: &Table) -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut schemas =
        settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for entry in &table.entries {
        paths[&entry.path][entry.method.as_str().to_lowercase()] = operation(entry, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Pods", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(entry: &Entry, schemas: &mut SchemaGenerator) -> Value {
    let own = entry.path.strip_prefix(ORGANIZATION);
    let words = own.unwrap_or(entry.path.trim_start_matches("/v1")).split(['/', '.']).skip(1);
    let words = words.map(|it| it.replace('{', "by_").replace('}', ""));
    let scope = if own.is_some() { "the organisation or the cluster" } else { "the cluster" };
    let rest = json!({
        "operationId": format!("{}_{}", entry.method.as_str().to_lowercase(), Vec::from_iter(words).join("_")),
        "summary": entry.summary,
        "description": match entry.access {
            Access::Anyone => "It needs no token.".to_owned(),
            Access::AnyToken => "Any token will do.".to_owned(),
            Access::Look => format!("It needs a token for {scope}."),
            Access::Peek | Access::Change => format!("It needs a read-write token for {scope}."),
            Access::Node => "It needs a node's certificate.".to_owned(),
        },
    });
    let mut it = Operation { schemas, parameters: Vec::new(), rest };
    for name in entry.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')) {
        it.parameter(
            json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
        );
    }
    (entry.describe)(&mut it);
    let problem = json!({"application/json": {"schema": it.schema::<Problem>()}});
    it.reply("default", json!({"description": "Refused, or failed", "content": problem}));
    if entry.access == Access::Anyone {
        it.rest["security"] = json!([]);
    }
    it.rest["parameters"] = it.parameters.into();
    it.rest
}
