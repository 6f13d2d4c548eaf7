//! Builds and runs the simulation.

use anyhow::Result;
use xshell::{Shell, cmd};

/// Only with this flag can tokio be seeded. It would rebuild everything, so it gets its own folder.
pub(crate) fn run(shell: &Shell, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Result<()> {
    let build = ["--locked", "--profile=simulation", "--target-dir=target/simulation"];
    let run = cmd!(shell, "cargo run --package pods-simulation {build...} -- {arguments...}");
    Ok(run.env("RUSTFLAGS", "--cfg tokio_unstable").run()?)
}
