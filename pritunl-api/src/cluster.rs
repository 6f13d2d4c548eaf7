//! A cluster's nodes and tokens.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::Time;

/// One host of the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its id.
    pub id: String,
    /// The name in `+/node/NAME`.
    pub name: String,
    /// Its zone's name.
    pub zone: String,
    /// Its runtime.
    pub runtime: String,
    /// Its own addresses.
    pub addresses: Vec<IpAddr>,
    /// How many deployments it has.
    pub deployments: usize,
    /// Its zone's datacenter.
    pub datacenter: Option<String>,
    /// Whether it takes new deployments.
    pub state: NodeState,
    /// Whether it is the one that plans.
    pub leader: bool,
    /// Where it serves this API.
    pub api: Option<SocketAddr>,
    /// Where it takes the overlay's packets.
    pub underlay: Option<IpAddr>,
    /// Its processors.
    pub processors: Room,
    /// Its memory, in MiB.
    pub memory: Room,
}

/// Whether a node takes new deployments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeState {
    /// It does.
    Ready,
    /// It has been told to give up its deployments.
    Drained,
    /// Its lease has run out.
    Lost,
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How much of something a node has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Room {
    /// What its deployments ask for.
    pub used: u64,
    /// What it has, which may be less.
    pub total: u64,
}

/// A token, without its secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenStatus {
    /// Unique in the cluster.
    pub name: String,
    /// The organisation that it is for, or `None` for the whole cluster.
    pub organization: Option<String>,
    /// Whether it may only look.
    pub read_only: bool,
    /// When it was made.
    #[schemars(with = "Time")]
    pub created: Timestamp,
}

/// Who a request is from, and what they may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Caller {
    /// `user ID` on the socket, `node`, or `token NAME`; with `, in the console` for a session.
    pub name: String,
    /// The one organisation that they may act in, or `None` for the whole cluster.
    pub organization: Option<String>,
    /// Whether they may only look.
    pub read_only: bool,
}

/// A way into the console. It works once, for 15 minutes, on the node that made it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Login {
    /// What to trade for a session.
    pub code: String,
    /// Where that node serves the console on its own loopback, if it does.
    pub console: Option<SocketAddr>,
}

impl Login {
    /// The link that logs in to an organisation at an origin such as `http://127.0.0.1:7480`.
    pub fn link(&self, origin: &str, organization: &str) -> String {
        format!("{}/#/{organization}?login={}", origin.trim_end_matches('/'), self.code)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("console", &self.console).finish_non_exhaustive()
    }
}

/// One request in a node's audit trail. Its body and its query are never kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditEntry {
    /// When it was answered.
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// Its caller's [name](Caller::name).
    pub caller: String,
    /// The address that it came from, or `None` on the socket.
    pub from: Option<IpAddr>,
    /// Its method.
    pub method: String,
    /// Its path.
    pub path: String,
    /// The reply's status, or `None` if the caller left before that. It may still have been done.
    pub status: Option<u16>,
    /// The code that it was refused with.
    pub error: Option<String>,
}
