//! Development chores: `cargo xtask --help`.

mod checks;
mod fuzz;
mod packages;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Debug, Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Install what the tests need, then lint and test everything, as CI does
    Ci,
    /// `ci`, and then what is too slow for it: the release build's tests, and fuzzing
    Full,
    /// Run each fuzz target
    Fuzz {
        /// How long each one runs
        #[arg(long, default_value_t = 60)]
        seconds: u32,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?);
    match task {
        Task::Ci => checks::ci(&shell),
        Task::Full => {
            checks::ci(&shell)?;
            checks::release_build(&shell)?;
            fuzz::run(&shell, 30)
        }
        Task::Fuzz { seconds } => fuzz::run(&shell, seconds),
    }
}
