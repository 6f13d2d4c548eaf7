//! Pods' revisions, which stop one writer from undoing another's change unseen.

use std::collections::BTreeSet;

use crate::draft::Draft;
use crate::records::Record;
use crate::{ControlError, Id, Pod, World};

/// The revision that a pod must have. That of one which does not exist is 0.
#[derive(Debug)]
pub(crate) struct Expectation {
    pub(crate) organization: String,
    pub(crate) pod: String,
    pub(crate) revision: u64,
}

impl Expectation {
    pub(crate) fn check(&self, world: &World) -> Result<(), ControlError> {
        let Self { organization, pod, revision } = self;
        let message = match world.select_pod(organization, pod).map_or(0, |it| it.revision) {
            found if found == *revision => return Ok(()),
            0 => format!("pod `{pod}` has been deleted"),
            _ if *revision == 0 => format!("there is a pod `{pod}` already"),
            found => {
                format!("pod `{pod}` has changed since revision {revision}, and is at {found}")
            }
        };
        Err(ControlError::refused("revision_stale", message))
    }
}

impl Draft {
    /// The store's revision gives the number, so a pod that is made again never has an old one.
    pub(crate) fn revise_pods(&mut self, base: &World) {
        let changed = self
            .edits(base)
            .filter_map(|(key, new)| asked_anew(&self.world, base.record(key), new));
        for id in BTreeSet::from_iter(changed) {
            if let Some(pod) = self.world.pod(id).cloned() {
                self.put(Pod { revision: pod.revision.max(base.revision) + 1, ..pod });
            }
        }
    }
}

/// The pod that this change of a record asks something new of.
fn asked_anew(world: &World, old: Option<&Record>, new: Option<&Record>) -> Option<Id> {
    use Record::{Deployment, Disk, Installation, Pod, Resource, Unit};
    match (old, new) {
        (_, Some(Pod(it))) => Some(it.id),
        (Some(Unit(a)), Some(Unit(b))) => {
            let asked =
                |it: &crate::Unit| (it.count, it.file_count, it.commit, it.newest, it.removed);
            (asked(a) != asked(b)).then_some(b.pod)
        }
        (None, Some(Unit(it))) => Some(it.pod),
        (Some(Deployment(a)), Some(Deployment(b))) if a.tags != b.tags => {
            Some(world.unit(b.unit)?.pod)
        }
        (Some(Resource(a)), Some(Resource(b))) if a.current == b.current => None,
        (_, Some(Resource(it))) | (Some(Resource(it)), None) => it.pod,
        (Some(Disk(a)), Some(Disk(b)))
            if (&a.settings, a.declared) == (&b.settings, b.declared) =>
        {
            None
        }
        (_, Some(Disk(it))) => Some(world.select_pod(&it.organization, &it.pod).ok()?.id),
        (Some(Installation(a)), Some(Installation(b))) if a.variables == b.variables => None,
        (_, Some(Installation(it))) => Some(it.pod),
        _ => None,
    }
}
