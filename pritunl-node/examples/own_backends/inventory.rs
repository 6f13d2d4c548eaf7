//! An inventory that has only secrets, as a company's vault might.

use std::collections::BTreeMap;

use pritunl_resolve::{Certificate, Entry, Inventory, Pod, Secret};
use pritunl_spec::{Kind, Sensitive};

pub(crate) struct Vault {
    owner: String,
    secrets: BTreeMap<String, Sensitive>,
}

impl Vault {
    pub(crate) fn new(owner: &str, secrets: &[(&str, &str)]) -> Self {
        let secrets =
            secrets.iter().map(|(name, json)| ((*name).to_owned(), Sensitive::new(*json)));
        Self { owner: owner.to_owned(), secrets: secrets.collect() }
    }
}

impl Inventory for Vault {
    fn find(&self, organization: &str, kind: Kind, name: &str) -> Vec<Entry> {
        let found = self.names(organization, kind).into_iter().filter(|it| it == name);
        found.map(|it| Entry::new(format!("vault/{it}"), kind, it)).collect()
    }

    fn names(&self, organization: &str, kind: Kind) -> Vec<String> {
        let is_ours = organization == self.owner && kind == Kind::Secret;
        self.secrets.keys().filter(|_| is_ours).cloned().collect()
    }

    fn secret(&self, _: &str, entry: &Entry) -> Option<Secret> {
        Some(Secret::json(&entry.id, &entry.name, self.secrets.get(&entry.name)?.clone()))
    }

    fn pod(&self, _: &str, _: &Entry) -> Option<Pod> {
        None
    }

    fn certificate(&self, _: &str, _: &Entry) -> Option<Certificate> {
        None
    }
}
