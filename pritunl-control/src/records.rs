//! What the store holds. The JSON form of these types is the stored format.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use jiff::Timestamp;
use pritunl_spec::{AddressKind, CommitId, Declaration, Kind, UnitSpec};
use serde::{Deserialize, Serialize};

use crate::appliances::{Installation, Outputs, Site};
use crate::cluster::Cluster;
use crate::{
    Disk, Event, FullMachine, Id, Issued, Node, Rollout, Run, Template, Timetable, Token, Trouble,
    WantedImage,
};

/// A group of units, applied together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pod {
    /// Its id.
    pub id: Id,
    /// The name of the organisation that owns it.
    pub organization: String,
    /// Unique in the organisation.
    pub name: String,
    /// It has been deleted, and goes with its last unit.
    pub removed: bool,
    /// Rises whenever what is asked of it changes: a commit, a count, a resource, a parameter or a
    /// tag. Its deployments' health does not move it.
    #[serde(default)]
    pub revision: u64,
}

impl Pod {
    /// The keys of its own records, in the order to delete them in.
    pub(crate) fn keys(&self) -> [Key; 3] {
        [Table::Outputs, Table::Installation, Table::Pod].map(|table| (table, self.id))
    }
}

/// One Markdown file over time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unit {
    /// Its id.
    pub id: Id,
    /// Its pod.
    pub pod: Id,
    /// Unique in the pod.
    pub name: String,
    /// How many deployments the planner keeps.
    pub count: u32,
    /// The `count` last seen in the file. Only a change to it overrides scaling.
    pub file_count: u32,
    /// The commit that new deployments get.
    pub commit: Id,
    /// The last commit in its history. After a rollback, new deployments get another.
    pub newest: Id,
    /// The deployment that last claimed or was given its primary slot, which may be gone.
    pub primary: Option<Id>,
    /// Its latest rollout.
    pub rollout: Option<Rollout>,
    /// Why it cannot have what it asks for just now. It is planned again when that may have changed.
    pub(crate) waiting: Option<String>,
    /// Its file is gone, and it goes with its last deployment.
    pub removed: bool,
}

/// One version of a unit's file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commit {
    /// The record's id. A file that returns to an earlier text gets a new record.
    pub id: Id,
    /// Its unit.
    pub unit: Id,
    /// Its place in the unit's history, from 1.
    pub index: u32,
    /// The commit id that users see.
    pub hash: CommitId,
    /// When it was applied.
    pub created: Timestamp,
    /// The Markdown.
    pub text: String,
    /// What the Markdown said, parsed once.
    pub spec: UnitSpec,
    /// In an appliance, the number of the patch that it belongs to; 0 before the first.
    pub(crate) edition: Option<u32>,
}

/// One machine of a unit, with every choice made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Deployment {
    /// Its id.
    pub id: Id,
    /// Its unit.
    pub unit: Id,
    /// Orders the unit's deployments, oldest first.
    pub sequence: u64,
    /// The commit that it runs.
    pub commit: Id,
    /// When it was planned.
    pub created: Timestamp,
    /// The node that runs it.
    pub node: Id,
    /// The runtime that it runs on.
    pub runtime: String,
    /// What it has of a full machine, if anything.
    pub full_machine: Option<FullMachine>,
    /// Its zone.
    pub zone: Id,
    /// Its shape, if it has one.
    pub shape: Option<Id>,
    /// Its image.
    pub image: Id,
    /// What its node has to get for that, unless it is `+/image/host`.
    pub wanted_image: Option<WantedImage>,
    /// What its node got.
    pub image_digest: Option<String>,
    /// The digest of the image that it made, if it is a build that is complete.
    pub built: Option<String>,
    /// Its VPC.
    pub vpc: Id,
    /// Its subnet.
    pub subnet: Id,
    /// The number of its node's [segment](crate::Segment) of that subnet.
    pub segment: u32,
    /// Its private IPv4 address, from which the IPv6 one follows.
    pub address: Ipv4Addr,
    /// Which of its node's host addresses it has. The node's host network may move.
    pub host_slot: Option<u32>,
    /// Its addresses from blocks, the reserved ones first.
    pub public_addresses: Vec<PublicAddress>,
    /// How many processors it may use.
    pub processors: u32,
    /// How much memory it may use, in MiB.
    pub memory: u32,
    /// The size of its root in GiB, if its first commit set one.
    pub disk_size: Option<u32>,
    /// The disks that it holds, one for each of its commit's disk mounts.
    pub disks: Vec<Id>,
    /// Those that it held before it was archived.
    pub(crate) former_disks: Vec<Id>,
    /// Its tags, in order.
    pub tags: Vec<String>,
    /// It stands outside its unit's count.
    pub by_hand: bool,
    /// The run that it is the guest of.
    pub run: Option<Id>,
    /// The deployment that takes its place, as its node is lost or drained.
    pub successor: Option<Id>,
    /// How many reboots have been asked for.
    pub reboots: u64,
    /// How many retries have been asked for.
    pub retries: u64,
    /// Its plan has stopped it, until the next reboot.
    pub halted: bool,
    /// It is to be stopped, and to give up its disks.
    pub archived: bool,
    /// It is to be stopped and erased.
    pub destroying: bool,
}

impl Deployment {
    /// Whether its node is to keep a guest running.
    pub fn should_run(&self) -> bool {
        !self.halted && !self.archived && !self.destroying
    }

    pub(crate) fn is_counted(&self) -> bool {
        !self.by_hand && !self.archived && !self.destroying && self.successor.is_none()
    }
}

/// An address from a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PublicAddress {
    /// What its block makes it.
    pub kind: AddressKind,
    /// The address.
    pub address: IpAddr,
    /// The `address` resource that it belongs to, if it outlives its deployment.
    pub reservation: Option<Id>,
}

/// Where a deployment is in its life, as its node sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Being started, or in its boot run.
    Starting,
    /// Past its boot run.
    Running,
    /// Withdrawn from views and node ports, and about to stop.
    Stopping,
    /// Not running.
    Stopped,
    /// Not running, because it is archived. Its disks are detached.
    Archived,
    /// Stopped and erased, so it can be forgotten.
    Destroyed,
}

/// How a deployment is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Condition {
    /// Too early to say.
    Unknown,
    /// Every block succeeded and every service is up.
    Healthy,
    /// Unhealthy, and trying again by itself.
    Recovering,
    /// Unhealthy, until something around it changes.
    Failing,
    /// Unhealthy, until an operator steps in.
    Failed,
}

/// What a node last said about a deployment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The deployment.
    pub deployment: Id,
    /// Where it is in its life.
    pub stage: Stage,
    /// How it is doing.
    pub condition: Condition,
    /// What it is doing, or what is wrong.
    pub detail: Option<String>,
    /// The [`Deployment::reboots`] that have been acted on.
    pub reboots: u64,
    /// The [`Deployment::retries`] that have been acted on.
    pub retries: u64,
    /// The commit that its guest booted with.
    pub booted: Option<Id>,
    /// The commit that its condition is a verdict on, once its guest has said.
    pub judged: Option<Id>,
}

impl Report {
    /// A report that takes every request made so far of the deployment as acted on.
    pub fn new(deployment: &Deployment, stage: Stage, condition: Condition) -> Self {
        let Deployment { id, commit, reboots, retries, .. } = *deployment;
        let (booted, judged) = (Some(commit), Some(commit));
        Self { deployment: id, stage, condition, detail: None, reboots, retries, booted, judged }
    }

    /// Adds what it is doing, or what is wrong.
    #[must_use]
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

/// Anything that `resources.yaml` can declare.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Resource {
    pub(crate) id: Id,
    /// `None` for what every organisation sees.
    pub(crate) organization: Option<String>,
    pub(crate) pod: Option<Id>,
    pub(crate) parent: Option<Id>,
    pub(crate) current: Declaration,
    /// What the file last said, if a command has replaced it since.
    pub(crate) overridden: Option<Declaration>,
    /// A connection's VPCs, or the domain of a certificate that is ordered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) uses: Vec<Id>,
    /// A VPC's number on the overlay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) vni: Option<u32>,
    /// What an `address` has reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) issued: Option<Issued>,
}

impl Resource {
    pub(crate) fn new(id: Id, organization: Option<&str>, current: Declaration) -> Self {
        let organization = organization.map(str::to_owned);
        Self {
            id,
            organization,
            pod: None,
            parent: None,
            current,
            overridden: None,
            uses: Vec::new(),
            vni: None,
            address: None,
            issued: None,
        }
    }
}

/// The first part of a record's key in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Table {
    Cluster,
    Node,
    Pod,
    Unit,
    Commit,
    Deployment,
    Report,
    Event,
    Disk,
    Resource,
    /// Resources that are stored encrypted.
    Sealed,
    Token,
    Trouble,
    Timetable,
    Run,
    Template,
    Installation,
    Outputs,
    Site,
}

impl Table {
    /// Whether its records are stored encrypted, as they hold what users and guests keep secret.
    pub(crate) fn is_sealed(self) -> bool {
        use Table::{Installation, Outputs, Run, Sealed, Site, Template};
        matches!(self, Sealed | Run | Template | Installation | Outputs | Site)
    }
}

pub(crate) type Key = (Table, Id);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Unit(Arc<Unit>),
    Commit(Arc<Commit>),
    Deployment(Arc<Deployment>),
    Report(Arc<Report>),
    Event(Arc<Event>),
    Disk(Arc<Disk>),
    Resource(Arc<Resource>),
    Cluster(Arc<Cluster>),
    Token(Arc<Token>),
    Trouble(Arc<Trouble>),
    Timetable(Arc<Timetable>),
    Run(Arc<Run>),
    Template(Arc<Template>),
    Installation(Arc<Installation>),
    Outputs(Arc<Outputs>),
    Site(Arc<Site>),
}

impl Record {
    pub(crate) fn key(&self) -> Key {
        match self {
            Self::Node(it) => (Table::Node, it.id),
            Self::Pod(it) => (Table::Pod, it.id),
            Self::Unit(it) => (Table::Unit, it.id),
            Self::Commit(it) => (Table::Commit, it.id),
            Self::Deployment(it) => (Table::Deployment, it.id),
            Self::Report(it) => (Table::Report, it.deployment),
            Self::Event(it) => (Table::Event, it.id),
            Self::Disk(it) => (Table::Disk, it.id),
            Self::Resource(it) => it.key(),
            Self::Cluster(_) => (Table::Cluster, Id::MIN),
            Self::Token(it) => (Table::Token, it.id),
            Self::Trouble(it) => (Table::Trouble, it.resource),
            Self::Timetable(it) => (Table::Timetable, it.unit),
            Self::Run(it) => (Table::Run, it.id),
            Self::Template(it) => (Table::Template, it.id),
            Self::Installation(it) => (Table::Installation, it.pod),
            Self::Outputs(it) => (Table::Outputs, it.pod),
            Self::Site(_) => (Table::Site, Id::MIN),
        }
    }
}

impl Resource {
    pub(crate) fn key(&self) -> Key {
        let sealed = matches!(self.current.kind(), Kind::Secret | Kind::Certificate);
        (if sealed { Table::Sealed } else { Table::Resource }, self.id)
    }
}

macro_rules! into_record {
    ($($name:ident),*) => {$(
        impl From<$name> for Record {
            fn from(record: $name) -> Self {
                Self::$name(Arc::new(record))
            }
        }
    )*};
}

into_record!(
    Node,
    Pod,
    Unit,
    Commit,
    Deployment,
    Report,
    Event,
    Disk,
    Resource,
    Cluster,
    Token,
    Trouble,
    Timetable,
    Run,
    Template,
    Installation,
    Outputs,
    Site
);
