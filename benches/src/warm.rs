//! Pods beside itself: microVMs that are clones, and ones that boot.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use tempfile::TempDir;
use tokio::process::Command;

use crate::host::output_of;
use crate::isolation::unless_interrupted;
use crate::pods::Pods;
use crate::processes::Processes;
use crate::programs::{self, Program};
use crate::report::{self, Pair, Row, Target};
use crate::setup::{Setup, after_clean_up};
use crate::turns::take_turns;

/// Among the copies.
const KERNEL: &str = "/usr/vmlinux";
const GUESTS: u32 = 20;

/// Guests report their free pages after two seconds.
const SETTLING: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Measure {
    Start,
    Memory,
}

pub(crate) async fn run(setup: &Setup, measure: Measure) -> Result<ExitCode> {
    let compare = async |program: PathBuf, state: PathBuf| {
        let (_copies, program) = use_copies_of_files(&program).await?;
        let kernel = std::env::var_os("PODS_KERNEL").context("PODS_KERNEL names no kernel")?;
        programs::copy(Path::new(&kernel), Path::new(KERNEL))?;
        let options = ["--cold-starts", "--runtime=microvm", "--kernel", KERNEL];
        let warm = Pods::start_with(&program, &state.join("warm"), &options[1..]).await?;
        let beside_cold = async {
            let cold = Pods::start_with(&program, &state.join("cold"), &options).await?;
            let sides = Pair { pods: &warm, peer: &cold };
            let row = match measure {
                Measure::Start => unless_interrupted(start(sides, setup.rounds)).await,
                Measure::Memory => unless_interrupted(memory(sides, setup.rounds)).await,
            };
            after_clean_up(row, cold.stop().await)
        };
        let row = after_clean_up(beside_cold.await, warm.stop().await)?;
        Ok(report::table(["Pods", "Pods, cold"], &[row]))
    };
    setup.run(compare).await
}

/// Puts copies over `/usr` and `/etc`, in this mount namespace. The rig's clock leaps whenever one
/// of the host's own files is opened. Returns where `pods` now is.
async fn use_copies_of_files(pods: &Path) -> Result<(TempDir, PathBuf)> {
    let copies = TempDir::with_prefix("pods-bench-")?;
    let programs = ["bash", "sleep", "rm", "/sbin/mkfs.ext4"].map(Path::new);
    for program in programs.into_iter().chain([pods]) {
        Program::install(program, &copies.path().join("usr")).await?;
    }
    output_of(Command::new("cp").args(["--archive", "/etc"]).arg(copies.path())).await?;
    for name in ["usr", "etc"] {
        let (copy, place) = (copies.path().join(name), Path::new("/").join(name));
        mount(Some(&copy), &place, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
    }
    Ok((copies, Path::new("/usr/bin").join(pods.file_name().unwrap_or_default())))
}

async fn start(sides: Pair<&Pods>, rounds: u32) -> Result<Row> {
    take_turns(
        "microVM, apply to first block's first line",
        Target::RatioAtMost(0.2),
        rounds,
        async |name| {
            eprintln!("{name}");
            sides.pods.time_first_line_and_remove(name).await
        },
        async |name| sides.peer.time_first_line_and_remove(name).await,
    )
    .await
}

async fn memory(sides: Pair<&Pods>, readings: u32) -> Result<Row> {
    eprintln!("measuring the memory of {GUESTS} guests");
    sides.pods.run("idle", GUESTS).await?;
    sides.peer.run("idle", GUESTS).await?;
    let mut samples = Pair::<Vec<f64>>::default();
    for _ in 0..readings {
        tokio::time::sleep(SETTLING).await;
        samples.push(memory_of_guests(sides.pods).await?, memory_of_guests(sides.peer).await?);
    }
    let measure = format!("proportional memory (PSS) of {GUESTS} idle microVMs");
    Ok(Row { measure, unit: " MiB", decimals: 0, samples, target: Target::RatioAtMost(0.25) })
}

async fn memory_of_guests(pods: &Pods) -> Result<f64> {
    let daemon = pods.client.daemon().await?.pid.try_into()?;
    let monitors = Processes::all()?.split_at(daemon).0.named("pods-monitor");
    ensure!(monitors.count() == GUESTS as usize, "{} monitors are running", monitors.count());
    Ok(monitors.memory()?.proportional)
}
