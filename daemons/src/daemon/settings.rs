//! What a daemon can be told, by its flags or its environment.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pritunl_control::{PortRanges, Share};

use super::console::Console;
use super::etcd::Etcd;
use super::listen::Listen;
use super::logging::Logging;

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Settings {
    /// What guests run on [default: microvm; `pods up` falls back to sandbox]
    #[arg(long, env = "PODS_RUNTIME", value_name = "RUNTIME")]
    pub(crate) runtime: Option<RuntimeName>,
    /// The kernel of microVMs [default: that of `pods kernel build`, else the distribution's]
    #[arg(long, env = "PODS_KERNEL", value_name = "FILE")]
    pub(crate) kernel: Option<PathBuf>,
    /// Boot every microVM, and clone none from a template
    #[arg(long, env = "PODS_COLD_STARTS", value_parser = clap::builder::FalseyValueParser::new())]
    pub(crate) cold_starts: bool,
    /// The kernel of full machines that boot no disk image [default: the distribution's]
    #[arg(long, env = "PODS_QEMU_KERNEL", value_name = "FILE")]
    pub(crate) qemu_kernel: Option<PathBuf>,
    /// Without KVM, run full machines by software emulation
    #[arg(long, env = "PODS_EMULATE", value_parser = clap::builder::FalseyValueParser::new())]
    pub(crate) emulate: bool,
    /// The ports that units may take as node ports, such as 80,443,30000-32767
    #[arg(long, env = "PODS_NODE_PORTS", value_name = "PORTS", default_value_t)]
    pub(crate) node_ports: PortRanges,
    /// The name of this node, which stays what it first was [default: local; in a cluster, the host's]
    #[arg(long, env = "PODS_NODE", value_name = "NAME")]
    pub(crate) node: Option<String>,
    /// The zone that this node is in
    #[arg(long, env = "PODS_ZONE", default_value = "local")]
    pub(crate) zone: String,
    /// A folder that `host_path` mounts may lie in, for one organisation or for all
    #[arg(long = "share", env = "PODS_SHARES", value_name = "[ORG:]PATH", value_delimiter = ',')]
    pub(crate) shares: Vec<Share>,
    /// Where disks of a storage class are kept [default: default=PODS_HOME/disks]
    #[arg(long = "disk-class", env = "PODS_DISK_CLASSES", value_name = "NAME=PATH", value_delimiter = ',', value_parser = disk_class)]
    pub(crate) disk_classes: Vec<(String, PathBuf)>,
    /// The most memory that this node's deployments may be promised together [default: no limit]
    #[arg(long, env = "PODS_MEMORY", value_name = "MIB")]
    pub(crate) memory: Option<u64>,
    #[command(flatten)]
    pub(crate) listen: Listen,
    #[command(flatten)]
    pub(crate) etcd: Etcd,
    /// This node's address for the overlay [default: that of --listen]
    #[arg(long, env = "PODS_UNDERLAY", value_name = "ADDRESS", requires = "etcd")]
    pub(crate) underlay: Option<IpAddr>,
    /// How long this node may be silent before its deployments are replaced
    #[arg(long, env = "PODS_LEASE", value_name = "SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u64).range(2..=3600))]
    pub(crate) lease: u64,
    #[command(flatten)]
    pub(crate) console: Console,
    #[command(flatten)]
    pub(crate) logging: Logging,
}

impl Settings {
    /// Without what would let a daemon touch a cluster, a port or a disk that is not its own.
    pub(super) fn isolated(&self) -> Self {
        let mut own = self.clone();
        (own.listen.listen, own.underlay, own.console.console) =
            (None, None, Some(super::console::Place::Off));
        own.etcd.etcd.clear();
        own.disk_classes.clear();
        own
    }
}

pub(crate) fn disk_class(text: &str) -> Result<(String, PathBuf)> {
    let class = text.split_once('=').filter(|it| pritunl_spec::is_valid_name(it.0));
    let (name, folder) = class.context("write NAME=PATH")?;
    Ok((name.to_owned(), std::path::absolute(folder)?))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum RuntimeName {
    /// A virtual machine for each guest, under KVM
    Microvm,
    /// Namespaces, cgroups and seccomp on the host's own kernel
    Sandbox,
    /// A full machine for each guest, and not only for those that ask
    Qemu,
}
