//! A guest's environment and files: from its appliance, its secrets and configs, and its trigger.

use std::collections::BTreeMap;
use std::rc::Rc;

use pritunl_resolve::Provisions;
use pritunl_spec::{
    Account, Folder, GuestFile, Kind, Machine, Reference, Resource as Body, Sensitive, Supplier,
    Variable,
};
use serde_json::{Value, json};

use super::World;
use crate::{Deployment, Pod, Trigger};

const MAX_BYTES: usize = 4 << 20;
/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 64;
const OUTPUT_PATH: &str = "/tmp/unit-output";

type Fields = BTreeMap<String, String>;

impl World {
    /// Why a deployment cannot have all of its variables and files, and so must not boot.
    pub fn lack(&self, deployment: &Deployment) -> Option<String> {
        self.provisions(deployment).1
    }

    pub(super) fn provisions(&self, deployment: &Deployment) -> (Provisions, Option<String>) {
        let Some((pod, commit)) = self.pod_of(deployment.unit).zip(self.commit(deployment.commit))
        else {
            return Default::default();
        };
        let machine = &commit.spec.machine;
        let (given, read, room) = (Provisions::default(), BTreeMap::new(), MAX_BYTES);
        let mut it = Provider { world: self, pod, machine, given, read, room };
        let mut results = vec![self.account(pod, machine).map(drop)];
        for (name, value) in self.variables_of(deployment) {
            results.push(it.set(name.clone(), &text(&value)));
            it.given.variables.insert(name, Sensitive::new(value.to_string()));
        }
        results.extend(machine.supplies.variables.iter().map(|variable| it.variable(variable)));
        results.extend(machine.supplies.folders.iter().map(|folder| it.folder(folder)));
        let trigger = deployment.run.and_then(|run| self.run(run)?.trigger.as_ref());
        results.extend(trigger.map(|trigger| it.trigger(trigger)));
        (it.given, results.into_iter().find_map(Result::err))
    }

    /// `None` if it names none, or `default` while its pod declares no such account.
    pub(crate) fn account(&self, pod: &Pod, machine: &Machine) -> Result<Option<&Account>, String> {
        let Some(name) = &machine.supplies.account else { return Ok(None) };
        let namesakes = self.resources_named(Some(&pod.organization), Kind::Account, name);
        match namesakes.into_iter().find(|it| it.pod == Some(pod.id)).map(|it| &it.current.resource)
        {
            Some(Body::Account(account)) => Ok(Some(account)),
            _ if name == "default" => Ok(None),
            _ => Err(format!("pod `{}` has no service account `{name}`", pod.name)),
        }
    }

    /// Why a unit's service account does not let it have a secret.
    pub(crate) fn forbids(
        &self,
        pod: &Pod,
        machine: &Machine,
        wanted: &Reference,
    ) -> Option<String> {
        let listed = &self.account(pod, machine).ok()??.secrets;
        let (account, name) = (machine.supplies.account.as_ref()?, &wanted.name);
        (wanted.kind == Kind::Secret && !listed.is_empty() && !listed.contains(wanted))
            .then(|| format!("service account `{account}` does not list the secret `{name}`"))
    }

    /// A unit with a service account reads nothing of another pod.
    pub(crate) fn supplier(
        &self,
        pod: &Pod,
        machine: &Machine,
        wanted: &Reference,
    ) -> Result<&Body, String> {
        let entry = self.resolver(pod).resolve(wanted).map_err(|it| it.to_string())?;
        let is_foreign = entry.pod.as_ref().is_some_and(|it| *it != pod.name);
        let body = self.body(&entry).filter(|_| !is_foreign || machine.supplies.account.is_none());
        body.ok_or_else(|| format!("pod `{}` has no {} `{}`", pod.name, wanted.kind, wanted.name))
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// As in Kubernetes: `$(NAME)` is an earlier variable if there is one, and `$$` is `$`.
/// It stops expanding once it is past `room` bytes.
pub(crate) fn expand(mut text: &str, earlier: &BTreeMap<String, Sensitive>, room: usize) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$').filter(|_| expanded.len() <= room) {
        let inner = after.strip_prefix('(').and_then(|it| {
            let end = it.find([')', '$']).filter(|end| it[*end..].starts_with(')'))?;
            Some((earlier.get(&it[..end])?.expose(), &it[end + 1..]))
        });
        let (value, rest) = inner.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded.extend([before, value]);
        text = rest;
    }
    expanded + text
}

struct Provider<'w> {
    world: &'w World,
    pod: &'w Pod,
    machine: &'w Machine,
    given: Provisions,
    read: BTreeMap<&'w Reference, Rc<Fields>>,
    room: usize,
}

impl<'w> Provider<'w> {
    fn pay(&mut self, bytes: usize) -> Result<(), String> {
        let left = self.room.checked_sub(bytes + ENTRY_BYTES);
        self.room = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| "its variables and volumes are over 4 MiB".to_owned())
    }

    fn set(&mut self, name: String, value: &str) -> Result<(), String> {
        self.pay(name.len() + value.len())?;
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err("a variable has a NUL character, or `=` or nothing for a name".to_owned());
        }
        self.given.environment.insert(name, Sensitive::new(value));
        Ok(())
    }

    fn fields(&mut self, source: &'w Supplier) -> Result<Rc<Fields>, String> {
        let Self { world, pod, machine, .. } = *self;
        let wanted = &source.reference;
        if let Some(known) = self.read.get(wanted) {
            return Ok(Rc::clone(known));
        }
        world.forbids(pod, machine, wanted).map_or(Ok(()), Err)?;
        let fields = match world.supplier(pod, machine, wanted) {
            Ok(Body::Config(fields)) => fields.clone(),
            Ok(Body::Secret { data: Some(data), .. }) => {
                let members: BTreeMap<String, Value> =
                    serde_json::from_str(data.expose()).unwrap_or_default();
                members.into_iter().map(|(name, value)| (name, text(&value))).collect()
            }
            Err(why) if !source.optional => return Err(why),
            _ => return Ok(Rc::default()),
        };
        Ok(Rc::clone(self.read.entry(wanted).or_insert(Rc::new(fields))))
    }

    fn field(&mut self, source: &'w Supplier, key: &str) -> Result<Option<String>, String> {
        let Reference { kind, name, .. } = &source.reference;
        match self.fields(source)?.get(key) {
            None if !source.optional => Err(format!("{kind} `{name}` has no field `{key}`")),
            found => Ok(found.cloned()),
        }
    }

    fn variable(&mut self, variable: &'w Variable) -> Result<(), String> {
        match variable {
            Variable::Text { name, value, .. } => {
                self.set(name.clone(), &expand(value, &self.given.environment, self.room))
            }
            Variable::Field { name, source, key, .. } => {
                self.field(source, key)?.map_or(Ok(()), |value| self.set(name.clone(), &value))
            }
            Variable::All { prefix, source, .. } => {
                let fields = self.fields(source)?;
                fields
                    .iter()
                    .try_for_each(|(name, value)| self.set(format!("{prefix}{name}"), value))
            }
            _ => Err("it has a variable that this version does not know".to_owned()),
        }
    }

    fn file(&mut self, path: String, mode: u32, content: &str) -> Result<(), String> {
        self.pay(path.len() + content.len())?;
        self.given.files.push(GuestFile::new(path, mode, content));
        Ok(())
    }

    fn folder(&mut self, folder: &'w Folder) -> Result<(), String> {
        self.given.folders.push(folder.path.clone());
        let Some(source) = &folder.source else { return Ok(()) };
        for (key, path) in &folder.items {
            if let Some(content) = self.field(source, key)? {
                self.file(path.clone(), folder.mode, &content)?;
            }
        }
        for (key, content) in self.fields(source)?.iter().filter(|_| folder.items.is_empty()) {
            if matches!(key.as_str(), "" | "." | "..") || key.contains(['/', '\0']) {
                return Err(format!("a field of `{}` cannot name a file", source.reference));
            }
            self.file(format!("{}/{key}", folder.path), folder.mode, content)?;
        }
        Ok(())
    }

    fn trigger(&mut self, trigger: &Trigger) -> Result<(), String> {
        let Trigger { name, pod, exit_code, labels, annotations, output, .. } = trigger;
        let state = exit_code.to_string();
        let facts =
            [("NAME", &**name), ("NAMESPACE", pod), ("STATE", &state), ("OUTPUT", OUTPUT_PATH)];
        facts.into_iter().try_for_each(|(key, value)| self.set(format!("UNIT_{key}"), value))?;
        for (kind, entries) in [("LABEL", labels), ("ANNOTATION", annotations)] {
            self.set(format!("UNIT_{kind}S_JSON"), &json!(entries).to_string())?;
            for (key, value) in entries {
                let key = key.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                self.set(format!("UNIT_{kind}_{}", key.to_ascii_uppercase()), value)?;
            }
        }
        self.file(OUTPUT_PATH.to_owned(), 0o644, output.expose())
    }
}
