//! The shipped programs, with full machines. `cargo xtask` provides their kernel and their disks.

#[allow(dead_code)]
#[path = "../common/browser.rs"]
mod browser;
#[path = "../common/builds.rs"]
mod builds;
mod cloud;
#[path = "../common/conformance.rs"]
mod conformance;
#[path = "../common/disks.rs"]
mod disks;
#[path = "../common/images.rs"]
mod images;
#[allow(dead_code)]
#[path = "../common/lab.rs"]
mod lab;
mod machines;
mod package;
#[path = "../common/runs.rs"]
mod runs;
#[path = "../common/systemd.rs"]
mod systemd;

const RUNTIME: &str = "qemu";
