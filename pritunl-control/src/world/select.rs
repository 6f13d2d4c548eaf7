//! The names that commands take: `[POD:]UNIT[/N]`.

use pritunl_resolve::{Inventory, ResolveError, Resolver};
use pritunl_spec::{Kind, Reference};

use super::World;
use crate::{Commit, ControlError, Deployment, Pod, Unit};

/// What a name such as `web`, `web/1` or `shop:web/1` stands for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Selection<'a> {
    /// The unit.
    pub unit: &'a Unit,
    /// The one deployment that was named, or else all of the unit's, oldest first.
    pub deployments: Vec<&'a Deployment>,
}

impl World {
    /// Finds `[POD:]UNIT[/N]` in an organisation. A deployment's id may stand for its `N`, which can change.
    pub fn select(&self, organization: &str, target: &str) -> Result<Selection<'_>, ControlError> {
        let (name, index) = target.split_once('/').map_or((target, None), |(a, b)| (a, Some(b)));
        let unit = self.select_unit(organization, name)?;
        let mut deployments: Vec<_> = self.deployments_of(unit.id).collect();
        if let Some(index) = index {
            let by_id = || {
                deployments.iter().find(|it| index.parse::<crate::Id>().is_ok_and(|id| id == it.id))
            };
            let chosen = by_id().or_else(|| deployments.get(index.parse::<usize>().ok()?));
            let count = deployments.len();
            deployments = vec![*chosen.ok_or_else(|| {
                let hint = format!("`{name}` has {count}, numbered from 0");
                ControlError::NotFound(format!("there is no deployment `{target}`: {hint}"))
            })?];
        }
        Ok(Selection { unit, deployments })
    }

    /// Finds a commit of a unit by its index or the start of its id. With neither, the newest.
    pub fn select_commit(&self, unit: &Unit, name: Option<&str>) -> Result<&Commit, ControlError> {
        const SHORTEST_ID: usize = 4;
        let (commits, unit_name) = (self.commits_of(unit.id), &unit.name);
        let Some(name) = name else {
            return commits
                .last()
                .copied()
                .ok_or_else(|| ControlError::NotFound(format!("`{unit_name}` has no commit")));
        };
        let start = name.to_ascii_lowercase();
        let by_index = commits.iter().find(|it| it.index.to_string() == name);
        let mut by_id = commits
            .iter()
            .rev()
            .filter(|it| start.len() >= SHORTEST_ID && it.hash.as_str().starts_with(&start));
        match (by_index, by_id.next()) {
            (Some(found), _) => Ok(found),
            (None, Some(found)) if by_id.all(|other| other.hash == found.hash) => Ok(found),
            (None, Some(_)) => Err(ControlError::refused(
                "commit_ambiguous",
                format!("several commits start with `{name}`"),
            )),
            (None, None) => Err(ControlError::NotFound(format!(
                "`{unit_name}` has no commit `{name}`; `pods commits {unit_name}` lists them"
            ))),
        }
    }

    /// Finds a pod of an organisation.
    pub fn select_pod(&self, organization: &str, name: &str) -> Result<&Pod, ControlError> {
        let found =
            self.indexes.named(Some(organization), Kind::Pod, name).find_map(|it| self.pod(it));
        found.ok_or_else(|| ControlError::NotFound(format!("there is no pod `{name}`")))
    }

    /// Finds `[POD:]UNIT` in an organisation.
    pub fn select_unit(&self, organization: &str, target: &str) -> Result<&Unit, ControlError> {
        let (pod, name) = target.split_once(':').map_or((None, target), |(a, b)| (Some(a), b));
        let mut found = self.find(organization, Kind::Unit, name);
        found.retain(|entry| pod.is_none() || entry.pod.as_deref() == pod);
        if found.len() > 1 {
            let mut forms: Vec<_> = found
                .iter()
                .filter_map(|entry| Some(format!("`{}:{name}`", entry.pod.as_ref()?)))
                .collect();
            forms.sort();
            let message = format!("`{name}` is in several pods: use {}", forms.join(" or "));
            return Err(ControlError::refused("unit_ambiguous", message));
        }
        found.first().and_then(|entry| self.unit(entry.id.parse().ok()?)).ok_or_else(|| {
            let reference = Reference::new(Kind::Unit, name);
            let hint = match Resolver::new(self, organization).resolve(&reference) {
                Err(ResolveError::Unknown { known, .. }) if !known.is_empty() => {
                    format!("; did you mean `{}`?", known[0])
                }
                _ => String::new(),
            };
            ControlError::NotFound(format!("there is no unit `{target}`{hint}"))
        })
    }
}
