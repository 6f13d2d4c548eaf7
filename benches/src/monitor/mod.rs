//! The monitor beside Firecracker or QEMU.

mod contender;
mod entry;
mod files;
mod guest;
mod measures;
mod network;
mod snapshot;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::value_parser;
use tempfile::TempDir;

use self::contender::Contender;
use self::files::Machine;
use self::measures::Contest;
use crate::report::{self, Pair};
use crate::{host, isolation};

/// Where the build of `pods` leaves the monitor that it carries.
const SHIPPED_MONITOR: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../target/pci/x86_64-unknown-linux-gnu/guest/pods-monitor"
);

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The Firecracker program [default: compare with QEMU's microvm machine]
    #[arg(long, value_name = "PATH")]
    firecracker: Option<PathBuf>,
    /// The `pods-monitor` program [default: the one that `cargo build -p pods` made]
    #[arg(long, value_name = "PATH", default_value = SHIPPED_MONITOR, hide_default_value = true)]
    monitor: PathBuf,
    /// The vmlinux of `pods kernel build`; `cargo xtask rig` provides one
    #[arg(long, value_name = "PATH", env = "PODS_KERNEL")]
    kernel: PathBuf,
    /// Samples of boot time, restore time and memory, on each side
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u32).range(1..=1000))]
    boots: u32,
    /// Samples of each throughput, on each side
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Scales the data in each transfer. The default suits emulation; give hardware 1024
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u32).range(4..=65536))]
    mib: u32,
}

impl Options {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        if !isolation::is_inside() {
            return isolation::run_inside(&[]).await;
        }
        isolation::prepare().await?;
        isolation::unless_interrupted(self.compare()).await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn compare(&self) -> Result<()> {
        let description = host::describe()?;
        let folder = TempDir::with_prefix("pods-bench-")?;
        let pods = Contender::pods(&self.monitor, &folder.path().join("pods")).await;
        let pods = pods.context("build `pods`, or give --monitor PATH")?;
        let peer = match &self.firecracker {
            Some(path) => Contender::firecracker(path, &folder.path().join("peer")).await?,
            None => Contender::qemu(&folder.path().join("peer")).await?,
        };
        let machine = Machine::create(&self.kernel, folder.path()).await?;
        let _server = network::start().await?;

        let contest = Contest { machine: &machine, sides: Pair { pods: &pods, peer: &peer } };
        let mut rows = contest.boots(self.boots).await?;
        if self.firecracker.is_some() {
            rows.extend(contest.restores(self.boots).await?);
        }
        rows.extend(contest.transfers(self.rounds, self.mib).await?);
        println!("{}", report::table(["Pods", &peer.name], &rows));
        println!(
            "Medians, with the 10th and 90th percentiles; {} boots and restores, and {} rounds of transfers.",
            self.boots, self.rounds
        );
        println!("{description}.");
        Ok(())
    }
}
