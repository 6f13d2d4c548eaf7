//! Builds `pci` as a static program, for `pods` and `podsd` to carry.
//!
//! It needs flags and a profile of its own, which only a second cargo can give it.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folders that `pci` is built from, beside this package's.
const SOURCES: [&str; 8] = [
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
    // One folder serves every profile, so `pci` is built once. Cargo tags its own target folder.
    let is_target_folder = |folder: &&Path| folder.join("CACHEDIR.TAG").exists();
    let folder = out.ancestors().find(is_target_folder).unwrap_or(&out).join("pci");

    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--quiet", "--package", "pci", "--profile", "guest", "--target", &target])
        .arg("--target-dir")
        .arg(&folder)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !status.success() {
        return Err("cannot build pci; it needs the C library's static archive, libc.a".into());
    }
    std::fs::copy(folder.join(target).join("guest/pci"), out.join("pci"))?;
    Ok(())
}
