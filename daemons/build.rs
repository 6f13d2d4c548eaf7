//! Builds `pci` and `pods-monitor` as static programs, for `pods` and `podsd` to carry.
//!
//! They need flags and a profile of their own, which only a second cargo can give them.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const PROGRAMS: [&str; 2] = ["pci", "pods-monitor"];

/// What they are built from.
const SOURCES: [&str; 12] = [
    "monitor/src",
    "monitor/Cargo.toml",
    "../pritunl-vmm/src",
    "../pritunl-vmm/Cargo.toml",
    "pci/src",
    "pci/Cargo.toml",
    "../pritunl-agent/src",
    "../pritunl-agent/Cargo.toml",
    "../pritunl-resolve/src",
    "../pritunl-spec/src",
    "../Cargo.toml",
    "../Cargo.lock",
];

fn main() -> Result<(), Box<dyn Error>> {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    // One folder serves every profile, so they are built once. Cargo tags its own target folder.
    let is_target_folder = |folder: &&Path| folder.join("CACHEDIR.TAG").exists();
    let folder = out.ancestors().find(is_target_folder).unwrap_or(&out).join("pci");

    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--quiet", "--profile", "guest", "--target", &target])
        .args(PROGRAMS.iter().flat_map(|program| ["--package", program]))
        .arg("--target-dir")
        .arg(&folder)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !status.success() {
        return Err(
            "cannot build the static programs, which need the C library's static archive, libc.a"
                .into(),
        );
    }
    let built = folder.join(target).join("guest");
    for program in PROGRAMS {
        std::fs::copy(built.join(program), out.join(program))?;
    }
    Ok(())
}
