//! What a reference comes to for one unit, and why.

use pritunl_resolve::{Entry, Inventory, ResolveError, Surroundings};
use pritunl_spec::{Kind, Query, Reference};
use serde::{Deserialize, Serialize};

use super::Subject;
use crate::{Condition, ControlError, World};

const MAX_LISTED: usize = 10;

/// What a reference or a query comes to. It never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// The deployment whose point of view it is, or the unit if that has none.
    pub subject: String,
    /// Whether it means anything.
    pub resolved: bool,
    /// What a reference names, or what `pci get` prints for a query unless that is secret.
    pub answer: Option<String>,
    /// Why, a sentence each.
    pub reasons: Vec<String>,
}

type Answer = Result<Option<String>, ()>;

impl World {
    /// Explains `+/KIND/NAME[:TAG]`, or a query of `pci get`, as `[POD:]UNIT[/N]` sees it.
    pub fn explain(
        &self,
        organization: &str,
        target: &str,
        text: &str,
    ) -> Result<Explanation, ControlError> {
        let (subject, mut reasons) = (self.subject_named(organization, target)?, Vec::new());
        let text = text.trim();
        let answer = match (text.parse::<Reference>(), text.parse::<Query>()) {
            (Ok(reference @ Reference { key: None, .. }), _) => {
                self.explain_reference(subject, &reference, &mut reasons)
            }
            (_, Ok(query)) => self.explain_query(subject, &query, &mut reasons),
            (Err(error), _) | (_, Err(error)) => {
                return Err(ControlError::refused("reference_invalid", error.to_string()));
            }
        };
        let (resolved, answer) = (answer.is_ok(), answer.unwrap_or_default());
        Ok(Explanation { subject: self.name_of(subject), resolved, answer, reasons })
    }

    fn explain_reference(
        &self,
        subject: Subject<'_>,
        reference: &Reference,
        reasons: &mut Vec<String>,
    ) -> Answer {
        let Subject { pod, commit, .. } = subject;
        let (kind, name) = (reference.kind, &reference.name);
        if name == "self" {
            reasons
                .push(format!("`self` is only for `pci get`, with a key such as `{reference}/id`"));
            return Err(());
        }
        let (chosen, narrowing) = self.choose(subject, reference).map_err(|error| {
            reasons.extend([error.to_string(), error.help()]);
        })?;
        let first = chosen.first().ok_or(())?;
        let organization = &pod.organization;
        reasons.push(match &first.pod {
            Some(own) if *own == pod.name => {
                format!("its own pod, `{own}`, has it, and is tried first")
            }
            _ if matches!(kind, Kind::Pod | Kind::Node | Kind::Zone | Kind::Shape) => {
                format!("only one {kind} can have that name")
            }
            _ => format!(
                "pod `{}` has none, and it is the only match that `{organization}` can see",
                pod.name
            ),
        });
        reasons.extend(narrowing);
        let mut others = self.find(organization, kind, name);
        others.retain(|it| !chosen.contains(it));
        reasons.extend(
            others.iter().take(MAX_LISTED).map(|it| format!("{} is passed over", describe(it))),
        );
        reasons.extend(self.grant(subject, kind, first));
        let ran = subject.deployment.filter(|_| commit.spec.machine.image == *reference);
        reasons.extend(ran.and_then(|it| {
            Some(format!("it keeps the image that it was made from, {}", it.image_digest.as_ref()?))
        }));
        Ok(Some(match chosen.len() {
            1 => describe(first),
            count => format!("any of {count}, such as {}", describe(first)),
        }))
    }

    /// The same choice that an apply makes, with what narrowed it.
    fn choose(
        &self,
        subject: Subject<'_>,
        reference: &Reference,
    ) -> Result<(Vec<Entry>, Option<String>), ResolveError> {
        let resolver = self.resolver(subject.pod);
        let placed = resolver.resolve_unit(&subject.commit.spec).ok();
        let datacenter = placed.as_ref().and_then(|it| {
            let id = it.zones.first()?.parent.as_ref()?;
            Some(Entry::new(id, Kind::Datacenter, &self.resource(id.parse().ok()?)?.current.name))
        });
        let parent = match (reference.kind, placed) {
            (Kind::Disk, _) => return Ok((resolver.resolve_disks(reference)?, None)),
            (Kind::Subnet, Some(placed)) => Some(placed.vpc),
            (Kind::Vpc, _) => datacenter,
            (Kind::Node, Some(placed)) => {
                let own =
                    placed.zones.iter().find(|it| resolver.resolve_within(reference, it).is_ok());
                own.or(placed.zones.first()).cloned()
            }
            _ => None,
        };
        let entry = match &parent {
            Some(parent) => resolver.resolve_within(reference, parent)?,
            None => resolver.resolve(reference)?,
        };
        Ok((
            vec![entry],
            parent.map(|it| format!("only those of its {} `{}` count", it.kind, it.name)),
        ))
    }

    /// Whether its guest may read what an entry stands for, if that can be read at all.
    fn grant(
        &self,
        Subject { pod, commit, .. }: Subject<'_>,
        kind: Kind,
        entry: &Entry,
    ) -> Option<String> {
        let machine = &commit.spec.machine;
        let (key, listed, wanted) = match kind {
            Kind::Secret => ("secrets", &machine.secrets, Reference::new(kind, &entry.name)),
            Kind::Certificate => {
                ("certificates", &machine.certificates, Reference::new(kind, &entry.name))
            }
            Kind::Pod => ("pods", &machine.pods, Reference::new(kind, &entry.name)),
            Kind::Unit => ("pods", &machine.pods, Reference::new(Kind::Pod, entry.pod.as_ref()?)),
            _ => return None,
        };
        let of_account = self
            .account(pod, machine)
            .ok()
            .flatten()
            .is_some_and(|it| it.secrets.contains(&wanted));
        Some(match wanted {
            _ if wanted.kind == Kind::Pod && wanted.name == pod.name => {
                "its guest can see every unit of its own pod".to_owned()
            }
            _ if listed.contains(&wanted) => {
                format!("its guest can read it, as `{key}` lists `{wanted}`")
            }
            _ if of_account => "its guest can read it, as its service account lists it".to_owned(),
            _ => format!("`pci get` cannot read it until `{key}` lists `{wanted}`"),
        })
    }

    fn explain_query(
        &self,
        subject: Subject<'_>,
        query: &Query,
        reasons: &mut Vec<String>,
    ) -> Answer {
        let Subject { pod, commit, deployment, .. } = subject;
        let view = match deployment.and_then(|it| self.view(it)) {
            Some(view) => view,
            None if query.name == "self" => {
                reasons.push("it has no deployment, and so no `self`".to_owned());
                return Err(());
            }
            None => self.resolver(pod).view(&commit.spec.machine, Surroundings::default()),
        };
        let found = view.get(query);
        // A unit is looked for among the pods that are granted, and not in the whole organisation.
        let mut of_id = query.clone();
        of_id.key = "id".to_owned();
        let id = view.get(&of_id).map(|it| it.to_string());
        let mut namesakes = self.find(&pod.organization, query.kind, &query.name);
        namesakes.retain(|it| id.as_ref().map_or(true, |id| it.id == *id));
        reasons.extend(found.as_ref().err().map(ToString::to_string));
        if query.name == "self" {
            reasons.push(format!("`self` is the deployment's own {}", query.kind));
        }
        for entry in namesakes.iter().take(MAX_LISTED) {
            reasons.push(format!("the name is that of {}", describe(entry)));
            reasons.extend(self.grant(subject, query.kind, entry));
        }
        let value = found.map_err(drop)?;
        if let (Kind::Unit, Some(unit)) = (query.kind, id.ok().and_then(|it| it.parse().ok())) {
            reasons.extend(self.left_out(unit, &query.key));
        }
        let is_secret = match query.kind {
            Kind::Secret | Kind::Certificate => !matches!(&*query.key, "id" | "name" | "type"),
            kind => kind == Kind::Appliance,
        };
        reasons.extend(is_secret.then(|| "its value is not shown, as it may be secret".to_owned()));
        Ok((!is_secret).then(|| value.to_string()))
    }

    /// The deployments that a list of addresses lacks.
    fn left_out(&self, unit: crate::Id, key: &str) -> impl Iterator<Item = String> {
        let all = self.deployments_of(unit).filter(move |_| key.contains("_ips"));
        let lacking = all.filter_map(move |it| {
            let why = match self.condition(it) == Condition::Healthy {
                _ if !self.is_published(it) => "stopping or stopped",
                false if key.starts_with("healthy_") => "not healthy",
                true if key.starts_with("unhealthy_") => "healthy",
                _ => return None,
            };
            Some(format!("{} is left out, as it is {why}", self.label(it)))
        });
        lacking.take(MAX_LISTED)
    }
}

fn describe(Entry { kind, name, pod, id, .. }: &Entry) -> String {
    let owner = pod.as_ref().map_or(String::new(), |it| format!(" of pod `{it}`"));
    format!("the {kind} `{name}`{owner} ({id})")
}
