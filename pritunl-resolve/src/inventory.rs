//! The seam between resolution and whatever records what exists.

use std::collections::BTreeMap;

use pritunl_spec::Kind;

use crate::{Certificate, Pod, Secret};

/// What exists, as far as references are concerned.
pub trait Inventory {
    /// Everything of this kind and name that the organisation owns or that is global.
    fn find(&self, organization: &str, kind: Kind, name: &str) -> Vec<Entry>;

    /// The names that [`find`](Self::find) knows, for suggestions.
    fn names(&self, organization: &str, kind: Kind) -> Vec<String>;

    /// The pod that an entry stands for, with its units.
    fn pod(&self, organization: &str, entry: &Entry) -> Option<Pod>;

    /// The secret that an entry stands for.
    fn secret(&self, organization: &str, entry: &Entry) -> Option<Secret>;

    /// The certificate that an entry stands for.
    fn certificate(&self, organization: &str, entry: &Entry) -> Option<Certificate>;
}

/// One thing that a reference can name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Unique among all entries.
    pub id: String,
    /// What it is.
    pub kind: Kind,
    /// The name in references.
    pub name: String,
    /// The name of the pod that it belongs to, if any.
    pub pod: Option<String>,
    /// The id of what contains it: a zone's or VPC's datacenter, a subnet's VPC, a node's zone.
    pub parent: Option<String>,
    /// The tags of an image or a build.
    pub tags: Vec<String>,
    /// Whether it stands for a whole repository or image unit, which may come to have any tag.
    pub any_tag: bool,
    /// Orders images and builds of one name; the greatest is `latest`.
    pub sequence: u64,
    /// Whether other pods may use this disk.
    pub shared: bool,
}

impl Entry {
    /// An entry that belongs to no pod.
    pub fn new(id: impl Into<String>, kind: Kind, name: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            kind,
            name: name.into(),
            pod: None,
            parent: None,
            tags: Vec::new(),
            any_tag: false,
            sequence: 0,
            shared: false,
        }
    }

    /// Gives it to a pod.
    #[must_use]
    pub fn in_pod(mut self, pod: impl Into<String>) -> Self {
        self.pod = Some(pod.into());
        self
    }

    /// Puts it inside the entry with this id.
    #[must_use]
    pub fn within(mut self, parent: impl Into<String>) -> Self {
        self.parent = Some(parent.into());
        self
    }

    pub(crate) fn describe(&self) -> String {
        match &self.pod {
            Some(pod) => format!("the {} of pod `{pod}` ({})", self.kind, self.id),
            None => format!("the {} outside any pod ({})", self.kind, self.id),
        }
    }
}

/// An [`Inventory`] filled by hand, for tests and small embedders.
#[derive(Debug, Clone, Default)]
pub struct MemoryInventory {
    entries: BTreeMap<(String, Kind), Vec<Entry>>,
    pods: BTreeMap<String, Pod>,
    secrets: BTreeMap<String, Secret>,
    certificates: BTreeMap<String, Certificate>,
}

impl MemoryInventory {
    /// Adds something that has a name but no contents.
    pub fn add(&mut self, organization: &str, entry: Entry) {
        self.entries.entry((organization.to_owned(), entry.kind)).or_default().push(entry);
    }

    /// Adds a pod and its units.
    pub fn add_pod(&mut self, organization: &str, pod: Pod) {
        self.add(organization, Entry::new(&pod.id, Kind::Pod, &pod.name));
        for unit in &pod.units {
            self.add(organization, Entry::new(&unit.id, Kind::Unit, &unit.name).in_pod(&pod.name));
        }
        self.pods.insert(pod.id.clone(), pod);
    }

    /// Adds a secret of the organisation.
    pub fn add_secret(&mut self, organization: &str, secret: Secret) {
        self.add(organization, Entry::new(&secret.id, Kind::Secret, &secret.name));
        self.secrets.insert(secret.id.clone(), secret);
    }

    /// Adds a certificate of the organisation.
    pub fn add_certificate(&mut self, organization: &str, certificate: Certificate) {
        self.add(organization, Entry::new(&certificate.id, Kind::Certificate, &certificate.name));
        self.certificates.insert(certificate.id.clone(), certificate);
    }

    fn of_kind(&self, organization: &str, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.entries.get(&(organization.to_owned(), kind)).into_iter().flatten()
    }
}

impl Inventory for MemoryInventory {
    fn find(&self, organization: &str, kind: Kind, name: &str) -> Vec<Entry> {
        self.of_kind(organization, kind).filter(|entry| entry.name == name).cloned().collect()
    }

    fn names(&self, organization: &str, kind: Kind) -> Vec<String> {
        self.of_kind(organization, kind).map(|entry| entry.name.clone()).collect()
    }

    fn pod(&self, _: &str, entry: &Entry) -> Option<Pod> {
        self.pods.get(&entry.id).cloned()
    }

    fn secret(&self, _: &str, entry: &Entry) -> Option<Secret> {
        self.secrets.get(&entry.id).cloned()
    }

    fn certificate(&self, _: &str, entry: &Entry) -> Option<Certificate> {
        self.certificates.get(&entry.id).cloned()
    }
}
