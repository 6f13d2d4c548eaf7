//! Runs one confined microVM, described by JSON on standard input. See `docs/monitor.md`.

use std::error::Error;
use std::io::{self, Read, Write};
use std::process::ExitCode;

use pritunl_vmm::monitor::{self, Config, MonitorError};

/// Far more than 64 devices need.
const MAX_INPUT: u64 = 1 << 20;

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let causes: Vec<String> = causes.map(ToString::to_string).collect();
        let _ = writeln!(io::stderr(), "{}", causes.join(": ").replace('\n', "\\n"));
        monitor::FAILURE_STATUS
    }))
}

fn run() -> Result<u8, MonitorError> {
    let Some(config) = read_config()? else {
        return Ok(0);
    };
    // SAFETY: no thread has been started and no file opened.
    #[allow(unsafe_code)]
    let exit = unsafe { monitor::run(&config) }?;
    Ok(monitor::status_of(exit))
}

/// `None` if the parent went away without a word.
fn read_config() -> Result<Option<Config>, MonitorError> {
    let mut json = Vec::new();
    let read = io::stdin().take(MAX_INPUT + 1).read_to_end(&mut json);
    match read.map_err(MonitorError::Config)? as u64 {
        0 => Ok(None),
        1..=MAX_INPUT => Config::from_json(&json).map(Some),
        _ => Err(MonitorError::Config(io::Error::other("it is over 1 MiB"))),
    }
}
