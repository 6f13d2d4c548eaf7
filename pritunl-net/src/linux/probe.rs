//! What this host can do, and the cure for what it cannot.

use std::fs;
use std::process::{Command, Stdio};

use rustix::thread::{CapabilitySet, capabilities};

use super::netlink::Socket;
use super::system::{forwards_ipv6, has_bridge_filter, has_ipv6};
use super::{claim, nft};
use crate::NetError;

const NO_BRIDGE_FILTER: &str = "the firewall needs the kernel module br_netfilter; as root, run \
    `modprobe br_netfilter`, and name it in /etc/modules-load.d";
const NO_NAMESPACES: &str = "this process may not create network namespaces; run it as root, or as \
    root of a user namespace of its own";
const NO_PRIVILEGE: &str = "Without root, guests cannot reach beyond their VPC and have no host \
    addresses, and node ports answer on loopback only and hide the client's address; run as root for these.";
const NO_IPV6: &str =
    "This kernel has IPv6 switched off, so guests have none; boot without ipv6.disable=1.";
const NO_IPV6_FORWARDING: &str = "Guests cannot reach IPv6 addresses beyond their VPC, as this host does \
    not forward IPv6; set net.ipv6.conf.all.forwarding=1, and accept_ra=2 on links that rely on router advertisements.";

/// One thing that [`probe`] looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at.
    pub subject: String,
    /// Whether guests get all that depends on it.
    pub ok: bool,
    /// What was found and, when not ok, the cure.
    pub detail: String,
}

impl Finding {
    /// A finding from its parts.
    pub fn new(subject: impl Into<String>, ok: bool, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), ok, detail: detail.into() }
    }

    fn unless(subject: &str, problem: Option<&str>, fine: &str) -> Self {
        Self::new(subject, problem.is_none(), problem.unwrap_or(fine))
    }
}

/// Reports what the network needs from this host. It changes nothing, and works for any user.
///
/// ```
/// for finding in pritunl_net::probe().iter().filter(|finding| !finding.ok) {
///     println!("{}: {}", finding.subject, finding.detail);
/// }
/// ```
pub fn probe() -> Vec<Finding> {
    let links = match Socket::route() {
        Ok(links) => links,
        Err(error) => {
            return vec![Finding::new(
                "netlink",
                false,
                format!("{error}; allow this process AF_NETLINK"),
            )];
        }
    };
    let privileged = links.is_privileged();
    let mut findings = vec![
        Finding::unless(
            "network privilege",
            (!privileged).then_some(NO_PRIVILEGE),
            "may configure the host's network",
        ),
        Finding::unless(
            "bridge firewall",
            (!has_bridge_filter()).then_some(NO_BRIDGE_FILTER),
            "br_netfilter is loaded",
        ),
        Finding::unless("IPv6", ipv6_problem(privileged, &links), "works inside VPCs"),
    ];
    if privileged {
        findings.push(forwarding());
    }
    findings
}

fn ipv6_problem(privileged: bool, links: &Socket) -> Option<&'static str> {
    if !has_ipv6() {
        return Some(NO_IPV6);
    }
    let way_out = || {
        links
            .destinations()
            .is_ok_and(|routes| routes.contains(&ipnet::IpNet::V6(Default::default())))
    };
    (privileged && !forwards_ipv6() && way_out()).then_some(NO_IPV6_FORWARDING)
}

fn forwarding() -> Finding {
    const SUBJECT: &str = "forwarding";
    let chains = match Socket::netfilter(&[]).and_then(|socket| nft::chains(&socket, 0)) {
        Ok(chains) => chains,
        Err(error) => {
            return Finding::new(
                "nftables",
                false,
                format!("{error}; use a kernel with nf_tables"),
            );
        }
    };
    if let Some(chain) = chains.iter().find(|chain| chain.blocks_forwarding) {
        let detail = format!(
            "chain {} of table {} drops forwarded packets by default; unless it accepts those from and to \
             links named pnet*, guests cannot reach the outside, nor the outside their node ports",
            chain.name, chain.table
        );
        return Finding::new(SUBJECT, false, detail);
    }
    let mut detail = String::from("no nftables chain drops forwarded packets by default");
    if fs::read_to_string("/proc/thread-self/net/ip_tables_names")
        .is_ok_and(|names| names.contains("filter"))
    {
        detail += "; check `iptables-legacy -S FORWARD` too";
    }
    if !claim::is_forwarding() {
        detail += "; IPv4 forwarding will be turned on for guests alone";
    }
    Finding::new(SUBJECT, true, detail)
}

/// Refuses a host on which the network could not work, or not be safe.
pub(super) fn require(privileged: bool) -> Result<(), NetError> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN;
    if !capabilities(None).is_ok_and(|held| held.effective.contains(needed)) {
        return Err(NetError::Unavailable(NO_NAMESPACES.into()));
    }
    if privileged && !has_bridge_filter() {
        let mut modprobe = Command::new("/sbin/modprobe");
        let _ = modprobe.arg("br_netfilter").stdin(Stdio::null()).output();
    }
    if has_bridge_filter() { Ok(()) } else { Err(NetError::Unavailable(NO_BRIDGE_FILTER.into())) }
}

pub(super) fn limitations(privileged: bool, links: &Socket) -> Vec<String> {
    let privilege = (!privileged).then_some(NO_PRIVILEGE);
    privilege.into_iter().chain(ipv6_problem(privileged, links)).map(String::from).collect()
}
