//! What runs in a guest: the real executor, init, and the `pci` commands.

mod backlog;
mod capture;
mod cli;
mod client;
pub(crate) mod executor;
pub(crate) mod init;
mod poll;
pub(crate) mod probe;
pub(crate) mod process;
pub(crate) mod signals;

pub use cli::pci;
pub use client::Client;
pub use executor::ProcessExecutor;
