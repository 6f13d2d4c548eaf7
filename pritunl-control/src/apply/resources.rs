//! What a pod declares in `resources.yaml`.

use std::collections::BTreeMap;

use pritunl_resolve::ResolveError;
use pritunl_spec::{
    Declaration, Diagnostic, ImageSource, Kind, Reference, Resource as Body, ResourceFile, Source,
};

use super::{PodSource, disks, finding, networks};
use crate::draft::Draft;
use crate::records::Resource;
use crate::{Action, ControlError, Finding, Id, Pod, World, defaults};

/// A problem, and the key of the declaration that it is about.
pub(super) type Fault = (String, Diagnostic);

/// Records the declarations and deletes what the pod no longer declares.
pub(super) fn record(
    draft: &mut Draft,
    pod: &Pod,
    source: &PodSource,
    file: &Option<(String, ResourceFile)>,
) -> Result<Vec<Finding>, ControlError> {
    let before = draft.world.clone();
    let declarations = file.as_ref().map_or(&[][..], |(_, file)| &file.declarations);
    let mut in_order: Vec<_> = declarations.iter().enumerate().collect();
    in_order.sort_by_key(|(_, declaration)| depth(declaration.kind()));

    let mut faults = Vec::new();
    let (mut recorded, mut declared_disks) = (BTreeMap::new(), Vec::new());
    for (index, declaration) in in_order {
        if declaration.kind() == Kind::Organization {
            defaults::organization(draft, &declaration.name)?;
            continue;
        }
        if let Body::Disk(pool) = &declaration.resource {
            match disks::record(draft, pod, &declaration.name, pool) {
                Ok(ids) => declared_disks.extend(ids),
                Err(fault) => faults.push((index, fault)),
            }
            continue;
        }
        match record_one(draft, pod, declaration) {
            Ok(id) => recorded.extend(id.map(|id| (id, index))),
            Err(fault) => faults.push((index, fault)),
        }
    }

    let mut findings = Vec::new();
    if !source.partial && faults.is_empty() {
        disks::abandon(draft, pod, &declared_disks);
        let dropped = before.resources_in(pod.id).filter(|it| !recorded.contains_key(&it.id));
        let in_use = prune(draft, dropped.collect());
        let path = file.as_ref().map_or(&source.name, |(path, _)| path);
        findings.extend(in_use.into_iter().map(|diagnostic| finding(path, diagnostic)));
    }
    for (id, index) in recorded {
        let found = networks::review(&before, &draft.world, id).into_iter();
        faults.extend(found.chain(unknown_sources(&draft.world, pod, id)).map(|it| (index, it)));
    }
    if let Some((path, file)) = file {
        let place = |(index, (key, diagnostic)): (usize, Fault)| {
            finding(path, diagnostic.at(file.span(index, &key)))
        };
        findings.extend(faults.into_iter().map(place));
    }
    Ok(findings)
}

/// What contains others is recorded before them.
fn depth(kind: Kind) -> u8 {
    match kind {
        Kind::Organization | Kind::Datacenter => 0,
        Kind::Subnet | Kind::Disk | Kind::Image => 2,
        _ => 1,
    }
}

/// Returns no id for a declaration that something outside the pod already meets.
fn record_one(draft: &mut Draft, pod: &Pod, declared: &Declaration) -> Result<Option<Id>, Fault> {
    let (kind, name) = (declared.kind(), &declared.name);
    let parent = parent(draft, pod, declared)?;
    let global = matches!(kind, Kind::Datacenter | Kind::Zone | Kind::Shape | Kind::Block);
    let organization = (!global).then_some(pod.organization.as_str());
    let owner = (!global).then_some(pod.id);

    let world = draft.world.clone();
    let namesakes = world.resources_named(organization, kind, name);
    let old = namesakes.iter().find(|it| it.pod == owner && (global || it.parent == parent));
    let is_imported =
        matches!(&declared.resource, Body::Image(it) if *it == ImageSource::default());
    let is_placeholder = matches!(
        declared.resource,
        Body::Secret { data: None } | Body::Certificate { certificate: None, key: None }
    );
    if (is_placeholder || is_imported)
        && old.is_none()
        && namesakes.iter().any(|it| it.pod.is_none())
    {
        return Ok(None);
    }
    // As with `count`, a value set by command holds until the file itself changes.
    if let Some(old) = old.filter(|old| old.overridden.as_ref().unwrap_or(&old.current) == declared)
    {
        return Ok(Some(old.id));
    }
    let id = old.map_or_else(|| draft.new_id(), |old| old.id);
    draft.put(Resource { pod: owner, parent, ..Resource::new(id, organization, declared.clone()) });
    draft.tell(if old.is_some() { Action::Update } else { Action::Create }, kind, name, "");
    if is_placeholder {
        let note = format!("{kind} `{name}` is empty until `pods {kind} set {name}`");
        draft.outcome.notes.push(note);
    }
    Ok(Some(id))
}

fn parent(draft: &mut Draft, pod: &Pod, declared: &Declaration) -> Result<Option<Id>, Fault> {
    let resolve = |world: &World, key: &str, reference: &Reference| {
        let entry = world.resolver(pod).resolve(reference).map_err(|it| unresolved(key, &it))?;
        Ok(entry.id.parse().ok())
    };
    match &declared.resource {
        Body::Zone { datacenter } | Body::Vpc { datacenter, .. } => match datacenter {
            Some(datacenter) => resolve(&draft.world, "datacenter", datacenter),
            None => Ok(Some(defaults::datacenter(draft))),
        },
        Body::Subnet { vpc, .. } => resolve(&draft.world, "vpc", vpc),
        Body::Image(source) => {
            let secret = source.credentials.as_ref();
            secret.map(|it| resolve(&draft.world, "credentials", it)).transpose().and(Ok(None))
        }
        Body::Block { node, .. } => {
            node.as_ref().map(|it| resolve(&draft.world, "node", it)).transpose().and(Ok(None))
        }
        Body::Datacenter
        | Body::Authority { .. }
        | Body::Plan(_)
        | Body::Shape { .. }
        | Body::Firewall { .. }
        | Body::Secret { .. }
        | Body::Certificate { .. } => Ok(None),
        _ => {
            let message = format!(
                "this version of Pods cannot provide a resource of kind `{}`",
                declared.kind()
            );
            let diagnostic = Diagnostic::error("feature_unavailable", message)
                .with_help("remove the document to apply the rest");
            Err(("kind".to_owned(), diagnostic))
        }
    }
}

pub(super) fn unresolved(key: &str, error: &ResolveError) -> Fault {
    (key.to_owned(), Diagnostic::error(error.code(), error.to_string()).with_help(error.help()))
}

fn unknown_sources(world: &World, pod: &Pod, id: Id) -> Vec<Fault> {
    let Some(Body::Firewall { ingress, .. }) = world.resource(id).map(|it| &it.current.resource)
    else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    for (rule_index, rule) in ingress.iter().enumerate() {
        for (index, source) in rule.sources.iter().enumerate() {
            if let Source::Unit { unit, .. } = source
                && let Err(error) = world.resolver(pod).resolve(unit)
            {
                faults.push(unresolved(&format!("ingress.{rule_index}.source.{index}"), &error));
            }
        }
    }
    faults
}

/// Deletes resources, contents first, and objects to each that something still lies in.
fn prune(draft: &mut Draft, mut dropped: Vec<&Resource>) -> Vec<Diagnostic> {
    dropped.sort_by_key(|it| std::cmp::Reverse(depth(it.current.kind())));
    let mut objections = Vec::new();
    for resource in dropped {
        let (kind, name) = (resource.current.kind(), &resource.current.name);
        if let Some(user) = networks::user(&draft.world, resource) {
            let message =
                format!("{kind} `{name}` is no longer declared, but {user} is still in it");
            let help = format!("declare it again, or remove {user} first");
            objections.push(Diagnostic::error("resource_in_use", message).with_help(help));
        }
        draft.edit((resource.key(), None));
        draft.tell(Action::Destroy, kind, name, "it is no longer declared");
    }
    objections
}
