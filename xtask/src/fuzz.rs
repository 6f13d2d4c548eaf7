//! Runs the fuzz targets on a stable toolchain.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// What libFuzzer needs to see coverage. Naming the target keeps it from build scripts.
const FLAGS: &str = "--cfg fuzzing -Cdebug-assertions -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

pub(crate) fn run(shell: &Shell, seconds: u32) -> Result<()> {
    let host = cmd!(shell, "rustc --print host-tuple").read()?;
    let place = ["--manifest-path", "fuzz/Cargo.toml", "--target-dir", "target/fuzz"];
    cmd!(shell, "cargo build --release --target {host} {place...}")
        .env("RUSTFLAGS", FLAGS)
        .run()?;

    let limit = format!("-max_total_time={seconds}");
    for seeds in shell.read_dir("fuzz/corpus")? {
        let name = seeds.file_name().context("a corpus has no name")?;
        // New inputs go to the first folder, so the committed seeds stay as they are.
        let grown = shell.create_dir(std::path::Path::new("target/fuzz/corpus").join(name))?;
        let options = ["-verbosity=0", "-print_final_stats=1", "-artifact_prefix=target/fuzz/"];
        cmd!(shell, "target/fuzz/{host}/release/{name} {limit} {options...} {grown} {seeds}")
            .run()?;
    }
    Ok(())
}
