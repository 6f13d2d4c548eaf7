//! Requests other than an apply.

pub(crate) mod commits;
mod deployments;
mod disks;
mod members;
mod nodes;
mod runs;

pub(crate) use self::deployments::checked_tags;
use crate::control::refusal;
use crate::draft::Draft;
use crate::planner::Planner;
use crate::{Blocked, ControlError, Deployment, Unit};

/// Why an operator's own request was carried out.
const ASKED: &str = "";

/// Decides on each selected deployment that is not on its way out, and returns their unit as it was.
fn each(
    draft: &mut Draft,
    (organization, target): (&str, &str),
    mut decide: impl FnMut(&mut Planner, &Unit, &Deployment) -> Result<(), Vec<Blocked>>,
) -> Result<Unit, ControlError> {
    let world = draft.world.clone();
    let selection = world.select(organization, target)?;
    draft.outcome.deployments.extend(selection.deployments.iter().map(|it| it.id));
    let staying = || selection.deployments.iter().filter(|it| !it.destroying);
    let decided =
        draft.decide(|planner| staying().try_for_each(|it| decide(planner, selection.unit, it)));
    decided.map(|()| selection.unit.clone()).map_err(|blocked| refusal(&blocked))
}
