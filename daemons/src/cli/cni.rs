//! `pods-cni`: the plugin when a container runtime calls it, and otherwise its command line.

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use ipnet::Ipv4Net;
use pritunl_net::cni::{Conflist, Plan, serve};

use super::Context;
use super::output::{print, tell};
use super::remote::RemoteArguments;
use crate::home::HomeArgument;

/// A CNI plugin that joins containers on several hosts by VXLAN.
///
/// A container runtime calls it with CNI_COMMAND set.
#[derive(Debug, Parser)]
#[command(name = "pods-cni", version)]
pub(super) enum Arguments {
    /// Print a network's conflist, which is the same on every host; its Nomad stanza goes to standard error
    Config(Box<Config>),
    /// Print the `host_network` stanza for Nomad's clients
    Nomad { conflist: PathBuf },
    /// Make this host's bridge and VXLAN device now, and not at the first container
    Up { conflist: PathBuf },
    /// Remove them, unless a container is attached
    Down { conflist: PathBuf },
}

#[derive(Debug, clap::Args)]
pub(super) struct Config {
    /// The name in Nomad's `mode = "cni/NAME"`
    name: String,
    /// The overlay's addresses, which a new network needs
    #[arg(long, value_name = "CIDR")]
    network: Option<Ipv4Net>,
    /// Cut this many segments, to leave room for later members [default: one for each member]
    #[arg(long, value_name = "COUNT", default_value_t = 0, hide_default_value = true)]
    min_networks: u32,
    /// A host and its own address
    #[arg(long = "member", value_name = "NAME=ADDRESS", value_delimiter = ',', value_parser = member)]
    members: Vec<(String, IpAddr)>,
    /// The nodes of a Pods cluster whose whole name matches this regular expression
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// The network's present conflist, whose members keep their segments
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Its number on the wire [default: from its name]
    #[arg(long)]
    vni: Option<u32>,
    /// VXLAN's UDP port [default: 14789]
    #[arg(long)]
    port: Option<u16>,
    /// Send broadcasts to this group, and not to each member
    #[arg(long, value_name = "GROUP")]
    multicast: Option<IpAddr>,
    /// The containers' MTU [default: what each host's link leaves]
    #[arg(long)]
    mtu: Option<u32>,
    /// Whether what leaves the network is masqueraded [default: true]
    #[arg(long, value_name = "BOOL")]
    nat: Option<bool>,
    #[command(flatten)]
    home: HomeArgument,
    #[command(flatten)]
    remote: RemoteArguments,
}

pub(crate) fn member(text: &str) -> Result<(String, IpAddr)> {
    let (name, address) = text.split_once('=').context("write NAME=ADDRESS")?;
    Ok((name.trim().to_owned(), address.trim().parse()?))
}

pub(crate) fn run() -> Result<ExitCode> {
    if std::env::var_os("CNI_COMMAND").is_some() {
        let answer = serve(|name| std::env::var(name).ok(), io::stdin());
        io::stdout().write_all(answer.output.as_bytes())?;
        return Ok(if answer.success { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    match Arguments::parse() {
        Arguments::Config(config) => {
            let conflist = config.make()?;
            print(&conflist)?;
            tell(format_args!("For Nomad's clients:\n{}", conflist.nomad_stanza()));
        }
        Arguments::Nomad { conflist } => print(read(&conflist)?.nomad_stanza())?,
        Arguments::Up { conflist } => read(&conflist)?.up()?,
        Arguments::Down { conflist } => read(&conflist)?.down()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> Result<Conflist> {
    let read = || anyhow::Ok(Conflist::read(File::open(path)?)?);
    read().with_context(|| format!("cannot use {}", path.display()))
}

impl Config {
    fn make(&self) -> Result<Conflist> {
        let plan = Plan::new(&self.name).min_networks(self.min_networks);
        let plan = self.members.iter().fold(plan, |it, (name, address)| it.member(name, *address));
        let plan = self.network.into_iter().fold(plan, Plan::network);
        let plan = self.vni.into_iter().fold(plan, Plan::vni);
        let plan = self.port.into_iter().fold(plan, Plan::port);
        let plan = self.multicast.into_iter().map(Some).fold(plan, Plan::multicast);
        let plan = self.mtu.into_iter().map(Some).fold(plan, Plan::mtu);
        let plan = self.nat.into_iter().fold(plan, Plan::nat);
        let plan = match &self.pattern {
            Some(pattern) => plan.members_matching(pattern, &self.nodes()?)?,
            None => plan,
        };
        Ok(plan.make(self.from.as_deref().map(read).transpose()?.as_ref())?)
    }

    fn nodes(&self) -> Result<Vec<(String, IpAddr)>> {
        let (home, remote) = (self.home.find()?, self.remote.open()?);
        let context = Context { home, organization: String::new(), remote };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let nodes = runtime.block_on(async { context.client()?.nodes().await });
        let nodes = nodes.map_err(|error| context.explain(error.into()))?;
        Ok(nodes.into_iter().filter_map(|it| Some((it.name, it.underlay?))).collect())
    }
}
