//! What must come to hold once faults have stopped.

use pritunl_control::{Condition, Deployment, Unit, World};

use crate::fate::lock;
use crate::host::Host;
use crate::referee::Referee;
use crate::requests::{FAILS, ORGANIZATIONS};

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    holds.then_some(()).ok_or_else(otherwise)
}

/// Fails with the first thing that is not yet as it should be.
pub(crate) fn check(referee: &Referee, hosts: &[&Host]) -> Result<(), String> {
    let world = referee.world();
    require(world.leader().is_some(), || "nobody leads".to_owned())?;
    hosts.iter().try_for_each(|host| check_host(&world, host))?;
    for pod in ORGANIZATIONS.iter().flat_map(|it| world.pods_of(it)) {
        require(!pod.removed, || "a deleted pod is still there".to_owned())?;
        world.units_of(pod.id).into_iter().try_for_each(|unit| check_unit(&world, unit))?;
    }
    require(world.doomed_disks().next().is_none(), || "a disk awaits erasing".to_owned())?;
    for path in referee.disks() {
        let id = path.iter().nth_back(1).and_then(|it| it.to_str()?.parse().ok()).unwrap();
        require(world.disk(id).is_none() || path.exists(), || format!("disk {id} is lost"))?;
    }
    Ok(())
}

fn check_host(world: &World, host: &Host) -> Result<(), String> {
    let node = world.select_node(host.name).map_err(|it| it.to_string())?;
    require(!node.lost, || format!("{} is lost", host.name))?;
    for id in lock(&host.state).machines.keys() {
        require(world.deployment(*id).is_some(), || format!("{id} is an orphan"))?;
    }
    let endpoints = host.network.topology().endpoints.len();
    require(endpoints == world.deployments_on(node.id).count(), || {
        "a network is stale".to_owned()
    })?;
    world.deployments_on(node.id).try_for_each(|it| {
        check_deployment(world, host, it)
            .map_err(|why| format!("{} {} {why}", world.label(it), it.id))
    })
}

fn check_deployment(world: &World, host: &Host, it: &Deployment) -> Result<(), String> {
    require(it.run.is_none(), || "is a run".to_owned())?;
    require(!it.destroying, || "is being destroyed".to_owned())?;
    let guest = host.running().into_iter().find(|guest| guest.id == it.id);
    if it.archived {
        return require(guest.is_none() && world.is_archived(it), || {
            "is being archived".to_owned()
        });
    }
    let told = guest.and_then(|it| lock(&it.assignment).clone()).ok_or("is not running")?;
    let commit = world.commit(it.commit).ok_or("has no commit")?;
    require(told.commit == commit.hash.as_str(), || "has an old commit".to_owned())?;
    require(Some(told.view) == world.view(it), || "has an old view".to_owned())?;
    let fails = commit.spec.blocks.iter().any(|block| block.code.contains(FAILS));
    let (seen, expected) =
        (world.condition(it), [Condition::Healthy, Condition::Failing][usize::from(fails)]);
    require(seen == expected && !world.is_migrating(it), || {
        format!("is said to be {:?}", world.report(it.id))
    })
}

fn check_unit(world: &World, unit: &Unit) -> Result<(), String> {
    let name = &unit.name;
    require(!unit.removed, || format!("{name} was removed, and is still there"))?;
    let is_rolling = unit.rollout.as_ref().is_some_and(|it| it.state.is_active());
    require(!is_rolling, || format!("{name} is rolling out"))?;
    if world.waiting(unit.id).is_some() || world.runs_of(unit.id).any(|it| it.waiting.is_some()) {
        return Ok(());
    }
    let is_over = world.runs_of(unit.id).all(|it| it.completed.is_some());
    require(is_over, || format!("{name} has an open run"))?;
    let counted = world.deployments_of(unit.id).filter(|it| !it.by_hand && !it.archived);
    let count = counted.filter(|it| it.successor.is_none()).count();
    require(count == unit.count as usize, || format!("{name} has {count} of {}", unit.count))
}
