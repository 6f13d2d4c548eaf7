//! Health checks.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A test that a guest runs on itself, again and again, once its boot run has finished.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HealthCheck {
    /// What is tried.
    pub probe: Probe,
    /// The time between tries.
    pub interval: Duration,
    /// How long one try may take.
    pub timeout: Duration,
    /// How many tries in a row must fail.
    pub failures: u32,
    /// How long after a boot failures do not count, unless it has passed already.
    pub start_period: Duration,
}

impl HealthCheck {
    /// Every 10 s, for up to 5 s; it fails the third time, and has 60 s to start.
    pub fn new(probe: Probe) -> Self {
        let [interval, timeout, start_period] = [10, 5, 60].map(Duration::from_secs);
        Self { probe, interval, timeout, failures: 3, start_period }
    }
}

/// What a health check tries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Probe {
    /// A `GET` of this path, on this port, is answered with a status from 200 to 399.
    Http(u16, String),
    /// This port accepts a connection.
    Tcp(u16),
    /// This shell command exits with 0.
    Command(String),
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(port, path) => write!(f, "http :{port}{path}"),
            Self::Tcp(port) => write!(f, "tcp :{port}"),
            Self::Command(command) => write!(f, "`{}`", command.lines().next().unwrap_or_default()),
        }
    }
}
