//! One guest in a confined process of its own.

mod config;
mod status;

pub use config::{Config, Disk, Net, Seccomp, Share, Vsock};
pub use status::exit_of;
