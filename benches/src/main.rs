//! Benchmarks of Pods beside its peers.

#![allow(clippy::print_stdout, clippy::print_stderr)]

#[allow(dead_code)]
#[path = "../../daemons/tests/common/browser.rs"]
mod browser;
mod host;
mod images;
mod isolation;
mod monitor;
mod nomad;
mod overlay;
mod pages;
mod planner;
mod pods;
mod processes;
mod programs;
mod report;
mod runs;
mod scale;
mod schedules;
mod setup;
mod speed;
mod turns;
mod warm;
mod workload;

use std::process::ExitCode;

use clap::Parser;

/// Measures Pods and a peer in one run, and prints a Markdown table.
#[derive(Debug, Parser)]
#[command(name = "pods-bench")]
enum Comparison {
    /// `monitor`, `warm`, `clones` and `nomad`, in one table
    Speed(speed::Options),
    /// Starting a microVM as a clone, beside booting it
    Warm(setup::Setup),
    /// The memory of 20 idle clones, beside that of 20 microVMs that booted
    Clones(setup::Setup),
    /// Start-up, reload, memory and idle CPU, beside Nomad
    Nomad(nomad::Options),
    /// The monitor's boot and restore times, memory and throughput, beside Firecracker or QEMU
    Monitor(monitor::Options),
    /// The cost of a change among 200 sandboxes, beside its cost among 20
    Scale(setup::Setup),
    /// Placing 100,000 deployments on 5,000 simulated nodes, beside 10,000 on 500
    Planner(planner::Options),
    /// Throughput between guests on two nodes, beside a VXLAN set up by hand
    Overlay(setup::Setup),
    /// Pulling an image, beside skopeo and umoci; starting from 2 GB, beside 200 MB
    Images(setup::Setup),
    /// The next time of a schedule that started 20 years ago, beside one that started today
    Schedules,
    /// A daemon with 10,000 idle schedules, beside one with none; the store after 100,000 runs
    Runs(setup::Setup),
    /// Pages of the API and the console among 10,000 deployments, beside 1,000; `pods check`, beside `--version`
    Pages(setup::Setup),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Comparison::parse() {
        Comparison::Speed(options) => options.run().await,
        Comparison::Warm(setup) => warm::run(&setup, warm::Measure::Start).await,
        Comparison::Clones(setup) => warm::run(&setup, warm::Measure::Memory).await,
        Comparison::Nomad(options) => options.run().await,
        Comparison::Monitor(options) => options.run().await,
        Comparison::Scale(setup) => scale::run(&setup).await,
        Comparison::Planner(options) => options.run().await,
        Comparison::Overlay(setup) => overlay::run(&setup).await,
        Comparison::Images(setup) => images::run(&setup).await,
        Comparison::Runs(setup) => runs::run(&setup).await,
        Comparison::Pages(setup) => pages::run(&setup).await,
        Comparison::Schedules => schedules::run(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
