//! Tests with real guests. They need KVM: run them under `cargo xtask rig`.

mod bare;
mod devices;
mod harness;
#[path = "../support/images.rs"]
mod images;
#[path = "../support/initramfs.rs"]
mod initramfs;
mod linux;
mod snapshots;
#[path = "../support/transcript.rs"]
mod transcript;
