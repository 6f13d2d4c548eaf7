//! Questions that an author asks of a world: what a reference means, and who may reach whom.

mod explain;
mod graph;
mod reach;
mod source;

pub use self::explain::Explanation;
pub use self::graph::{Graph, Link, LinkKind};
pub use self::reach::{Reach, ReachStep, Traffic};
use crate::{Commit, ControlError, Deployment, Pod, Unit, World};

/// A unit, as one of its deployments is or as its next would be.
#[derive(Clone, Copy)]
struct Subject<'w> {
    pod: &'w Pod,
    unit: &'w Unit,
    commit: &'w Commit,
    deployment: Option<&'w Deployment>,
}

impl World {
    fn subject_named(&self, organization: &str, target: &str) -> Result<Subject<'_>, ControlError> {
        let selection = self.select(organization, target)?;
        let named = selection.deployments.first().copied().filter(|_| target.contains('/'));
        let missing = || ControlError::NotFound(format!("`{target}` has no commit"));
        self.subject(selection.unit, named).ok_or_else(missing)
    }

    /// Without a deployment, it takes the unit's first that is to run.
    fn subject<'w>(&'w self, unit: &'w Unit, named: Option<&'w Deployment>) -> Option<Subject<'w>> {
        let deployment = named.or_else(|| self.deployments_of(unit.id).find(|it| it.should_run()));
        let commit = self.commit(deployment.map_or(unit.commit, |it| it.commit))?;
        Some(Subject { pod: self.pod(unit.pod)?, unit, commit, deployment })
    }

    fn name_of(&self, subject: Subject<'_>) -> String {
        subject.deployment.map_or_else(|| subject.unit.name.clone(), |it| self.label(it))
    }
}
