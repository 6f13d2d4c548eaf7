//! Which of a pod's units refer to which, and may reach which.

use std::collections::{BTreeMap, BTreeSet};

use pritunl_spec::{Duty, Kind, Protocol, Query, Reference, Rule};
use serde::{Deserialize, Serialize};

use super::Subject;
use super::reach::{End, ports};
use crate::{ControlError, Id, Pod, World};

/// Every pair is looked at, and nobody could read a picture of more.
const MAX_UNITS: usize = 40;

/// A pod's units, with those of other pods that they name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Graph {
    /// Each as `POD:UNIT`, the pod's own first.
    pub units: Vec<String>,
    /// How they bear on one another.
    pub links: Vec<Link>,
    /// Whether there are more than the 40 units that are listed.
    pub truncated: bool,
}

/// How one unit bears on another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Link {
    /// A unit, or `None` for whoever can reach a node port.
    pub from: Option<String>,
    /// A unit.
    pub to: String,
    /// How.
    pub kind: LinkKind,
    /// The ports, or where the reference is.
    pub details: BTreeSet<String>,
}

/// How one unit bears on another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LinkKind {
    /// It reads its values, boots after it, boots its build or selects it.
    Refers,
    /// The firewalls let it open connections to it, over IPv4.
    Reaches,
}

impl World {
    /// The links between a pod's units, as each one's first deployment has them.
    pub fn graph(&self, organization: &str, pod: &str) -> Result<Graph, ControlError> {
        let pod = self.select_pod(organization, pod)?;
        let subject = |id| self.subject(self.unit(id)?, None);
        let mut ids =
            Vec::from_iter(self.units_after(pod.id, "").take(MAX_UNITS + 1).map(|it| it.id));
        let own = Vec::from_iter(ids.iter().take(MAX_UNITS).copied().filter_map(subject));
        let mut links = BTreeMap::<_, BTreeSet<_>>::new();
        for it in &own {
            let mut named = Vec::from_iter(self.peers_named(*it));
            for (to, detail) in self.references(*it, &own) {
                links.entry((Some(it.unit.id), to, LinkKind::Refers)).or_default().insert(detail);
                named.push(to);
            }
            for id in named {
                if ids.len() <= MAX_UNITS && !ids.contains(&id) {
                    ids.push(id);
                }
            }
            for port in &it.commit.spec.machine.node_ports {
                let detail = format!("{} {}", port.protocol, port.external_port);
                links.entry((None, it.unit.id, LinkKind::Reaches)).or_default().insert(detail);
            }
        }
        let truncated = ids.len() > MAX_UNITS;
        ids.truncate(MAX_UNITS);
        let subjects = Vec::from_iter(ids.into_iter().filter_map(subject));
        let has_guests = |it: &&Subject| !matches!(it.commit.spec.duty, Some(Duty::Inhibitor(_)));
        let ends = Vec::from_iter(
            subjects.iter().filter(has_guests).filter_map(|it| self.end(*it, false)),
        );
        for (from, to) in ends.iter().flat_map(|from| ends.iter().map(move |to| (*from, *to))) {
            let open = self.open_ports(from, to);
            links.insert((Some(from.subject.unit.id), to.subject.unit.id, LinkKind::Reaches), open);
        }

        let name = |it: &Subject| format!("{}:{}", it.pod.name, it.unit.name);
        let names = BTreeMap::from_iter(subjects.iter().map(|it| (it.unit.id, name(it))));
        let link = |((from, to, kind), details): ((Option<Id>, Id, _), BTreeSet<_>)| {
            let is_shown = from != Some(to) && !details.is_empty();
            let from = match from {
                Some(id) => Some(names.get(&id)?.clone()),
                None => None,
            };
            is_shown.then_some(Link { from, to: names.get(&to)?.clone(), kind, details })
        };
        let mut links = Vec::from_iter(links.into_iter().filter_map(link));
        links.sort_by(|a, b| (&a.from, &a.to, a.kind).cmp(&(&b.from, &b.to, b.kind)));
        Ok(Graph { units: subjects.iter().map(name).collect(), links, truncated })
    }

    /// The units in its firewalls' rules.
    fn peers_named(&self, subject: Subject<'_>) -> BTreeSet<Id> {
        let firewalls = self.firewalls(subject.commit);
        let all = firewalls
            .iter()
            .flat_map(|it| Rule::units(it.ingress, it.egress).map(|named| (it.pod, named.1)));
        all.filter_map(|(pod, unit)| self.source_unit(pod, unit)).collect()
    }

    fn references(
        &self,
        Subject { pod, commit, .. }: Subject<'_>,
        own: &[Subject<'_>],
    ) -> Vec<(Id, String)> {
        let (spec, mut found) = (&commit.spec, Vec::new());
        let mut note = |pod: &Pod, reference: &Reference, detail: &str| {
            found.extend(self.source_unit(pod, reference).map(|it| (it, detail.to_owned())));
        };
        spec.machine.after.iter().for_each(|it| note(pod, it, "after"));
        if spec.machine.image.kind == Kind::Build {
            note(pod, &spec.machine.image, "image");
        }
        let is_gap = |it: char| !it.is_ascii_alphanumeric() && !"_-.+/".contains(it);
        let words = spec
            .blocks
            .iter()
            .flat_map(|it| it.code.split(is_gap))
            .filter(|it| it.contains("/unit/"));
        for query in
            BTreeSet::from_iter(words).into_iter().filter_map(|it| it.parse::<Query>().ok())
        {
            let holder =
                query.pod.as_ref().map_or(Ok(pod), |it| self.select_pod(&pod.organization, it));
            if let (Kind::Unit, Ok(holder)) = (query.kind, holder) {
                note(holder, &Reference::new(Kind::Unit, query.name), &query.key);
            }
        }
        let selector = match &spec.duty {
            Some(Duty::Reactor(it)) => Some((&it.selector, "reacts to")),
            Some(Duty::Inhibitor(it)) => Some((&it.selector, "inhibits")),
            _ => None,
        };
        for (job, (selector, detail)) in own.iter().flat_map(|it| selector.map(|by| (it, by))) {
            if matches!(&job.commit.spec.duty, Some(Duty::Job(it)) if selector.picks(&it.labels)) {
                found.push((job.unit.id, detail.to_owned()));
            }
        }
        found
    }

    /// What both the sender's egress rules and the receiver's ingress rules let through.
    fn open_ports(&self, from: End<'_>, to: End<'_>) -> BTreeSet<String> {
        let listing = |rules: Vec<(&Pod, &Rule)>, peer| {
            let rules = rules.into_iter().filter(|(pod, rule)| self.lists(pod, rule, peer));
            BTreeSet::from_iter(rules.map(|(_, rule)| (rule.protocol, rule.ports)))
        };
        let inward = listing(self.ingress(to.subject.commit), from);
        if inward.is_empty() || !self.route(from, to).0 {
            return BTreeSet::new();
        }
        let outward = self
            .egress(from.subject.commit)
            .map_or([(Protocol::All, None)].into(), |it| listing(it, to));
        let pairs = inward.iter().flat_map(|a| outward.iter().map(move |b| (*a, *b)));
        let shared = pairs.filter_map(|pair| match pair {
            ((Protocol::All, _), other) | (other, (Protocol::All, _)) => Some(other),
            ((protocol, Some(mut a)), (other, Some(b))) if protocol == other => {
                (a.start, a.end) = (a.start.max(b.start), a.end.min(b.end));
                (a.start <= a.end).then_some((protocol, Some(a)))
            }
            (a, b) => (a == b).then_some(a),
        });
        shared.map(|(protocol, range)| ports(&Rule::new(protocol, range, Vec::new()))).collect()
    }
}
