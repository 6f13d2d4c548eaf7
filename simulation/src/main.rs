//! Runs the real control plane, nodes and agent on a simulated cluster: `cargo xtask simulate`.
//!
//! A seed settles every request, fault and delay. A broken promise is a panic.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod convergence;
mod daemon;
mod fate;
mod guest;
mod host;
mod line;
mod referee;
mod requests;
mod scenario;
mod scheduler;

use std::num::NonZero;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use clap::{Parser, ValueEnum};

use self::fate::{Plant, lock};

/// The most seeds that a planted fault may go unnoticed for.
const PATIENCE: u64 = 300;
/// Of the seeds, one in this many is run twice.
const REPLAYED: u64 = 50;

#[derive(Debug, Parser)]
enum Task {
    /// Run many seeds, and name those that fail
    Run {
        /// How many
        #[arg(long, default_value_t = 1000)]
        seeds: u64,
        /// The first
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Run one seed, and print all that happens
    Trace { seed: u64 },
    /// Plant faults in the simulated parts, and check that each is caught
    Plant,
}

fn main() -> ExitCode {
    let passed = match Task::parse() {
        Task::Run { seeds, from } => run(from, seeds),
        Task::Trace { seed } => scheduler::run(seed, None, true).is_ok(),
        Task::Plant => Plant::value_variants().iter().all(|plant| is_caught(*plant)),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(from: u64, seeds: u64) -> bool {
    let (next, events, failed) = (AtomicU64::new(from), AtomicU64::new(0), Mutex::new(0));
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in numbers.take_while(|seed| seed - from < seeds) {
            let play = || scheduler::run(seed, None, false);
            let why = match play() {
                Ok(story) if seed % REPLAYED == 0 && play() != Ok(story) => {
                    "it went otherwise the second time".to_owned()
                }
                Ok(story) => {
                    events.fetch_add(story.events, Ordering::Relaxed);
                    continue;
                }
                Err(why) => why,
            };
            println!("seed {seed}: {why}");
            *lock(&failed) += 1;
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let failed: u64 = *lock(&failed);
    println!("{failed} of {seeds} seeds failed; the others had {} events", events.into_inner());
    failed == 0
}

fn is_caught(plant: Plant) -> bool {
    let caught = (0..PATIENCE).find_map(|seed| {
        let why = scheduler::run(seed, Some(plant), false).err()?;
        why.contains(plant.symptom()).then_some((seed, why))
    });
    match &caught {
        Some((seed, why)) => println!("{plant:?} is caught by seed {seed}: {why}"),
        None => println!("{plant:?} went unnoticed for {PATIENCE} seeds"),
    }
    caught.is_some()
}
