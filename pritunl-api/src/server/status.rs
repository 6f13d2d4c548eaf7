//! The routes that describe.

use axum::Json;
use axum::extract::{Path, Query};
use jiff::Timestamp;
use pritunl_control::{Condition, Control, ControlError, Deployment, DiskForm, Stage, Unit, World};
use pritunl_spec::AddressKind;
use serde::Deserialize;

use super::Context;
use super::reply::Refusal;
use super::requests::Named;
use crate::{
    Daemon, DeploymentStatus, Health, Outlook, RolloutStatus, State, Status, Trouble, UnitStatus,
};

#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct Since {
    /// Hold the reply until the revision is greater than this.
    after: Option<u64>,
}

impl Since {
    pub(super) async fn world(&self, control: &Control) -> World {
        match self.after {
            Some(revision) => control.world_after(revision).await,
            None => control.world(),
        }
    }
}

pub(super) async fn daemon(shared: Context) -> Json<Daemon> {
    Json(shared.daemon.clone())
}

pub(super) async fn status(
    shared: Context,
    Path(organization): Path<String>,
    Query(since): Query<Since>,
) -> Json<Status> {
    let (world, now) = (since.world(&shared.control).await, shared.control.now());
    let units = world.pods_of(&organization).flat_map(|pod| world.units_of(pod.id));
    let units = units
        .filter_map(|unit| describe_unit(&world, unit, now, world.deployments_from(unit.id, 0)))
        .collect();
    let troubles = world.troubles(&organization).into_iter().map(|it| Trouble {
        kind: it.kind.to_string(),
        name: it.name.clone(),
        message: it.message.clone(),
        since: it.since,
    });
    let (daemon, revision) = (shared.daemon.clone(), world.revision());
    Json(Status { daemon, revision, units, troubles: troubles.collect() })
}

#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct Extent {
    /// The most deployments to list. By default, all.
    deployments: Option<usize>,
}

pub(super) async fn unit(
    shared: Context,
    Path((organization, target)): Named,
    Query(extent): Query<Extent>,
) -> Result<Json<UnitStatus>, Refusal> {
    let world = shared.control.world();
    let (unit, first, most) = if target.contains('/') {
        let selection = world.select(&organization, &target)?;
        (selection.unit, selection.deployments.first().map_or(0, |it| it.sequence), Some(1))
    } else {
        (world.select_unit(&organization, &target)?, 0, extent.deployments)
    };
    let listed = world.deployments_from(unit.id, first).take(most.unwrap_or(usize::MAX));
    found(describe_unit(&world, unit, shared.control.now(), listed))
}

pub(super) async fn deployment(
    shared: Context,
    Path(named): Named,
) -> Result<Json<DeploymentStatus>, Refusal> {
    let (id, world) = (shared.deployment(&named.0, &named.1)?, shared.control.world());
    found(world.deployment(id).and_then(|it| {
        let (number, _) = world.deployments_from(it.unit, it.sequence).next()?;
        describe(&world, world.unit(it.unit)?, it, number)
    }))
}

fn found<T>(described: Option<T>) -> Result<Json<T>, Refusal> {
    Ok(Json(described.ok_or_else(|| ControlError::NotFound("it has just gone".to_owned()))?))
}

/// With these of its deployments, each of which comes with its `N`.
pub(super) fn describe_unit<'w>(
    world: &World,
    unit: &Unit,
    now: Timestamp,
    listed: impl IntoIterator<Item = (usize, &'w Deployment)>,
) -> Option<UnitStatus> {
    let (commit, pod, listed) =
        (world.commit(unit.commit)?, world.pod(unit.pod)?, Vec::from_iter(listed));
    let deployments = listed.iter().filter_map(|(number, it)| describe(world, unit, it, *number));
    let rollout = unit.rollout.as_ref().and_then(|it| {
        let (commit, failure) = (world.commit(it.target)?.hash.to_string(), it.failure.clone());
        Some(RolloutStatus { state: it.state, strategy: it.strategy, commit, failure })
    });
    let disks = listed.iter().flat_map(|it| &it.1.disks).filter_map(|id| world.disk(*id));
    let folders = disks.filter(|disk| disk.form == Some(DiskForm::Folder)).map(|disk| {
        format!(
            "disk {} is a plain folder, with no size limit and no file system of its own",
            disk.label()
        )
    });
    Some(UnitStatus {
        id: unit.id.to_string(),
        rollout,
        notes: world.failover_advice(unit).into_iter().chain(folders).collect(),
        name: unit.name.clone(),
        pod: pod.name.clone(),
        pod_revision: pod.revision,
        tally: world.tally(unit.id),
        kind: commit.spec.machine.kind,
        commit: commit.hash.to_string(),
        count: unit.count,
        duty: super::runs::duty(world, unit, now),
        waiting: world.waiting(unit.id).map(str::to_owned),
        deployments: deployments.collect(),
    })
}

pub(super) fn describe(
    world: &World,
    unit: &Unit,
    deployment: &Deployment,
    number: usize,
) -> Option<DeploymentStatus> {
    let (commit, report) = (world.commit(deployment.commit)?, world.report(deployment.id));
    let condition = world.condition(deployment);
    let (is_archived, is_migrating) =
        (world.is_archived(deployment), world.is_migrating(deployment));
    let node = world.node(deployment.node)?;
    let (is_lost, is_replaced) =
        (node.lost && (deployment.destroying || !is_archived), deployment.successor.is_some());
    let (status, outlook) = match condition {
        _ if deployment.run.is_some() => (Health::Unknown, Outlook::Ready),
        // Its node may never return to stop it, so nobody should wait for that.
        _ if is_lost && (is_replaced || deployment.destroying) => (Health::Unknown, Outlook::Ready),
        _ if is_lost => (Health::Unknown, Outlook::Failing),
        _ if deployment.destroying => (Health::Unknown, Outlook::Pending),
        _ if is_archived => (Health::Unknown, Outlook::Ready),
        _ if deployment.archived => (Health::Unknown, Outlook::Pending),
        Condition::Healthy => (Health::Healthy, Outlook::Ready),
        Condition::Recovering => (Health::Unhealthy, Outlook::Pending),
        Condition::Failing => (Health::Unhealthy, Outlook::Failing),
        Condition::Failed => (Health::Unhealthy, Outlook::Failed),
        _ => (Health::Unknown, Outlook::Pending),
    };
    let detail = match report {
        _ if is_lost && (is_replaced || deployment.destroying) => {
            Some("its node is lost, and stops it on returning".to_owned())
        }
        _ if is_lost => Some("its node is lost".to_owned()),
        _ if deployment.destroying => Some("being destroyed".to_owned()),
        _ if is_archived && deployment.built.is_some() => Some("built".to_owned()),
        _ if deployment.built.is_some() => Some("stopping".to_owned()),
        _ if is_archived => None,
        _ if deployment.archived => Some("being archived".to_owned()),
        Some(report) if report.stage == Stage::Archived => Some("starting".to_owned()),
        Some(report) if report.reboots < deployment.reboots => Some("stopping".to_owned()),
        Some(report) if report.condition != condition => Some("retrying".to_owned()),
        _ if is_replaced => Some("being replaced".to_owned()),
        _ if is_migrating => Some("migrating".to_owned()),
        Some(report) => report.detail.clone(),
        None => Some("starting".to_owned()),
    };
    let addresses = world.addresses(deployment);
    let of_kind = |kind| Vec::from_iter(addresses.get(&kind).copied());
    let from_blocks = |wanted: fn(AddressKind) -> bool| {
        Vec::from_iter(
            deployment.public_addresses.iter().filter(|it| wanted(it.kind)).map(|it| it.address),
        )
    };
    Some(DeploymentStatus {
        id: deployment.id.to_string(),
        name: format!("{}/{number}", unit.name),
        unit: format!("{}:{}", world.pod(unit.pod)?.name, unit.name),
        created: deployment.created,
        processors: deployment.processors,
        memory: deployment.memory,
        screen: deployment.full_machine.is_some_and(|it| it.vnc),
        node: node.offer.name.clone(),
        runtime: deployment.runtime.clone(),
        commit: commit.hash.to_string(),
        image_digest: deployment.image_digest.clone(),
        built: deployment.built.clone(),
        state: match report {
            _ if is_archived => State::Archived,
            Some(_) => State::Deployed,
            None => State::Reserved,
        },
        status,
        outlook: if is_migrating && !is_lost { Outlook::Pending } else { outlook },
        detail,
        private_ips: of_kind(AddressKind::Private),
        private_ips6: of_kind(AddressKind::Private6),
        host_ips: of_kind(AddressKind::Host),
        public_ips: from_blocks(|it| it == AddressKind::Public),
        public_ips6: from_blocks(|it| it == AddressKind::Public6),
        cloud_ips: from_blocks(|it| !matches!(it, AddressKind::Public | AddressKind::Public6)),
        node_ports: commit.spec.machine.node_ports.clone(),
        disks: deployment.disks.iter().filter_map(|id| Some(world.disk(*id)?.label())).collect(),
        tags: deployment.tags.clone(),
        by_hand: deployment.by_hand && deployment.run.is_none(),
        primary: unit.primary == Some(deployment.id),
        awaiting_reboot: world.awaiting_reboot(deployment).into_iter().map(str::to_owned).collect(),
    })
}
