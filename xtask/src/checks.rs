//! What CI runs.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::packages;

/// The libraries whose seams must build without their backends.
const WITH_FEATURES: [&str; 6] = [
    "pritunl-spec",
    "pritunl-agent",
    "pritunl-net",
    "pritunl-control",
    "pritunl-node",
    "pritunl-api",
];

pub(crate) fn ci(shell: &Shell) -> Result<()> {
    packages::install(shell, packages::FOR_TESTS)?;
    lint_rust(shell)?;
    lint_python(shell)?;
    Ok(cmd!(shell, "cargo test --locked --workspace --no-fail-fast").run()?)
}

/// The end-to-end tests again, on the programs as they ship.
pub(crate) fn release_build(shell: &Shell) -> Result<()> {
    Ok(cmd!(shell, "cargo test --locked --release --package pods --test end_to_end").run()?)
}

fn lint_rust(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    for library in WITH_FEATURES {
        cmd!(shell, "cargo clippy --package {library} --no-default-features -- --deny warnings")
            .run()?;
    }
    let fuzz = &["--manifest-path", "fuzz/Cargo.toml"];
    cmd!(shell, "cargo fmt {fuzz...} --check").run()?;
    cmd!(shell, "cargo clippy {fuzz...} --target-dir target -- --deny warnings").run()?;
    let libraries = cmd!(shell, "cargo doc --workspace --no-deps --lib --exclude pods");
    Ok(libraries.env("RUSTDOCFLAGS", "--deny warnings").run()?)
}

fn lint_python(shell: &Shell) -> Result<()> {
    let linters = packages::python_linters(shell)?;
    let sources = "pritunl-agent/src";
    cmd!(shell, "{linters}/bin/ruff check --no-cache .").run()?;
    let mypy = cmd!(shell, "python3 -m mypy --strict --cache-dir target/mypy {sources}");
    Ok(mypy.env("PYTHONPATH", &linters).run()?)
}
