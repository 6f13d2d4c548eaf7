//! All that one deployment may read.

use pritunl_spec::{Kind, Machine, Reference};
use serde::{Deserialize, Serialize};

use crate::{Certificate, Entry, Pod, Provisions, Resolver, Secret, Surroundings};

/// All that one deployment may read: its surroundings, its own pod and what its unit was granted.
///
/// It holds secrets, so keep it in memory. [`Resolver::view`] makes one and [`View::get`] reads it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub(crate) own: Surroundings,
    pub(crate) own_pod: Option<String>,
    pub(crate) pods: Vec<Pod>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) certificates: Vec<Certificate>,
}

impl View {
    /// Whether the step from `earlier` to this view is one that `reload` blocks should see.
    ///
    /// The deployment's own timestamp, state and health do not count, so that a reload never
    /// causes itself.
    pub fn calls_for_reload(&self, earlier: &View) -> bool {
        self.without_own_condition() != earlier.without_own_condition()
    }

    /// What the guest is handed without asking.
    pub fn provisions(&self) -> &Provisions {
        &self.own.provisions
    }

    fn without_own_condition(&self) -> View {
        let mut view = self.clone();
        view.own.provisions.forget_occasion();
        let instance = &mut view.own.instance;
        instance.timestamp.clear();
        instance.state.clear();
        instance.action.clear();
        let units = view.pods.iter_mut().flat_map(|pod| &mut pod.units);
        for member in units.flat_map(|unit| &mut unit.members) {
            member.healthy &= member.id != instance.deployment;
        }
        view
    }
}

impl Resolver<'_> {
    /// The view of a deployment of `machine` in this resolver's pod.
    ///
    /// A grant that no longer resolves adds nothing, and comes back when its resource does.
    pub fn view(&self, machine: &Machine, own: Surroundings) -> View {
        let (inventory, organization) = (self.inventory, self.organization);
        let own_pod = self.pod.map(|name| Reference::new(Kind::Pod, name));
        View {
            own,
            own_pod: self.pod.map(str::to_owned),
            pods: self.granted(own_pod.iter().chain(&machine.pods), |entry| {
                inventory.pod(organization, entry)
            }),
            secrets: self.granted(&machine.secrets, |entry| inventory.secret(organization, entry)),
            certificates: self
                .granted(&machine.certificates, |entry| inventory.certificate(organization, entry)),
        }
    }

    fn granted<'r, T>(
        &self,
        references: impl IntoIterator<Item = &'r Reference>,
        read: impl Fn(&Entry) -> Option<T>,
    ) -> Vec<T> {
        let mut entries: Vec<_> =
            references.into_iter().filter_map(|reference| self.resolve(reference).ok()).collect();
        entries.sort_by(|a, b| a.id.cmp(&b.id));
        entries.dedup();
        entries.iter().filter_map(read).collect()
    }
}
