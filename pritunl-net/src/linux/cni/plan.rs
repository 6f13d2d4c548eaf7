//! Making a conflist, and changing one so that nobody is renumbered.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::Ipv4Net;
use regex_lite::Regex;

use super::conflist::Conflist;
use super::error::{CniError, refuse};
use super::settings::{Member, Settings, check_name};
use crate::validate::ordinary_network;

/// What is wanted of a network. What it leaves out stays as it was, or has its default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Plan {
    name: String,
    network: Option<Ipv4Net>,
    min_networks: u32,
    members: Vec<(String, IpAddr)>,
    vni: Option<u32>,
    port: Option<u16>,
    multicast: Option<Option<IpAddr>>,
    mtu: Option<Option<u32>>,
    nat: Option<bool>,
}

impl Plan {
    /// A plan for the network with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            network: None,
            min_networks: 0,
            members: Vec::new(),
            vni: None,
            port: None,
            multicast: None,
            mtu: None,
            nat: None,
        }
    }

    /// The overlay's addresses, which a new network needs.
    pub fn network(self, network: Ipv4Net) -> Self {
        Self { network: Some(network), ..self }
    }

    /// Cuts a new network into this many segments, to leave room for later members.
    pub fn min_networks(self, count: u32) -> Self {
        Self { min_networks: count, ..self }
    }

    /// Lists a host and its address on the underlay. A plan that lists any lists them all.
    pub fn member(mut self, name: impl Into<String>, address: IpAddr) -> Self {
        self.members.push((name.into(), address));
        self
    }

    /// Lists, by name, those of the hosts whose whole name matches a regular expression.
    ///
    /// A host that is listed already keeps the address that it was given.
    pub fn members_matching(
        mut self,
        pattern: &str,
        hosts: &[(String, IpAddr)],
    ) -> Result<Self, CniError> {
        // Alone first, since a stray parenthesis could pair with ours.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let whole =
            whole.or_else(|why| refuse(format!("`{pattern}` is no regular expression: {why}")))?;
        let mut chosen = Vec::from_iter(hosts.iter().filter(|it| whole.is_match(&it.0)).cloned());
        if chosen.is_empty() {
            return refuse(format!("`{pattern}` matches the whole name of no node on an underlay"));
        }
        let listed: HashSet<_> = self.members.iter().map(|it| &it.0).collect();
        chosen.retain(|it| !listed.contains(&it.0));
        chosen.sort();
        self.members.extend(chosen);
        Ok(self)
    }

    /// Names the network on the wire. By default it follows from the name.
    pub fn vni(self, vni: u32) -> Self {
        Self { vni: Some(vni), ..self }
    }

    /// VXLAN's UDP port; by default, 14789.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// The underlay's group for broadcasts. Without one, the default, each member gets a copy.
    pub fn multicast(self, group: Option<IpAddr>) -> Self {
        Self { multicast: Some(group), ..self }
    }

    /// The containers' MTU. Without one, the default, it follows each host's link to the underlay.
    pub fn mtu(self, mtu: Option<u32>) -> Self {
        Self { mtu: Some(mtu), ..self }
    }

    /// Whether what leaves the network is masqueraded, as it is by default.
    pub fn nat(self, nat: bool) -> Self {
        Self { nat: Some(nat), ..self }
    }

    /// Members of `previous` keep their segments, and new ones take the lowest free, in order.
    pub fn make(self, previous: Option<&Conflist>) -> Result<Conflist, CniError> {
        check_name(&self.name)?;
        self.network.map_or(Ok(()), |it| ordinary_network(it.into())).or_else(refuse)?;
        let base = match (previous, self.network) {
            (Some(previous), _) => self.carry_over(&previous.settings)?,
            (None, Some(network)) => {
                let members = u32::try_from(self.members.len()).unwrap_or(u32::MAX);
                let segments = if self.min_networks == 0 { members } else { self.min_networks };
                Settings { nat: true, ..Settings::new(&self.name, network, segments) }
            }
            (None, None) => return refuse(format!("the new network {} needs a CIDR", self.name)),
        };
        let settings = Settings {
            members: self.assign(&base.members),
            port: self.port.unwrap_or(base.port),
            vni: self.vni.unwrap_or(base.vni),
            multicast: self.multicast.unwrap_or(base.multicast),
            mtu: self.mtu.unwrap_or(base.mtu),
            nat: self.nat.unwrap_or(base.nat),
            ..base
        };
        Conflist::with(settings, previous)
    }

    fn carry_over(&self, old: &Settings) -> Result<Settings, CniError> {
        let has = if old.name != self.name {
            return refuse(format!("the conflist is that of {}, not of {}", old.name, self.name));
        } else if self.network.is_some_and(|it| it != old.network) {
            format!("the addresses {}", old.network)
        } else if self.min_networks > old.segments {
            format!("{} segments", old.segments)
        } else if self.vni.is_some_and(|it| it != old.vni) {
            format!("VNI {}", old.vni)
        } else {
            return Ok(old.clone());
        };
        refuse(format!(
            "{} has {has}, which its running containers depend on; take it down and delete its \
             conflist to start afresh",
            old.name
        ))
    }

    fn assign(&self, old: &[Member]) -> Vec<Member> {
        if self.members.is_empty() {
            return old.to_vec();
        }
        let held: HashMap<_, _> = old.iter().map(|it| (&it.name, it.segment)).collect();
        let kept: HashSet<_> = self.members.iter().filter_map(|it| held.get(&it.0)).collect();
        let mut free = (0..u32::MAX).filter(|segment| !kept.contains(segment));
        let place = |(name, address): &(String, IpAddr)| {
            let segment = held.get(name).copied().or_else(|| free.next())?;
            Some(Member { name: name.clone(), address: *address, segment })
        };
        let mut members = Vec::from_iter(self.members.iter().filter_map(place));
        members.sort_by_key(|it| it.segment);
        members
    }
}
