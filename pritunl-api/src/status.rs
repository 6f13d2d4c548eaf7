//! What is running, and how it is doing.

use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;
use pritunl_control::{RolloutState, Strategy, Tally};
use pritunl_spec::{NodePort, UnitKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::Time;

/// An organisation's units at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// Who answered.
    pub daemon: Daemon,
    /// Rises with every change.
    pub revision: u64,
    /// By pod, and then by name.
    pub units: Vec<UnitStatus>,
    /// What keeps its domains and certificates from being as declared.
    #[serde(default)]
    pub troubles: Vec<Trouble>,
}

impl Status {
    /// Every deployment of every unit.
    pub fn deployments(&self) -> impl Iterator<Item = &DeploymentStatus> {
        self.units.iter().flat_map(|unit| &unit.deployments)
    }
}

/// What is wrong with a resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Trouble {
    /// Its kind, such as `domain`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// What last went wrong.
    pub message: String,
    /// When it stopped working.
    #[schemars(with = "Time")]
    pub since: Timestamp,
}

/// The process that serves the API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Daemon {
    /// Its process id.
    pub pid: u32,
    /// Its version.
    pub version: String,
    /// The runtime that it starts guests on.
    pub runtime: String,
    /// Why it is that runtime, as a clause.
    pub runtime_reason: String,
    /// What it cannot provide, and the cure, a sentence each.
    pub limitations: Vec<String>,
}

impl Daemon {
    /// This process, with no limitations.
    pub fn new(runtime: impl Into<String>) -> Self {
        let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION").to_owned());
        Self {
            pid,
            version,
            runtime: runtime.into(),
            runtime_reason: String::new(),
            limitations: Vec::new(),
        }
    }
}

/// A pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PodStatus {
    /// Its name.
    pub name: String,
    /// Rises whenever what is asked of it changes. A request with `If-Match` must name this.
    pub revision: u64,
    /// What it is deployed from, if it is an appliance.
    pub template: Option<String>,
    /// Whether it goes with its last deployment.
    pub deleting: bool,
    /// How its deployments are doing.
    pub tally: Tally,
}

/// What has changed in an organisation since the last update.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Update {
    /// The revision that it leads to.
    pub revision: u64,
    /// The pods in which anything has changed.
    pub pods: Vec<String>,
    /// What has happened to their units, oldest first.
    pub events: Vec<crate::Event>,
}

/// A unit and its deployments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UnitStatus {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its pod's name.
    pub pod: String,
    /// What it makes.
    pub kind: UnitKind,
    /// The commit that new deployments get.
    pub commit: String,
    /// How many deployments it keeps.
    pub count: u32,
    /// Why it cannot reach that count, leave a node or have its address just now.
    pub waiting: Option<String>,
    /// Its latest rollout.
    pub rollout: Option<RolloutStatus>,
    /// What an operator should look into.
    pub notes: Vec<String>,
    /// What is known of it, if it is a job, a reactor or an inhibitor.
    #[serde(flatten)]
    pub duty: Option<crate::DutyStatus>,
    /// How its deployments are doing, all of them.
    pub tally: Tally,
    /// Its pod's [revision](crate::PodStatus::revision).
    pub pod_revision: u64,
    /// Oldest first.
    pub deployments: Vec<DeploymentStatus>,
}

/// A unit's latest rollout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RolloutStatus {
    /// How far it has come.
    pub state: RolloutState,
    /// How it changes deployments.
    pub strategy: Strategy,
    /// The commit that it is heading for, which changes if it reverts.
    pub commit: String,
    /// What went wrong.
    pub failure: Option<String>,
}

/// One deployment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DeploymentStatus {
    /// Its id.
    pub id: String,
    /// What commands call it now, such as `web/1`.
    pub name: String,
    /// Its unit, as `POD:UNIT`.
    pub unit: String,
    /// The name of its node.
    pub node: String,
    /// Its runtime.
    pub runtime: String,
    /// The commit that it runs.
    pub commit: String,
    /// The digest of its image, once it has one; never for `+/image/host`.
    pub image_digest: Option<String>,
    /// The digest of the image that it made, if it is a build that is complete.
    pub built: Option<String>,
    /// Whether it has been started yet.
    pub state: State,
    /// Its health.
    pub status: Health,
    /// What waiting for it would bring.
    pub outlook: Outlook,
    /// What it is doing, or what is wrong.
    pub detail: Option<String>,
    /// Its IPv4 addresses in its VPC.
    pub private_ips: Vec<IpAddr>,
    /// Its IPv6 addresses in its VPC.
    pub private_ips6: Vec<IpAddr>,
    /// The addresses by which its node reaches it.
    pub host_ips: Vec<IpAddr>,
    /// Its public IPv4 addresses.
    pub public_ips: Vec<IpAddr>,
    /// Its public IPv6 addresses.
    pub public_ips6: Vec<IpAddr>,
    /// Its addresses from a provider's blocks, private and public.
    #[serde(default)]
    pub cloud_ips: Vec<IpAddr>,
    /// The ports that it answers on at its node.
    pub node_ports: Vec<NodePort>,
    /// The disks that it holds, such as `data/0`.
    pub disks: Vec<String>,
    /// Its tags.
    pub tags: Vec<String>,
    /// Whether it stands outside its unit's count.
    pub by_hand: bool,
    /// Whether it is its unit's primary.
    pub primary: bool,
    /// When it was planned.
    #[schemars(with = "Time")]
    pub created: Timestamp,
    /// How many processors it may use.
    pub processors: u32,
    /// How much memory it may use, in MiB.
    pub memory: u32,
    /// Whether it has a screen to connect to.
    pub screen: bool,
    /// The parts of its commit that take effect only when it next boots.
    pub awaiting_reboot: Vec<String>,
}

/// Whether a deployment has been started yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// It has its addresses, and its node has not started it yet.
    Reserved,
    /// Its node has taken it on.
    Deployed,
    /// It is stopped and has given up its disks, but keeps its root and addresses.
    Archived,
}

/// A deployment's health.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// Every block succeeded, every service is up and every check passes.
    Healthy,
    /// A block or check failed, a service is down or the guest is not running.
    Unhealthy,
    /// It is starting or stopping, or its node is lost.
    Unknown,
}

/// What waiting for a deployment would bring.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outlook {
    /// It is healthy or archived, and nothing has been asked of it. Or it has been given up with its node,
    /// or is the guest of a run.
    Ready,
    /// It is starting, recovering, migrating, or being archived or destroyed.
    Pending,
    /// It stays unhealthy until something around it changes.
    Failing,
    /// It stays unhealthy until an operator steps in.
    Failed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
