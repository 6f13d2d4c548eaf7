//! Follows a guest's console, line by line.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// Only a hung guest takes this long, even on an emulated and busy host.
pub(crate) const PATIENCE: Duration = Duration::from_secs(240);

pub(crate) struct Transcript {
    lines: Receiver<String>,
    seen: String,
}

impl Transcript {
    pub(crate) fn follow(console: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(console).split(b'\n').map_while(Result::ok);
            lines
                .map(|line| String::from_utf8_lossy(&line).trim_end().to_owned())
                .try_for_each(|line| sender.send(line))
        });
        Self { lines, seen: String::new() }
    }

    /// Waits for the next line that holds `marker`, and returns what follows it, trimmed.
    #[track_caller]
    pub(crate) fn expect(&mut self, marker: &str) -> String {
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            self.seen.extend([&line, "\n"]);
            if let Some((_, rest)) = line.split_once(marker) {
                return rest.trim().to_owned();
            }
        }
        panic!("the guest never said {marker:?}, only:\n{}", self.seen);
    }
}
