//! The handle on a guest that is a process of the host's.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;

use async_trait::async_trait;
use rustix::pipe::{PipeFlags, pipe_with};

use super::folder::{AGENT_SOCKET, Folder};
use super::process::Process;
use crate::error::{Doing, blocking, chain};
use crate::{Channel, End, Guest, NodeError};

const MAX_CONSOLE_BYTES: u64 = 1 << 20;
const MAX_LAST_WORDS: usize = 400;

/// What a runtime makes of its process's exit status.
pub(crate) type Meaning = fn(ExitStatus) -> End;

#[derive(Debug)]
pub(crate) struct ProcessGuest {
    pub(crate) folder: Folder,
    pub(crate) process: Process,
    pub(crate) meaning: Meaning,
    /// These two are known only to the daemon that started the guest.
    pub(crate) helpers: Vec<Process>,
    pub(crate) console: Option<OwnedFd>,
}

/// A pipe for what init and the kernel print: the end to read and the end to write. It is read only
/// once the guest has died, and a full one blocks nobody.
pub(crate) fn console() -> Result<(OwnedFd, OwnedFd), NodeError> {
    pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).doing("make a pipe")
}

impl ProcessGuest {
    pub(crate) fn new(folder: Folder, process: Process, meaning: Meaning) -> Self {
        Self { folder, process, meaning, helpers: Vec::new(), console: None }
    }

    pub(crate) fn end(self) -> End {
        let folder = self.folder.clone();
        let end = self.kill();
        if let Err(error) = folder.release() {
            tracing::error!("{}", chain(&error));
        }
        end
    }

    /// Leaves its berth, for another process to take.
    pub(crate) fn kill(self) -> End {
        let end = self.process.end().map_or(End::Died("it ended".to_owned()), self.meaning);
        self.helpers.iter().for_each(|helper| _ = helper.end());
        let mut printed = Vec::new();
        if let Some(console) = self.console {
            let _ = File::from(console).take(MAX_CONSOLE_BYTES).read_to_end(&mut printed);
        }
        match (end, last_words(&String::from_utf8_lossy(&printed))) {
            (End::Died(how), words) if !words.is_empty() => End::Died(format!("{how}: {words}")),
            (end, _) => end,
        }
    }
}

/// The lines that end with a kernel's panic, and not the trace after it; or else the last ones.
pub(crate) fn last_words(printed: &str) -> String {
    let mut lines: Vec<_> = printed.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
    lines.truncate(
        lines.iter().position(|it| it.contains("Kernel panic")).map_or(lines.len(), |it| it + 1),
    );
    let words = lines[lines.len().saturating_sub(3)..].join("; ").replace(char::is_control, " ");
    words[words.ceil_char_boundary(words.len().saturating_sub(MAX_LAST_WORDS))..].to_owned()
}

#[async_trait]
impl Guest for ProcessGuest {
    async fn connect(&self) -> Result<Box<dyn Channel>, NodeError> {
        Ok(Box::new(self.folder.connect(AGENT_SOCKET).await?))
    }

    async fn ended(&self) {
        self.process.ended().await;
    }

    async fn finish(self: Box<Self>) -> End {
        blocking(move || Ok(self.end())).await.unwrap_or_else(|error| End::Died(chain(&error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_words_end_with_the_panic() {
        let printed =
            "a\r\nb\r\n\r\npci: cannot mount\r\nKernel panic - no init\r\nCall Trace:\r\n";
        assert_eq!(last_words(printed), "b; pci: cannot mount; Kernel panic - no init");
        assert_eq!(last_words(&"é".repeat(999)).len(), MAX_LAST_WORDS);
        assert_eq!(last_words("\u{1b}[2J"), " [2J");
    }
}
