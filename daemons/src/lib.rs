//! The `pods` command line and the `podsd` daemon: arguments, wiring and printing.

mod cli;
mod daemon;
mod home;

use std::process::ExitCode;

use clap::Parser;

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
