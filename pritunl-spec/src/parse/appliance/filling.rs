//! Puts variables into the YAML of an appliance's files. It works on values, never on text, so no
//! variable can change the shape of a document or reach a block.

use std::cell::Cell;

use serde_json::Value as Json;

use crate::appliance::{BUDGET, Slot};
use crate::parse::code::Code;
use crate::parse::pod::read_pod;
use crate::parse::report::Report;
use crate::parse::tree::{Node, Value};
use crate::parse::{At, PodFiles};
use crate::suggest::{nearest, quote};
use crate::{Appliance, Parameter, SourceFile, Values};

const HELP: &str =
    "write a value such as `\"{{ count }}\"`; `{{ '{{' }}` gives the braces themselves";

impl Appliance {
    /// Reads the files of its pod, with each `{{ expression }}` in their YAML worked out.
    ///
    /// ```
    /// use pritunl_spec::{Resource, SourceFile, Values, parse_appliance};
    ///
    /// let appliance = parse_appliance("name: store").appliance.unwrap();
    /// let file = SourceFile::new("resources.yaml", "{kind: disk, name: data, size: '{{ gib }}'}");
    /// let pod = appliance.fill(&[file], &Values::from([("gib".to_owned(), 8.into())]));
    /// let declared = &pod.resources.unwrap().1.declarations[0];
    /// assert!(matches!(&declared.resource, Resource::Disk(disk) if disk.size == 8));
    /// ```
    pub fn fill(&self, files: &[SourceFile], variables: &Values) -> PodFiles {
        let filling = Filling::new(Some(self), Some(variables));
        read_pod(files, Some(&|node, report| filling.document(node, report)))
    }
}

pub(in crate::parse) struct Filling<'a> {
    /// `None` if `appliance.yaml` has errors.
    parameters: Option<&'a [Parameter]>,
    /// `None` while the files are only checked.
    variables: Option<&'a Values>,
    budget: Cell<usize>,
}

/// What a value's place in its document allows.
#[derive(Clone, Copy)]
struct Place {
    keeps_secrets: bool,
    is_count: bool,
}

impl<'a> Filling<'a> {
    pub(in crate::parse) fn new(
        appliance: Option<&'a Appliance>,
        variables: Option<&'a Values>,
    ) -> Self {
        let parameters = appliance.map(|it| &it.parameters[..]);
        Self { parameters, variables, budget: Cell::new(BUDGET) }
    }

    pub(in crate::parse) fn document(&self, tree: &mut Node, report: &Report) {
        let kind = tree.entry("kind").and_then(|it| it.1.text()).unwrap_or_default();
        let is_sealed = matches!(&*kind.trim().to_ascii_lowercase(), "secret" | "certificate");
        let Value::Map(entries) = &mut tree.value else { return };
        for (key, node) in entries {
            let key = key.text().unwrap_or_default();
            let keeps_secrets =
                is_sealed && matches!(key, "data" | "stringData" | "certificate" | "key");
            self.fill(node, Place { keeps_secrets, is_count: key == "count" }, report);
        }
    }

    fn fill(&self, node: &mut Node, place: Place, report: &Report) {
        match &mut node.value {
            Value::Scalar { text, .. } if text.contains("{{") => {
                match self.work_out(text, place, &node.at, report) {
                    Ok(Some(value)) => {
                        if !place.is_count {
                            *report.filled.borrow_mut() += &format!("{value}\n");
                        }
                        return *node = planted(&value, &node.at);
                    }
                    Ok(None) => {}
                    Err(problem) => report.add(Code::TemplateInvalid, &node.at, problem, HELP),
                }
                report.unknown.borrow_mut().insert(report.text.span(&node.at));
            }
            // An item with no value is left out, as a key with none is.
            Value::List(items) => items.retain_mut(|item| {
                let was_null = matches!(item.value, Value::Null);
                self.fill(item, place, report);
                was_null || !matches!(item.value, Value::Null)
            }),
            Value::Map(entries) => {
                entries.iter_mut().for_each(|(_, node)| self.fill(node, place, report));
            }
            Value::Null | Value::Scalar { .. } => {}
        }
    }

    /// `None` is a value that is not known yet.
    fn work_out(
        &self,
        text: &str,
        place: Place,
        at: &At,
        report: &Report,
    ) -> Result<Option<Json>, String> {
        // The parser's words could quote a secret that merely has braces in it.
        let hush = |it| if place.keeps_secrets { "cannot read its `{{`".to_owned() } else { it };
        let slot = Slot::parse(text).map_err(hush)?;
        let Some(parameters) = self.parameters else { return Ok(None) };
        let declared = |name: &str| parameters.iter().find(|it| it.name == name);
        let names = slot.variables();
        let is_secret = |name: &&&str| declared(name).is_some_and(|it| it.accepts.is_secret());
        if let Some(name) = names.iter().find(is_secret).filter(|_| !place.keeps_secrets) {
            return Err(format!(
                "{} is secret, so it can only fill a secret's `data`",
                quote(name)
            ));
        }
        let lookup = |name: &str| match self.variables {
            Some(variables) => variables.get(name),
            None => declared(name)?.default.as_ref(),
        };
        let known = names.iter().filter_map(|name| Some((*name, lookup(name)?)));
        let value = slot.value(&known.collect(), &self.budget)?;
        let lacking = || names.iter().filter(|name| lookup(name).is_none());
        let is_given = |name: &&&str| self.variables.is_none() && name.starts_with("cluster_");
        let stranger = lacking().find(|name| declared(name).is_none() && !is_given(name));
        if let Some(name) = stranger.filter(|_| value.as_ref().is_none_or(Json::is_null)) {
            let meant = nearest(name, parameters.iter().map(|it| it.name.as_str()));
            let advice = meant.map_or(String::new(), |it| format!("; did you mean `{it}`?"));
            let problem = hush(format!("{} is not a parameter or a variable{advice}", quote(name)));
            if self.variables.is_some() {
                return Err(problem);
            }
            let help = "declare it in `appliance.yaml`, or give the site or the template one";
            report.add(Code::VariableUnknown, at, problem, help);
        }
        match value {
            _ if self.variables.is_none() && lacking().next().is_some() => Ok(None),
            None => Err("a part of this text has no value; give it a `default(...)`".to_owned()),
            value => Ok(value),
        }
    }
}

fn planted(value: &Json, at: &At) -> Node {
    let value = match value {
        Json::Null => Value::Null,
        Json::String(text) => Value::Scalar { text: text.clone(), is_string: true },
        Json::Array(items) => Value::List(items.iter().map(|it| planted(it, at)).collect()),
        Json::Object(members) => {
            let entry = |(key, it): (&String, _)| (planted(&key[..].into(), at), planted(it, at));
            Value::Map(members.iter().map(entry).collect())
        }
        other => Value::Scalar { text: other.to_string(), is_string: false },
    };
    Node { at: at.clone(), value }
}
