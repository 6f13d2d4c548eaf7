//! The `pods` command line, the `podsd` daemon and the `pods-cni` plugin: arguments, wiring and printing.
//!
//! A program that embeds the whole platform needs two things from here beside the libraries: the
//! static programs that run guests, and [`server`]. `examples/whole_platform.rs` is one.

mod cli;
mod daemon;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod home;

use std::process::ExitCode;

use clap::Parser;

pub use self::daemon::server;

/// `pci`, the guests' agent, for [`pritunl_node::StaticProgram::install`].
pub static AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pci"));
/// `pods-monitor`, which runs a microVM, for the same.
pub static MONITOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pods-monitor"));

/// The `pods` program.
#[doc(hidden)]
pub fn pods() -> ExitCode {
    cli::exit_status(cli::Arguments::parse().run())
}

/// The `podsd` program.
#[doc(hidden)]
pub fn podsd() -> ExitCode {
    cli::exit_status(daemon::Arguments::parse().run().map(|()| ExitCode::SUCCESS))
}

/// The `pods-cni` program.
#[doc(hidden)]
pub fn pods_cni() -> ExitCode {
    cli::exit_status(cli::cni::run())
}
