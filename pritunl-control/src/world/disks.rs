//! Persistent disks: their pools, their holders and their names.

use pritunl_spec::{Kind, Reference, Sensitive};

use super::World;
use crate::{ControlError, Deployment, Disk, Id, Pod};

impl World {
    /// An organisation's disks, by pod, name and number.
    pub fn disks_of(&self, organization: &str) -> Vec<&Disk> {
        let all = self.indexes.of_kind(Some(organization), Kind::Disk);
        let mut disks: Vec<_> = all.filter_map(|(_, id)| self.disk(id)).collect();
        disks.sort_by_key(|disk| (&disk.pod, &disk.name, disk.number));
        disks
    }

    /// The disks that their nodes are to erase.
    pub fn doomed_disks(&self) -> impl Iterator<Item = &Disk> {
        let vacant = self.indexes.doomed_disks.iter().filter(|id| self.holder(**id).is_none());
        vacant.filter_map(|id| self.disk(*id))
    }

    /// The deployment that has claimed a disk.
    pub fn holder(&self, disk: Id) -> Option<&Deployment> {
        self.indexes.children(disk).find_map(|id| self.deployment(id))
    }

    /// Finds `[POD:]NAME[/N]`. A bare name will do for a pool of one.
    pub fn select_disk(&self, organization: &str, target: &str) -> Result<&Disk, ControlError> {
        let (pod, rest) = target.split_once(':').map_or((None, target), |(a, b)| (Some(a), b));
        let mut found = self.disks_of(organization);
        found.retain(|it| {
            pod.is_none_or(|pod| pod == it.pod)
                && [&it.name, &it.label()].contains(&&rest.to_owned())
        });
        match found[..] {
            [only] => Ok(only),
            [] => Err(ControlError::NotFound(format!("there is no disk `{target}`"))),
            _ => {
                let names: Vec<_> =
                    found.iter().map(|it| format!("`{}:{}`", it.pod, it.label())).collect();
                let message = format!("`{target}` is several disks: use {}", names.join(" or "));
                Err(ControlError::refused("disk_ambiguous", message))
            }
        }
    }

    /// The passphrase of an encrypted disk: the `key` field of the secret that it names.
    pub fn disk_key(&self, disk: &Disk) -> Result<Option<Sensitive>, ControlError> {
        let Some(reference) = &disk.settings.encryption_key else { return Ok(None) };
        let resolver = pritunl_resolve::Resolver::new(self, &disk.organization).in_pod(&disk.pod);
        self.secret_field(&resolver, reference, "key").map(Some).ok_or_else(|| {
            let message =
                format!("disk `{}` needs the text field `key` of `{reference}`", disk.label());
            ControlError::refused("disk_key_missing", message)
        })
    }

    /// The disks that these references name, in their order.
    pub(crate) fn pool(&self, pod: &Pod, references: &[Reference]) -> Vec<&Disk> {
        let named = |reference| {
            let entries = self.resolver(pod).resolve_disks(reference).unwrap_or_default();
            let mut disks: Vec<_> =
                entries.iter().filter_map(|it| self.disk(it.id.parse().ok()?)).collect();
            disks.sort_by_key(|disk| disk.number);
            disks
        };
        references.iter().flat_map(named).collect()
    }
}
