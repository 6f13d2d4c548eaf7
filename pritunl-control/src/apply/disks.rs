//! The disks that a pod declares. An apply makes them and changes them, but never removes one.

use pritunl_spec::{Diagnostic, DiskPool, Kind};

use super::resources::{Fault, unresolved};
use crate::draft::Draft;
use crate::error::counted;
use crate::records::Table;
use crate::{Action, Disk, Id, Pod};

/// Returns the pool's disks: those that had its name or its tag, and as many new ones as it lacks.
pub(super) fn record(
    draft: &mut Draft,
    pod: &Pod,
    name: &str,
    settings: &DiskPool,
) -> Result<Vec<Id>, Fault> {
    let world = draft.world.clone();
    let resolve =
        |key, reference| world.resolver(pod).resolve(reference).map_err(|it| unresolved(key, &it));
    let zone = settings.zone.as_ref().map(|it| resolve("zone", it)).transpose()?;
    let zone: Option<Id> = zone.and_then(|entry| entry.id.parse().ok());
    settings.encryption_key.as_ref().map(|it| resolve("encryptionKey", it)).transpose()?;

    let is_own = |disk: &Disk| disk.pod == pod.name && disk.name == name;
    let is_tagged = |disk: &Disk| {
        settings.discovery_tag.is_some() && disk.settings.discovery_tag == settings.discovery_tag
    };
    let mut found = world.disks_of(&pod.organization);
    found.retain(|disk| !disk.destroying && (is_own(disk) || is_tagged(disk)));
    found.sort_by_key(|disk| !is_own(disk));
    let mut numbers: Vec<_> = found.iter().filter(|it| is_own(it)).map(|it| it.number).collect();
    let mut next_number = || {
        let free = (0..).find(|number| !numbers.contains(number)).unwrap_or_default();
        numbers.push(free);
        free
    };

    let mut ids = Vec::new();
    for old in found.iter().copied() {
        let number = if is_own(old) { old.number } else { next_number() };
        let (pod, name) = (pod.name.clone(), name.to_owned());
        let new = Disk {
            pod,
            name,
            number,
            declared: true,
            settings: settings.clone(),
            zone,
            ..old.clone()
        };
        let is_elsewhere = old
            .node
            .and_then(|it| world.node(it))
            .zip(zone)
            .is_some_and(|(node, zone)| node.zone != zone);
        check_change(old, &new, is_elsewhere)?;
        let detail = match is_own(old) {
            false => format!("found by its tag; it was {}:{}", old.pod, old.label()),
            true if !old.declared => "found again".to_owned(),
            true if old.settings.size < settings.size => {
                format!("grows to {} GiB when its holder next boots", settings.size)
            }
            true => String::new(),
        };
        let (mut was, mut is) = (old.settings.clone(), settings.clone());
        (was.count, is.count) = (0, 0);
        if was != is || !detail.is_empty() {
            draft.tell(Action::Update, Kind::Disk, &new.label(), detail);
        }
        ids.push(new.id);
        draft.put(new);
    }
    for _ in found.len()..settings.count as usize {
        let disk = Disk {
            id: draft.new_id(),
            organization: pod.organization.clone(),
            pod: pod.name.clone(),
            name: name.to_owned(),
            number: next_number(),
            declared: true,
            settings: settings.clone(),
            zone,
            node: None,
            form: None,
            protected: settings.protected.unwrap_or(true),
            destroying: false,
            released: None,
        };
        draft.tell(Action::Create, Kind::Disk, &disk.label(), format!("{} GiB", settings.size));
        ids.push(disk.id);
        draft.put(disk);
    }
    if found.len() > settings.count as usize {
        let note = format!(
            "`{name}` keeps its {}; only `pods disk destroy` removes one",
            counted(found.len(), "disk")
        );
        draft.outcome.notes.push(note);
    }
    Ok(ids)
}

fn check_change(old: &Disk, new: &Disk, is_elsewhere: bool) -> Result<(), Fault> {
    let is_encrypted = |disk: &Disk| disk.settings.encryption_key.is_some();
    let is_made = old.node.is_some();
    let objections = [
        (
            "discoveryTag",
            old.declared && old.pod != new.pod,
            format!("is still declared by pod `{}`", old.pod),
        ),
        (
            "size",
            is_made && new.settings.size < old.settings.size,
            format!("has {} GiB, and cannot shrink", old.settings.size),
        ),
        (
            "filesystem",
            is_made && old.filesystem() != new.filesystem(),
            format!("is formatted as {}", old.filesystem()),
        ),
        (
            "class",
            is_made && old.class() != new.class(),
            format!("is kept in class `{}`", old.class()),
        ),
        (
            "encryptionKey",
            is_made && is_encrypted(old) != is_encrypted(new),
            "cannot gain or lose its encryption".to_owned(),
        ),
        ("zone", is_elsewhere, "is in another zone".to_owned()),
    ];
    let Some((key, _, objection)) = objections.into_iter().find(|it| it.1) else { return Ok(()) };
    let diagnostic =
        Diagnostic::error("disk_conflict", format!("disk `{}` {objection}", old.label()))
            .with_help("put that back, or declare a disk of another name and copy the data");
    Err((key.to_owned(), diagnostic))
}

/// Marks the pod's other disks as declared no more.
pub(super) fn abandon(draft: &mut Draft, pod: &Pod, kept: &[Id]) {
    let world = draft.world.clone();
    let disks = world.disks_of(&pod.organization).into_iter();
    for disk in disks.filter(|it| it.pod == pod.name && it.declared && !kept.contains(&it.id)) {
        draft.put(Disk { declared: false, ..disk.clone() });
        draft.tell(
            Action::Update,
            Kind::Disk,
            &disk.label(),
            "it is no longer declared, and stays",
        );
    }
}

/// Each is erased once its holder has stopped.
pub(super) fn destroy_unprotected(draft: &mut Draft, pod: &Pod) {
    let world = draft.world.clone();
    let own = world.disks_of(&pod.organization).into_iter().filter(|it| it.pod == pod.name);
    for disk in own.filter(|it| !it.protected && !it.destroying) {
        if world.holder(disk.id).is_some_and(|it| world.pod_of(it.unit) != Some(pod)) {
            continue;
        }
        draft.tell(Action::Destroy, Kind::Disk, &disk.label(), "it is not protected");
        match disk.node.and_then(|it| world.node(it)) {
            Some(_) => draft.put(Disk { declared: false, destroying: true, ..disk.clone() }),
            None => draft.edit(((Table::Disk, disk.id), None)),
        }
    }
}
