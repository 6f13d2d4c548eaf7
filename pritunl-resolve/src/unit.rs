//! Every reference of a unit, resolved in one pass.

use pritunl_spec::{MountSource, Reference, Source, UnitSpec};

use crate::{Entry, ResolveError, Resolver};

/// Where a unit's references put its machines.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResolvedUnit {
    /// The zone.
    pub zone: Entry,
    /// The node, if the unit names one.
    pub node: Option<Entry>,
    /// The shape, if the unit names one.
    pub shape: Option<Entry>,
    /// The VPC, in the zone's datacenter.
    pub vpc: Entry,
    /// The subnet, in the VPC.
    pub subnet: Entry,
    /// The image or build.
    pub image: Entry,
}

/// A reference of a unit that did not resolve.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unresolved {
    /// Where it is written, as `pritunl_spec::UnitFile::span` takes it: `machine.secrets.0`.
    pub path: String,
    /// What is wrong with it.
    pub error: ResolveError,
}

#[derive(Default)]
struct Failures(Vec<Unresolved>);

impl Failures {
    fn note<T>(&mut self, path: impl Into<String>, result: Result<T, ResolveError>) -> Option<T> {
        result.map_err(|error| self.0.push(Unresolved { path: path.into(), error })).ok()
    }
}

impl Resolver<'_> {
    /// Resolves everything that a unit refers to, or reports each reference that fails.
    pub fn resolve_unit(&self, spec: &UnitSpec) -> Result<ResolvedUnit, Vec<Unresolved>> {
        let mut failures = Failures::default();
        let placed = self.place(spec, &mut failures);
        for (path, reference) in plain_references(spec) {
            failures.note(path, self.resolve(reference));
        }
        for (mount_index, mount) in spec.machine.mounts.iter().enumerate() {
            let MountSource::Disks(disks) = &mount.source else { continue };
            for (index, disk) in disks.iter().enumerate() {
                let path = format!("machine.mounts.{mount_index}.disks.{index}");
                failures.note(path, self.resolve_disks(disk));
            }
        }
        placed.filter(|_| failures.0.is_empty()).ok_or(failures.0)
    }

    fn place(&self, spec: &UnitSpec, failures: &mut Failures) -> Option<ResolvedUnit> {
        let machine = &spec.machine;
        let zone = failures.note("machine.zone", self.resolve(&machine.zone));
        let node = machine.node.as_ref().and_then(|node| {
            failures.note("machine.node", self.inside(node, zone.as_ref()).transpose()?)
        });
        let shape = machine
            .shape
            .as_ref()
            .and_then(|shape| failures.note("machine.shape", self.resolve(shape)));
        let vpc = match &zone {
            Some(Entry { parent: Some(datacenter), name, .. }) => {
                let context = format!("the datacenter of zone `{name}`");
                self.resolve_under(&machine.vpc, datacenter, context).map(Some)
            }
            Some(_) => self.resolve(&machine.vpc).map(Some),
            None => self.inside(&machine.vpc, None),
        };
        let vpc = failures.note("machine.vpc", vpc).flatten();
        let subnet = failures.note("machine.subnet", self.inside(&machine.subnet, vpc.as_ref()));
        let image = failures.note("machine.image", self.resolve(&machine.image));
        Some(ResolvedUnit { zone: zone?, node, shape, vpc: vpc?, subnet: subnet??, image: image? })
    }

    /// When the parent has failed to resolve, ambiguity is its fault and is not reported again.
    fn inside(
        &self,
        reference: &Reference,
        parent: Option<&Entry>,
    ) -> Result<Option<Entry>, ResolveError> {
        match parent {
            Some(parent) => self.resolve_within(reference, parent).map(Some),
            None => match self.resolve(reference) {
                Err(ResolveError::Ambiguous { .. }) => Ok(None),
                found => found.map(Some),
            },
        }
    }
}

/// The references that need no context beyond the pod, each with its path.
fn plain_references(spec: &UnitSpec) -> Vec<(String, &Reference)> {
    let machine = &spec.machine;
    let mut found: Vec<_> =
        machine.plan.iter().map(|plan| ("machine.plan".to_owned(), plan)).collect();
    let grants = [
        ("certificates", &machine.certificates),
        ("secrets", &machine.secrets),
        ("pods", &machine.pods),
        ("after", &machine.after),
    ];
    for (key, granted) in grants {
        found.extend(granted.iter().enumerate().map(|(n, it)| (format!("machine.{key}.{n}"), it)));
    }
    for (rule_index, rule) in spec.firewall.iter().flat_map(|it| &it.ingress).enumerate() {
        for (index, source) in rule.sources.iter().enumerate() {
            if let Source::Unit { unit, .. } = source {
                found.push((format!("firewall.ingress.{rule_index}.source.{index}"), unit));
            }
        }
    }
    for (index, record) in spec.domain.iter().flat_map(|it| &it.records).enumerate() {
        found.push((format!("domain.records.{index}.domain"), &record.domain));
    }
    found
}
