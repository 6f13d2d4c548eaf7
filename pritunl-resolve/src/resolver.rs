//! From one reference to the one thing that it means.

use std::fmt;

use pritunl_spec::{Kind, Reference};

use crate::{Entry, Inventory, ResolveError};

const MAX_SUGGESTIONS: usize = 3;
const LATEST: &str = "latest";

/// Looks references up on behalf of an organisation and, usually, one of its pods.
#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    pub(crate) inventory: &'a dyn Inventory,
    pub(crate) organization: &'a str,
    pub(crate) pod: Option<&'a str>,
}

impl fmt::Debug for Resolver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver")
            .field("organization", &self.organization)
            .field("pod", &self.pod)
            .finish_non_exhaustive()
    }
}

impl<'a> Resolver<'a> {
    /// Sees what the organisation sees.
    pub fn new(inventory: &'a dyn Inventory, organization: &'a str) -> Self {
        Self { inventory, organization, pod: None }
    }

    /// Tries this pod's units and resources before the rest of the organisation's.
    #[must_use]
    pub fn in_pod(self, pod: &'a str) -> Self {
        Self { pod: Some(pod), ..self }
    }

    /// The one thing that a reference means. Of an image or build, that is the newest with the tag.
    pub fn resolve(&self, reference: &Reference) -> Result<Entry, ResolveError> {
        self.choose(reference, self.named(reference)?)
    }

    /// Like [`resolve`](Self::resolve), but only among the contents of `parent`, such as the
    /// subnets of a VPC.
    pub fn resolve_within(
        &self,
        reference: &Reference,
        parent: &Entry,
    ) -> Result<Entry, ResolveError> {
        let context = format!("{} `{}`", parent.kind, parent.name);
        self.resolve_under(reference, &parent.id, context)
    }

    /// Every disk that shares the name. A disk crosses pods only if it is marked `shared`.
    pub fn resolve_disks(&self, reference: &Reference) -> Result<Vec<Entry>, ResolveError> {
        let mut disks = self.named(reference)?;
        disks.retain(|disk| disk.shared || disk.pod.is_none() || self.owns(disk));
        if disks.is_empty() {
            return Err(elsewhere(reference, "this pod".to_owned()));
        }
        of_one_owner(reference, self.own_first(disks))
    }

    pub(crate) fn resolve_under(
        &self,
        reference: &Reference,
        parent_id: &str,
        context: String,
    ) -> Result<Entry, ResolveError> {
        let mut entries = self.named(reference)?;
        entries.retain(|entry| entry.parent.as_deref().is_none_or(|parent| parent == parent_id));
        if entries.is_empty() {
            return Err(elsewhere(reference, context));
        }
        self.choose(reference, entries)
    }

    fn named(&self, reference: &Reference) -> Result<Vec<Entry>, ResolveError> {
        let entries = self.inventory.find(self.organization, reference.kind, &reference.name);
        if !entries.is_empty() {
            return Ok(entries);
        }
        let mut known = self.inventory.names(self.organization, reference.kind);
        known.sort_by_cached_key(|name| {
            (strsim::damerau_levenshtein(name, &reference.name), name.clone())
        });
        known.dedup();
        known.truncate(MAX_SUGGESTIONS);
        Err(ResolveError::Unknown { reference: reference.clone(), known })
    }

    fn choose(&self, reference: &Reference, entries: Vec<Entry>) -> Result<Entry, ResolveError> {
        let entries = self.own_first(entries);
        if matches!(reference.kind, Kind::Image | Kind::Build) {
            return newest_tagged(reference, of_one_owner(reference, entries)?);
        }
        match <[Entry; 1]>::try_from(entries) {
            Ok([only]) => Ok(only),
            Err(entries) => Err(ambiguous(reference, &entries)),
        }
    }

    fn owns(&self, entry: &Entry) -> bool {
        self.pod.is_some() && entry.pod.as_deref() == self.pod
    }

    fn own_first(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        if entries.iter().any(|entry| self.owns(entry)) {
            entries.retain(|entry| self.owns(entry));
        }
        entries
    }
}

/// Disks and builds share names on purpose, but not across pods.
fn of_one_owner(
    reference: &Reference,
    mut entries: Vec<Entry>,
) -> Result<Vec<Entry>, ResolveError> {
    if entries.windows(2).all(|pair| pair[0].pod == pair[1].pod) {
        return Ok(entries);
    }
    entries.sort_by(|a, b| a.pod.cmp(&b.pod));
    entries.dedup_by(|a, b| a.pod == b.pod);
    Err(ambiguous(reference, &entries))
}

fn newest_tagged(reference: &Reference, entries: Vec<Entry>) -> Result<Entry, ResolveError> {
    let mut known: Vec<_> = entries.iter().flat_map(|entry| entry.tags.clone()).collect();
    known.push(LATEST.to_owned());
    known.sort();
    known.dedup();
    let tag = reference.tag.as_ref().filter(|tag| *tag != LATEST);
    entries
        .into_iter()
        .filter(|entry| tag.is_none_or(|tag| entry.any_tag || entry.tags.contains(tag)))
        .max_by_key(|entry| entry.sequence)
        .ok_or_else(|| ResolveError::UnknownTag { reference: reference.clone(), known })
}

fn elsewhere(reference: &Reference, context: String) -> ResolveError {
    ResolveError::Elsewhere { reference: reference.clone(), context }
}

fn ambiguous(reference: &Reference, entries: &[Entry]) -> ResolveError {
    let mut candidates: Vec<_> = entries.iter().map(Entry::describe).collect();
    candidates.sort();
    ResolveError::Ambiguous { reference: reference.clone(), candidates }
}
