//! Which node ports may be taken.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use async_trait::async_trait;
use pritunl_spec::Transport;
use serde::{Deserialize, Serialize};

use crate::ControlError;

/// Asks a host whether something outside Pods holds a port.
#[async_trait]
pub trait PortProbe: Send + Sync {
    /// Why the port cannot be a node port right now, or `None` if it is free or already one.
    async fn obstacle(&self, transport: Transport, port: u16) -> Option<String>;
}

/// A set of ports, written like `80,443,30000-32767`. The default is `30000-32767`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortRanges(Vec<RangeInclusive<u16>>);

impl PortRanges {
    /// Whether the port is in the set.
    pub fn contains(&self, port: u16) -> bool {
        self.0.iter().any(|range| range.contains(&port))
    }
}

impl Default for PortRanges {
    fn default() -> Self {
        Self(vec![30000..=32767])
    }
}

impl FromStr for PortRanges {
    type Err = ControlError;

    fn from_str(text: &str) -> Result<Self, ControlError> {
        let port = |text: &str| text.trim().parse().ok().filter(|port: &u16| *port > 0);
        let range = |text: &str| {
            let (start, end) = text.split_once('-').unwrap_or((text, text));
            Some(port(start)?..=port(end)?).filter(|range| !range.is_empty())
        };
        let invalid = |part: &str| {
            let message = format!("`{part}` is not a port or a range such as 30000-32767");
            ControlError::refused("port_range_invalid", message)
        };
        let ranges = text.split(',').map(|part| range(part).ok_or_else(|| invalid(part)));
        ranges.collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for PortRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: &RangeInclusive<u16>| match range.clone().into_inner() {
            (start, end) if start == end => start.to_string(),
            (start, end) => format!("{start}-{end}"),
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}
