//! Development chores: `cargo xtask --help`.

// An integration test would have cargo replace this program while it runs CI.
mod api;
#[cfg(test)]
mod architecture;
mod checks;
mod debian_image;
mod distribution;
mod fuzz;
mod kvm_tests;
mod packages;
mod rig;
mod simulation;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Debug, Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Install what the tests need, then lint and test everything, as CI does
    Ci,
    /// `ci`, and then what is too slow for it: the release build's tests, slow tests and fuzzing
    Full,
    /// Record the public API in `promises/`, after adding to it
    Api,
    /// Build a Debian package, and print where it is
    Deb,
    /// Run each fuzz target
    Fuzz {
        /// How long each one runs
        #[arg(long, default_value_t = 60)]
        seconds: u32,
        /// Only these
        targets: Vec<String>,
    },
    /// Run the simulation: `run [--seeds N]`, `trace SEED` or `plant`
    Simulate {
        #[arg(default_value = "run", trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run a command where KVM can boot Linux: in an emulated machine, unless this one will do
    Rig {
        #[command(flatten)]
        options: rig::Options,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    RigAgent,
}

fn main() -> Result<ExitCode> {
    let task = Task::parse();
    let shell = Shell::new()?;
    if !matches!(task, Task::Rig { .. } | Task::RigAgent) {
        shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?);
    }
    match task {
        Task::Ci => checks::ci(&shell),
        Task::Full => {
            checks::ci(&shell)?;
            checks::lint_libraries(&shell)?;
            simulation::run(&shell, &["plant"])?;
            checks::slow(&shell)?;
            fuzz::run(&shell, 30, &[])
        }
        Task::Api => api::record(&shell),
        Task::Deb => {
            let package = distribution::release_deb(&shell)?;
            Ok(writeln!(std::io::stdout(), "{}", package.display())?)
        }
        Task::Simulate { arguments } => simulation::run(&shell, &arguments),
        Task::Fuzz { seconds, targets } => fuzz::run(&shell, seconds, &targets),
        Task::Rig { options, command } => {
            return Ok(rig::exit_code(rig::run(&shell, &command, &options)?).into());
        }
        Task::RigAgent => rig::agent::serve(),
    }?;
    Ok(ExitCode::SUCCESS)
}
