//! A machine's `env`, `envFrom`, `volumes` and `serviceAccountName`, as Kubernetes spells them.

use std::collections::HashSet;

use super::code::Code;
use super::field::{Field, Table};
use super::form::{Key, Shape, optional, required};
use super::grammar::{PATH_HELP, absolute_path, whole_number};
use super::mounts;
use super::tree::Value;
use crate::suggest::one_of;
use crate::{Folder, Kind, Mount, MountSource, Reference, Supplier, Supplies, Variable};

#[rustfmt::skip]
pub(super) const KEYS: &[Key] = &[
    optional("env", Shape::List(&Shape::Table(VARIABLE)), "Variables that its blocks start with."),
    optional("envFrom", Shape::List(&Shape::Table(VARIABLES)), "A variable for each field of a secret or a config."),
    optional("volumes", Shape::List(&Shape::Table(VOLUME)), "Folders, spelt as in Kubernetes."),
    optional("serviceAccountName", Shape::Name, "An `account` of its pod, which limits its secrets."),
];
const SUPPLIER: Key = required("name", Shape::Name, "The secret's or the config's name.");
const OPTIONAL: Key = optional("optional", Shape::Boolean, "The guest may boot without it.");
const READ_ONLY: Key = optional("readOnly", Shape::Boolean, "The host refuses writes.");
const FIELD_NAME: Key = required("key", Shape::Text, "The field's name.");
const VARIABLE: &[Key] = &[
    required("name", Shape::Text, "The variable's name."),
    optional("value", Shape::Text, "Its value, in which `$(NAME)` is an earlier variable."),
    optional("valueFrom", Shape::Table(VALUE_FROM), "Where its value comes from."),
];
const VALUE_FROM: &[Key] = &[
    optional("secretKeyRef", Shape::Table(FIELD), "A field of a secret."),
    optional("configMapKeyRef", Shape::Table(FIELD), "A field of a config."),
];
const FIELD: &[Key] = &[SUPPLIER, FIELD_NAME, OPTIONAL];
const WHOLE: &[Key] = &[SUPPLIER, OPTIONAL];
const VARIABLES: &[Key] = &[
    optional("secretRef", Shape::Table(WHOLE), "A secret."),
    optional("configMapRef", Shape::Table(WHOLE), "A config."),
    optional("prefix", Shape::Text, "What goes before each field's name."),
];
#[rustfmt::skip]
const VOLUME: &[Key] = &[
    optional("name", Shape::Text, "A label."),
    optional("mountPath", Shape::Text, "Where it appears in the guest."),
    optional("path", Shape::Text, "The same as `mountPath`."),
    READ_ONLY,
    optional("configMap", Shape::Table(FOLDER), "A file for each field of a config."),
    optional("secret", Shape::Table(FOLDER), "A file for each field of a secret, in memory."),
    optional("emptyDir", Shape::Table(&[]), "An empty folder."),
    optional("hostPath", Shape::Either(&Shape::Text, &Shape::Table(HOST_PATH)), "A folder that the node shares."),
    optional("persistentVolumeClaim", Shape::Table(CLAIM), "A persistent disk."),
];
const HOST_PATH: &[Key] = &[
    required("path", Shape::Text, "The node's folder."),
    optional("type", Shape::Text, "Not used."),
];
const CLAIM: &[Key] = &[required("claimName", Shape::Name, "The disk's name."), READ_ONLY];
const FOLDER: &[Key] = &[
    Key { is_required: false, ..SUPPLIER },
    optional("secretName", Shape::Name, "The same as `name`."),
    OPTIONAL,
    optional("items", Shape::List(&Shape::Table(ITEM)), "Only these fields."),
    optional("defaultMode", Shape::Text, "The files' permissions, such as `0640`."),
];
const ITEM: &[Key] = &[FIELD_NAME, required("path", Shape::Text, "Its file in the folder.")];
const MAX_ENTRIES: usize = 1000;

/// Volumes that are disks or host paths go to `mounts`.
pub(super) fn read(machine: &Table, mounts: &mut Vec<Mount>) -> Supplies {
    let mut variables = machine.list("envFrom", every_field);
    variables.extend(machine.list("env", variable));
    let mut paths = mounts.iter().map(|it| it.path.clone()).collect();
    let folders = machine.list("volumes", |item| volume(&item, mounts, &mut paths));
    if variables.len() + folders.len() > MAX_ENTRIES {
        let message = format!("a unit is limited to {MAX_ENTRIES} entries in `env` and `volumes`");
        machine.0.complain(Code::ValueInvalid, message, "put them in a config, and use `envFrom`");
    }
    let account = machine.get("serviceAccountName").and_then(|it| it.name(Code::ValueInvalid));
    Supplies { account, variables, folders }
}

/// The one of these keys that is written.
fn only<'a>(table: &Table<'a>, keys: &[&'static str]) -> Option<(&'static str, Field<'a>)> {
    let mut written = keys.iter().filter_map(|key| Some((*key, table.get(key)?)));
    let found = written.next().filter(|_| written.next().is_none());
    if found.is_none() {
        let message = format!("expected exactly one of {}", one_of(keys.iter().copied()));
        table.0.complain(Code::ValueInvalid, message, "no other source can be honoured here");
    }
    found
}

/// `key` is the one that led here, such as `secretKeyRef`.
fn supplier(table: &Table, key: &str) -> Option<Supplier> {
    let kind = if key.starts_with("secret") { Kind::Secret } else { Kind::Config };
    let name = table.get("secretName").or_else(|| table.require("name", Code::KeyMissing, "db"));
    let optional = table.boolean("optional").unwrap_or(false);
    Some(Supplier { reference: Reference::new(kind, name?.name(Code::ValueInvalid)?), optional })
}

fn variable_name(field: &Field) -> Option<String> {
    let is_valid = |text: &str| text.bytes().all(|it| it.is_ascii_graphic() && it != b'=');
    let help = "use letters, digits and `_`";
    field.parse(Code::ValueInvalid, "a variable's name", help, |it| is_valid(it).then(|| it.into()))
}

fn variable(item: Field) -> Option<Variable> {
    let table = item.form(VARIABLE)?;
    let name = table.require("name", Code::KeyMissing, "HOST").and_then(|it| variable_name(&it));
    if table.get("valueFrom").is_none() {
        let value = table.get("value").map_or(Some(String::new()), |it| it.text());
        return Some(Variable::Text { name: name?, value: value? });
    }
    const SOURCES: &[&str] = &["secretKeyRef", "configMapKeyRef"];
    let (kind, field) = only(&only(&table, &["value", "valueFrom"])?.1.form(VALUE_FROM)?, SOURCES)?;
    let table = field.form(FIELD)?;
    let key = table.require("key", Code::KeyMissing, "password").and_then(|it| it.label());
    Some(Variable::Field { source: supplier(&table, kind)?, name: name?, key: key? })
}

fn every_field(item: Field) -> Option<Variable> {
    let table = item.form(VARIABLES)?;
    let prefix = table.get("prefix").and_then(|it| variable_name(&it)).unwrap_or_default();
    let (kind, field) = only(&table, &["secretRef", "configMapRef"])?;
    Some(Variable::All { prefix, source: supplier(&field.form(WHOLE)?, kind)? })
}

fn volume(item: &Field, mounts: &mut Vec<Mount>, paths: &mut HashSet<String>) -> Option<Folder> {
    const SOURCES: &[&str] =
        &["configMap", "secret", "emptyDir", "hostPath", "persistentVolumeClaim"];
    let table = item.form(VOLUME)?;
    let place =
        table.get("path").or_else(|| table.require("mountPath", Code::MountPathMissing, "/data"));
    let mut read_only = table.boolean("readOnly").unwrap_or(false);
    let (kind, field) = only(&table, SOURCES)?;
    let source = match kind {
        "hostPath" if matches!(field.node.value, Value::Map(_)) => {
            let path = field.form(HOST_PATH)?.require("path", Code::KeyMissing, "/mnt");
            MountSource::HostPath(mounts::path(&path?)?)
        }
        "hostPath" => MountSource::HostPath(mounts::path(&field)?),
        "persistentVolumeClaim" => {
            let claim = field.form(CLAIM)?;
            read_only |= claim.boolean("readOnly").unwrap_or(false);
            let name = claim.require("claimName", Code::KeyMissing, "data")?;
            MountSource::Disks(vec![Reference::new(Kind::Disk, name.name(Code::ValueInvalid)?)])
        }
        _ => return folder(mounts::free_path(&place?, paths)?, kind, &field),
    };
    let name = table.get("name").and_then(|it| it.label());
    let path = mounts::mount_point(&place?, paths)?;
    mounts.push(Mount { name, path, source, read_only });
    None
}

fn folder(path: String, kind: &str, field: &Field) -> Option<Folder> {
    let mut folder = Folder { path, source: None, items: Vec::new(), mode: 0o644 };
    if kind == "emptyDir" {
        return field.table(&[]).map(|_| folder);
    }
    let table = field.form(FOLDER)?;
    folder.items = table.list("items", |item| {
        let item = item.form(ITEM)?;
        let key = item.require("key", Code::KeyMissing, "token").and_then(|it| it.label());
        let below = |it| absolute_path(&format!("{}/{it}", folder.path));
        let path = item.require("path", Code::KeyMissing, "token")?;
        Some((key?, path.parse(Code::MountPathInvalid, "a path", PATH_HELP, below)?))
    });
    // As in Kubernetes, only a leading zero makes it octal.
    let mode = |text: &str| match text.strip_prefix('0').filter(|it| !it.starts_with('o')) {
        Some(_) => u32::from_str_radix(text, 8).ok(),
        None => whole_number(text),
    };
    let mode = table.get("defaultMode").and_then(|field| {
        let help = "write them in octal with a leading zero, such as `0640`";
        field
            .parse(Code::ValueInvalid, "permissions", help, |it| mode(it).filter(|it| *it <= 0o777))
    });
    Some(Folder {
        source: Some(supplier(&table, kind)?),
        mode: mode.unwrap_or(folder.mode),
        ..folder
    })
}
