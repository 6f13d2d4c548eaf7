//! Reads `appliance.yaml`.

mod filling;
mod options;
mod parameters;

use std::collections::HashMap;

pub(super) use self::filling::Filling;
use super::code::Code;
use super::field::{Field, Table};
use super::report::{Report, too_large};
use super::text::{Text, normalize};
use super::yaml;
use crate::appliance::{Condition, Template};
use crate::{Appliance, Diagnostic, MAX_APPLIANCE_BYTES, Service, SourceFile, Values};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "name", "label", "description", "logo", "requires_ssh_key", "requiresSshKey", "parameters",
    "services", "usage_template", "usageTemplate",
];
const SERVICE_KEYS: &[&str] = &["name", "label", "icon_url", "iconUrl", "when", "internal"];
const MAX_ITEMS: usize = 200;

/// What [`parse_appliance`] found.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ApplianceFile {
    /// `None` if any diagnostic is an error.
    pub appliance: Option<Appliance>,
    /// Every problem, in file order.
    pub diagnostics: Vec<Diagnostic>,
}

/// Reads an appliance's metadata, in Azimuth's ui-meta format, and reports every problem with it.
///
/// ```
/// let file = pritunl_spec::parse_appliance("name: web\nparameters: [{name: n, kind: integr}]");
///
/// assert_eq!(file.diagnostics[0].help.as_deref(), Some("did you mean `integer`?"));
/// ```
pub fn parse_appliance(text: &str) -> ApplianceFile {
    let text = normalize(text);
    if text.len() > MAX_APPLIANCE_BYTES {
        let refusal = too_large("this appliance", MAX_APPLIANCE_BYTES, "give the logo by URL");
        return ApplianceFile { appliance: None, diagnostics: vec![refusal] };
    }
    let text = Text::new(text);
    let report = Report::new(&text);
    let documents = yaml::documents(0..text.as_str().len(), &report);
    if documents.is_empty() {
        report.add(Code::KeyMissing, &(0..0), "`name` is missing", "write one such as `name: web`");
    }
    for extra in documents.iter().skip(1).flatten() {
        report.add(
            Code::YamlInvalid,
            &extra.at,
            "an appliance is one document",
            "remove the `---`",
        );
    }
    let appliance = documents.first().and_then(Option::as_ref).and_then(|tree| {
        appliance(&Field::document(tree, "", tree.at.clone(), &report).table(KEYS)?)
    });
    let diagnostics = report.finish();
    let appliance = appliance.filter(|_| !diagnostics.iter().any(Diagnostic::is_error));
    ApplianceFile { appliance, diagnostics }
}

/// Reads a YAML or JSON mapping of names to values. No message repeats a value.
///
/// ```
/// let values = pritunl_spec::parse_values("backend_count: 3").unwrap();
/// assert_eq!(values["backend_count"], 3);
/// ```
pub fn parse_values(text: &str) -> Result<Values, Vec<Diagnostic>> {
    if text.len() > MAX_APPLIANCE_BYTES {
        return Err(vec![too_large("this file", MAX_APPLIANCE_BYTES, "give fewer values")]);
    }
    let text = Text::new(normalize(text));
    let (report, mut values) = (Report::new(&text), Values::new());
    for tree in yaml::documents(0..text.as_str().len(), &report).iter().flatten() {
        let document = Field::document(tree, "", tree.at.clone(), &report).secret(true);
        values.extend(document.entries(|it| Some(it.node.to_json())));
    }
    let diagnostics = report.finish();
    if diagnostics.is_empty() { Ok(values) } else { Err(diagnostics) }
}

impl SourceFile {
    /// The `appliance.yaml` of a pod's files.
    pub fn appliance_among(files: &[Self]) -> Option<&Self> {
        let is_it = |name: &str| matches!(name, "appliance.yaml" | "appliance.yml");
        files
            .iter()
            .find(|it| it.path.to_ascii_lowercase().rsplit(['/', '\\']).next().is_some_and(is_it))
    }

    /// Whether this YAML file is meant for [`parse_appliance`], by its name or else by its keys.
    pub fn is_appliance(&self) -> bool {
        let name = self.path.rsplit(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
        let lines = || self.text.split(['\n', '\r']).map(|it| it.trim_start_matches('\u{feff}'));
        let has = |key: &&str| lines().any(|it| it.split(':').next() == Some(key));
        match name.split('.').next() {
            Some("appliance") => true,
            Some("resources") => false,
            _ => !has(&"kind") && KEYS[1..].iter().any(has),
        }
    }
}

fn appliance(table: &Table) -> Option<Appliance> {
    let name =
        table.require("name", Code::KeyMissing, "web").and_then(|it| it.name(Code::ValueInvalid));
    let usage = either(table, ["usage_template", "usageTemplate"]).and_then(|field| {
        let help = "the manual's page on appliances lists what a template may use";
        Template::parse(&field.text()?)
            .inspect_err(|error| field.complain(Code::TemplateInvalid, error.to_string(), help))
            .ok()
    });
    let needs_key = either(table, ["requires_ssh_key", "requiresSshKey"]);
    Some(Appliance {
        label: label(table, name.as_deref()),
        description: table.get("description").and_then(|it| it.text()),
        logo: table.get("logo").and_then(|it| picture(&it)),
        requires_ssh_key: needs_key.and_then(|it| it.boolean()).unwrap_or(true),
        parameters: parameters::read(table),
        services: named_list(table, "services", SERVICE_KEYS).iter().filter_map(service).collect(),
        usage: usage.unwrap_or_default(),
        name: name?,
    })
}

fn service(table: &Table) -> Option<Service> {
    let name = table.get("name").and_then(|it| it.name(Code::ValueInvalid));
    let when = table.get("when").and_then(|field| {
        let help = "write a condition on the parameters, such as `replicas > 1`";
        Condition::parse(field.text()?.trim())
            .inspect_err(|problem| field.complain(Code::TemplateInvalid, problem, help))
            .ok()
    });
    Some(Service {
        label: label(table, name.as_deref()),
        icon_url: either(table, ["icon_url", "iconUrl"]).and_then(|it| picture(&it)),
        internal: table.boolean("internal").unwrap_or(false),
        when,
        name: name?,
    })
}

/// The mappings of a list, each of which needs a `name` of its own.
fn named_list<'a>(table: &Table<'a>, key: &'static str, keys: &[&str]) -> Vec<Table<'a>> {
    let mut items = table.list(key, |item| item.table(keys));
    if let Some(extra) = items.get(MAX_ITEMS) {
        let message = format!("there are more than {MAX_ITEMS} {key}");
        extra.0.complain(Code::ValueInvalid, message, "split the appliance");
        items.truncate(MAX_ITEMS);
    }
    let mut lines = HashMap::new();
    for name in items.iter().filter_map(|it| it.require("name", Code::KeyMissing, "web")) {
        if let Some(line) = lines.insert(name.written(), name.report.line_of(&name.at)) {
            let message = format!("this name is already used on line {line}");
            name.complain(Code::KeyDuplicate, message, "rename or remove one");
        }
    }
    items
}

/// A key that has two spellings.
fn either<'a>(table: &Table<'a>, spellings: [&'static str; 2]) -> Option<Field<'a>> {
    let [first, second] = spellings.map(|it| table.get(it));
    if let (Some(_), Some(second)) = (&first, &second) {
        second.complain(
            Code::KeyDuplicate,
            format!("`{}` is already set", spellings[0]),
            "remove one",
        );
    }
    first.or(second)
}

fn label(table: &Table, name: Option<&str>) -> String {
    table.get("label").and_then(|it| it.label()).or(name.map(String::from)).unwrap_or_default()
}

/// A page will show it, so no other scheme passes.
fn picture(field: &Field) -> Option<String> {
    let help = "start it with `https://` or `data:image/`";
    field.parse(Code::ValueInvalid, "a picture's URL", help, |url| {
        let starts =
            |it: &&str| url.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it));
        ["https://", "data:image/"].iter().any(starts).then(|| url.to_owned())
    })
}
