//! Checks that units do not wait for one another in a circle.

use std::collections::BTreeSet;

use pritunl_spec::Diagnostic;

use crate::{Blocked, Id, Unit, World};

fn awaited_by(world: &World, unit: Id) -> Vec<Id> {
    let found =
        world.unit(unit).and_then(|it| Some((world.pod(it.pod)?, world.commit(it.newest)?)));
    let Some((pod, commit)) = found else { return Vec::new() };
    commit.spec.machine.after.iter().filter_map(|it| world.source_unit(pod, it)).collect()
}

pub(super) fn circle(world: &World, unit: &Unit) -> Option<Blocked> {
    let (mut seen, mut next) = (BTreeSet::new(), awaited_by(world, unit.id));
    while let Some(id) = next.pop() {
        if seen.insert(id) {
            next.extend(awaited_by(world, id));
        }
    }
    let diagnostic =
        Diagnostic::error("after_circular", format!("`{}` would wait for itself", unit.name))
            .with_help(
                "take one unit of the circle out of `after`, and let a `reload` block find it",
            );
    seen.contains(&unit.id).then(|| Blocked::new(unit, "machine.after", diagnostic))
}
