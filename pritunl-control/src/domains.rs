//! The names that deployments publish, inside their VPCs and through DNS providers.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use pritunl_resolve::Resolver;
use pritunl_spec::{AddressKind, DnsService, DnsZone, Kind, Resource as Body, Sensitive};

use crate::records::Resource;
use crate::{Deployment, Id, Pod, Unit, World};

/// Whole names, in lower case and with no final dot, and their addresses.
type Records = BTreeMap<String, BTreeSet<IpAddr>>;

/// A `domain` resource, and what should be in it now.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishedDomain {
    /// Its id.
    pub id: Id,
    /// Its name, as references have it.
    pub name: String,
    /// What was declared.
    pub zone: DnsZone,
    /// The TSIG key or the API token, if its secret has one.
    pub credential: Option<Sensitive>,
    /// Whole names, in lower case and with no final dot. One with no healthy deployment has no
    /// address.
    pub records: BTreeMap<String, BTreeSet<IpAddr>>,
}

/// What the guests of one VPC resolve without leaving their node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GuestNames {
    /// Whole names, in lower case and with no final dot.
    pub addresses: BTreeMap<String, BTreeSet<IpAddr>>,
    /// The domains in which there is no other name.
    pub zones: BTreeSet<String>,
}

fn zone_of(resource: &Resource) -> Option<&DnsZone> {
    match &resource.current.resource {
        Body::Domain(zone) => Some(zone),
        _ => None,
    }
}

impl World {
    /// Every domain of every organisation.
    pub fn domains(&self) -> Vec<PublishedDomain> {
        self.organizations().flat_map(|it| self.domains_of(it)).collect()
    }

    /// `UNIT.POD.internal` for the units that a VPC can reach, and its organisation's domains.
    pub fn guest_names(&self, vpc: Id) -> GuestNames {
        let mut names = GuestNames::default();
        let Some(organization) = self.resource(vpc).and_then(|it| it.organization.as_deref())
        else {
            return names;
        };
        let reached = self.reachable_vpcs(vpc);
        for pod in self.pods_of(organization) {
            let zone = format!("{}.internal", pod.name).to_ascii_lowercase();
            for unit in self.units_of(pod.id) {
                let name = format!("{}.{zone}", unit.name.to_ascii_lowercase());
                let addresses = self.private_addresses(unit, &reached);
                names.addresses.entry(name).or_default().extend(addresses);
            }
            names.zones.insert(zone);
        }
        for domain in self.domains_of(organization) {
            for (name, addresses) in domain.records {
                names.addresses.entry(name).or_default().extend(addresses);
            }
            // A provider has records that are not ours, so the rest is asked of it.
            if domain.zone.provider == DnsService::Local {
                names.zones.insert(domain.zone.root);
            }
        }
        names
    }

    pub(crate) fn dns_zone(&self, id: Id) -> Option<&DnsZone> {
        zone_of(self.resource(id)?)
    }

    /// Reads references as the file that declared a resource meant them.
    pub(crate) fn resolver_of<'a>(&'a self, resource: &Resource) -> Option<Resolver<'a>> {
        Some(self.resolver(self.pod(resource.pod?)?))
    }

    /// Those of the healthy deployments or, while there is none, of all: peers may need one another
    /// to become healthy.
    fn private_addresses(&self, unit: &Unit, vpcs: &BTreeSet<Id>) -> Vec<IpAddr> {
        let mut members: Vec<_> =
            self.publishers(unit).filter(|it| vpcs.contains(&it.vpc)).collect();
        if members.iter().any(|it| self.is_serving(it)) {
            members.retain(|it| self.is_serving(it));
        }
        let both = |it: &Deployment| {
            let address6 = self.vpc(it.vpc).map(|vpc| vpc.address6(it.address).into());
            [Some(it.address.into()), address6]
        };
        members.into_iter().flat_map(both).flatten().collect()
    }

    fn publishers<'a>(&'a self, unit: &Unit) -> impl Iterator<Item = &'a Deployment> + use<'a> {
        self.deployments_of(unit.id).filter(|it| self.is_published(it) && !self.is_build(it))
    }

    fn domains_of(&self, organization: &str) -> Vec<PublishedDomain> {
        let all = self.indexes.of_kind(Some(organization), Kind::Domain);
        let all: Vec<_> = all.filter_map(|(_, id)| self.resource(id)).collect();
        let mut records = BTreeMap::new();
        for pod in self.pods_of(organization).take_while(|_| !all.is_empty()) {
            for unit in self.units_of(pod.id) {
                self.add_records(pod, unit, &mut records);
            }
        }
        let published = |resource: &Resource| {
            let zone = zone_of(resource)?.clone();
            let field = match zone.provider {
                DnsService::Cloudflare { .. } => "token",
                _ => "key",
            };
            let secret = self.resolver_of(resource).zip(zone.credentials.as_ref());
            Some(PublishedDomain {
                id: resource.id,
                name: resource.current.name.clone(),
                credential: secret.and_then(|it| self.secret_field(&it.0, it.1, field)),
                zone,
                records: records.remove(&resource.id).unwrap_or_default(),
            })
        };
        all.into_iter().filter_map(published).collect()
    }

    fn add_records(&self, pod: &Pod, unit: &Unit, domains: &mut BTreeMap<Id, Records>) {
        let mut by_commit = BTreeMap::<Id, Vec<&Deployment>>::new();
        self.publishers(unit).for_each(|it| by_commit.entry(it.commit).or_default().push(it));
        for (commit, members) in by_commit {
            let written = self.commit(commit).and_then(|it| it.spec.domain.as_ref());
            for record in written.iter().flat_map(|it| &it.records) {
                let domain = self.source_unit(pod, &record.domain);
                let Some((id, zone)) = domain.and_then(|id| Some((id, self.dns_zone(id)?))) else {
                    continue;
                };
                // Until a primary is claimed, any deployment may be it.
                let only = unit.primary.filter(|_| record.select.is_some());
                let chosen = members.iter().filter(|it| only.is_none_or(|only| only == it.id));
                let serving = chosen.filter(|it| self.is_serving(it));
                let name = format!("{}.{}", record.name, zone.root);
                let addresses = domains.entry(id).or_default().entry(name).or_default();
                addresses.extend(serving.filter_map(|it| self.address_of(it, record.addresses)));
            }
        }
    }

    fn address_of(&self, deployment: &Deployment, kind: AddressKind) -> Option<IpAddr> {
        self.addresses(deployment).remove(&kind)
    }
}
