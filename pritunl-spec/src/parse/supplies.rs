//! A machine's `env`, `envFrom`, `volumes` and `serviceAccountName`, as Kubernetes spells them.

use std::collections::HashSet;

use super::code::Code;
use super::field::{Field, Table};
use super::grammar::{PATH_HELP, absolute_path, whole_number};
use super::mounts;
use super::tree::Value;
use crate::suggest::one_of;
use crate::{Folder, Kind, Mount, MountSource, Reference, Supplier, Supplies, Variable};

pub(super) const KEYS: &[&str] = &["env", "envFrom", "volumes", "serviceAccountName"];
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
    let table = item.table(&["name", "value", "valueFrom"])?;
    let name = table.require("name", Code::KeyMissing, "HOST").and_then(|it| variable_name(&it));
    if table.get("valueFrom").is_none() {
        let value = table.get("value").map_or(Some(String::new()), |it| it.text());
        return Some(Variable::Text { name: name?, value: value? });
    }
    const SOURCES: &[&str] = &["secretKeyRef", "configMapKeyRef"];
    let (kind, field) = only(&only(&table, &["value", "valueFrom"])?.1.table(SOURCES)?, SOURCES)?;
    let table = field.table(&["name", "key", "optional"])?;
    let key = table.require("key", Code::KeyMissing, "password").and_then(|it| it.label());
    Some(Variable::Field { source: supplier(&table, kind)?, name: name?, key: key? })
}

fn every_field(item: Field) -> Option<Variable> {
    let table = item.table(&["secretRef", "configMapRef", "prefix"])?;
    let prefix = table.get("prefix").and_then(|it| variable_name(&it)).unwrap_or_default();
    let (kind, field) = only(&table, &["secretRef", "configMapRef"])?;
    Some(Variable::All { prefix, source: supplier(&field.table(&["name", "optional"])?, kind)? })
}

fn volume(item: &Field, mounts: &mut Vec<Mount>, paths: &mut HashSet<String>) -> Option<Folder> {
    const SOURCES: &[&str] =
        &["configMap", "secret", "emptyDir", "hostPath", "persistentVolumeClaim"];
    let table = item.table(&[&["name", "mountPath", "path", "readOnly"], SOURCES].concat())?;
    let place =
        table.get("path").or_else(|| table.require("mountPath", Code::MountPathMissing, "/data"));
    let mut read_only = table.boolean("readOnly").unwrap_or(false);
    let (kind, field) = only(&table, SOURCES)?;
    let source = match kind {
        "hostPath" if matches!(field.node.value, Value::Map(_)) => {
            let path = field.table(&["path", "type"])?.require("path", Code::KeyMissing, "/mnt");
            MountSource::HostPath(mounts::path(&path?)?)
        }
        "hostPath" => MountSource::HostPath(mounts::path(&field)?),
        "persistentVolumeClaim" => {
            let claim = field.table(&["claimName", "readOnly"])?;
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
    let table = field.table(&["name", "secretName", "optional", "items", "defaultMode"])?;
    folder.items = table.list("items", |item| {
        let item = item.table(&["key", "path"])?;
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
