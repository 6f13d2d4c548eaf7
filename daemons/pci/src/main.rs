//! `pci`: a guest's init, and the command that its blocks call.

use std::process::ExitCode;
use std::{env, io};

fn main() -> ExitCode {
    pritunl_agent::guest::pci(env::args_os(), &mut io::stdout(), &mut io::stderr()).into()
}
