//! A machine's `mounts`.

use std::collections::HashSet;

use super::code::Code;
use super::field::{Field, Table};
use super::form::{Key, Shape, optional, required, words};
use super::grammar::{PATH_HELP, absolute_path};
use crate::keyword::Keyword;
use crate::{Kind, Mount, MountSource};

const MAX_MOUNTS: usize = 16;

#[rustfmt::skip]
pub(super) const MOUNT: &[Key] = &[
    optional("name", Shape::Text, "A label, which a `host_path` must have."),
    optional("type", words::<MountType>(), "What is mounted; a `disk` by default."),
    required("path", Shape::Text, "Where it appears in the guest."),
    optional("hostPath", Shape::Text, "A folder that the node shares, for `host_path`."),
    optional("disks", Shape::List(&Shape::Reference(&[Kind::Disk])), "Each deployment gets one of these that is free."),
    optional("readOnly", Shape::Boolean, "The host refuses writes."),
];

#[derive(Clone, Copy)]
enum MountType {
    Disk,
    HostPath,
}

impl Keyword for MountType {
    const WORDS: &'static [(&'static str, Self)] =
        &[("disk", Self::Disk), ("host_path", Self::HostPath)];
}

pub(super) fn read(machine: &Table) -> Vec<Mount> {
    let mut paths = HashSet::new();
    machine.list("mounts", |item| {
        let table = item.form(MOUNT)?;
        let path = table.require("path", Code::MountPathMissing, "/var/lib/data");
        let path = path.and_then(|field| mount_point(&field, &mut paths));
        let mount_type = table
            .get("type")
            .map_or(Some(MountType::Disk), |field| field.keyword(Code::MountTypeInvalid));
        let (name, source) = match mount_type? {
            MountType::Disk => (table.get("name").and_then(|name| name.label()), disks(&table)),
            MountType::HostPath => {
                let name = table.require("name", Code::MountNameMissing, "data");
                (name.and_then(|name| name.name(Code::ValueInvalid)), host_path(&table))
            }
        };
        let read_only = table.boolean("readOnly").unwrap_or(false);
        Some(Mount { name, path: path?, source: source?, read_only })
    })
}

pub(super) fn path(field: &Field) -> Option<String> {
    field.parse(Code::MountPathInvalid, "a path", PATH_HELP, absolute_path)
}

pub(super) fn free_path(field: &Field, taken: &mut HashSet<String>) -> Option<String> {
    if taken.len() == MAX_MOUNTS {
        let message = format!("a unit is limited to {MAX_MOUNTS} mounts and volumes");
        field.complain(Code::ValueInvalid, message, "use fewer, larger ones");
    }
    let path = path(field)?;
    if path == "/" || !taken.insert(path.clone()) {
        field.complain(
            Code::MountPathInvalid,
            "something is already mounted here",
            "choose another path",
        );
        return None;
    }
    Some(path)
}

pub(super) fn mount_point(field: &Field, taken: &mut HashSet<String>) -> Option<String> {
    let path = free_path(field, taken)?;
    if let Some(top @ ("dev" | "proc" | "run" | "sys")) = path.split('/').nth(1) {
        let message = format!("`/{top}` is made anew at each boot");
        field.complain(Code::MountPathInvalid, message, "choose a path outside it");
    }
    Some(path)
}

fn disks(table: &Table) -> Option<MountSource> {
    table.only_for_type("hostPath", "host_path");
    let field = table.require("disks", Code::MountDisksMissing, "[+/disk/data]")?;
    if field.is_empty_list() {
        field.complain(
            Code::MountDisksMissing,
            "`disks` is empty",
            "list one such as `+/disk/data`",
        );
    }
    Some(MountSource::Disks(field.list(|disk| disk.reference(&[Kind::Disk]))))
}

fn host_path(table: &Table) -> Option<MountSource> {
    table.only_for_type("disks", "disk");
    path(&table.require("hostPath", Code::MountHostPathMissing, "/mnt/data")?)
        .map(MountSource::HostPath)
}
