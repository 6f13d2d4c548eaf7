//! The planner's decisions, and the writes that each stands for.

use super::disks;
use crate::draft::Edit;
use crate::records::{Record, Table};
use crate::{Deployment, Disk, Id, Pod, PublicAddress, Run, Timetable, Unit, World};

/// One decision, with every id, address and node settled.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Adds a deployment, which claims its disks.
    Create(Box<Deployment>),
    /// Moves a deployment to another commit. This is how it is afterwards.
    Migrate(Box<Deployment>),
    /// Asks a deployment's node to stop it and boot it again.
    Reboot(Id),
    /// Asks a deployment's node to stop it and keep its root.
    Archive(Id),
    /// Brings an archived deployment back, with these disks.
    Restore(Id, Vec<Id>),
    /// Asks a deployment's node to stop and erase it.
    Destroy(Id),
    /// Takes a deployment out of the count, as the second is to take its place.
    Supersede(Id, Id),
    /// Changes a deployment's public addresses to these.
    Readdress(Id, Vec<PublicAddress>),
    /// Frees the disks of a deployment that its node has stopped.
    Release(Id),
    /// Frees the addresses of a deployment that its node has erased.
    Forget(Id),
    /// Changes a unit's rollout, its primary or what it waits for. This is how it is afterwards.
    Update(Box<Unit>),
    /// Deletes a removed unit that has no deployment left, and its history.
    ForgetUnit(Id),
    /// Changes what is known of a job or a reactor. This is how it is afterwards.
    Timetable(Box<Timetable>),
    /// Deletes that, and the unit's runs.
    ForgetTimetable(Id),
    /// Adds a run, or moves it on. This is how it is afterwards.
    Run(Box<Run>),
    /// Deletes a run that its unit's history has no room for.
    ForgetRun(Id),
}

fn put(record: impl Into<Record>) -> Edit {
    let record = record.into();
    (record.key(), Some(record))
}

impl Step {
    pub(crate) fn writes(&self, world: &World) -> Vec<Edit> {
        let changed = |id: &Id, change: &dyn Fn(&mut Deployment)| {
            let mut deployment = world.deployment(*id).cloned();
            deployment.iter_mut().for_each(change);
            deployment
        };
        let update = |id, change| Vec::from_iter(changed(id, change).map(put));
        let with_disks = |deployment: Deployment| {
            let disks = deployment.disks.iter().filter_map(|id| world.disk(*id));
            let bound: Vec<_> =
                disks.map(|it| put(Disk { node: Some(deployment.node), ..it.clone() })).collect();
            [bound, vec![put(deployment)]].concat()
        };
        match self {
            Self::Create(deployment) => with_disks((**deployment).clone()),
            Self::Migrate(deployment) => vec![put((**deployment).clone())],
            Self::Reboot(id) => update(id, &|it| (it.reboots, it.halted) = (it.reboots + 1, false)),
            Self::Archive(id) => update(id, &|it| it.archived = true),
            Self::Destroy(id) => update(id, &|it| it.destroying = true),
            Self::Supersede(id, by) => {
                Vec::from_iter(changed(id, &|it| it.successor = Some(*by)).map(put))
            }
            Self::Readdress(id, addresses) => Vec::from_iter(
                changed(id, &|it| it.public_addresses.clone_from(addresses)).map(put),
            ),
            Self::Restore(id, disks) => {
                let restored = changed(id, &|it| {
                    (it.archived, it.halted, it.reboots) = (false, false, it.reboots + 1);
                    it.disks.clone_from(disks);
                    it.successor = None;
                });
                restored.map_or(Vec::new(), with_disks)
            }
            Self::Release(id) => {
                let held =
                    world.deployment(*id).and_then(|it| Some((it, world.commit(it.commit)?)));
                let Some((deployment, commit)) = held else { return Vec::new() };
                let peers =
                    world.pod_of(deployment.unit).map(|it| world.disks_of(&it.organization));
                let turns =
                    peers.into_iter().flatten().filter_map(|it| Some(it.released.as_ref()?.2));
                let turn = turns.max().map_or(0, |last| last + 1);
                let freed =
                    deployment.disks.iter().zip(disks::paths(commit)).filter_map(|(id, path)| {
                        let released = Some((deployment.unit, path.to_owned(), turn));
                        Some(put(Disk { released, ..world.disk(*id)?.clone() }))
                    });
                freed
                    .chain(update(id, &|it| it.former_disks = std::mem::take(&mut it.disks)))
                    .collect()
            }
            Self::Forget(id) => {
                vec![((Table::Report, *id), None), ((Table::Deployment, *id), None)]
            }
            Self::Timetable(timetable) => vec![put((**timetable).clone())],
            Self::ForgetTimetable(id) => {
                let runs = world.runs_of(*id).map(|it| (Table::Run, it.id));
                runs.chain([(Table::Timetable, *id)]).map(|key| (key, None)).collect()
            }
            Self::Run(run) => vec![put((**run).clone())],
            Self::ForgetRun(id) => vec![((Table::Run, *id), None)],
            Self::Update(unit) => vec![put((**unit).clone())],
            Self::ForgetUnit(id) => {
                let events = world.indexes.events_of(*id).map(|(_, id)| (Table::Event, id));
                let commits = world.commits_of(*id).into_iter().map(|it| (Table::Commit, it.id));
                let is_last = |pod| {
                    world.indexes.children(pod).all(|it| it == *id || world.unit(it).is_none())
                };
                let pod = world.pod_of(*id).filter(|pod| pod.removed && is_last(pod.id));
                let keys = events.chain(commits).chain([(Table::Unit, *id)]);
                keys.chain(pod.into_iter().flat_map(Pod::keys)).map(|key| (key, None)).collect()
            }
        }
    }
}
