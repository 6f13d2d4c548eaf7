//! Carries serial output to the embedder's writer, on a thread of its own so that a slow writer
//! never holds up the guest.

use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::lock;

/// Output beyond this much backlog is dropped.
const BACKLOG: usize = 256 * 1024;
/// Bytes arrive one at a time; gathering a line saves a wake-up and a write for each.
const GATHER: Duration = Duration::from_millis(2);
/// How long after the guest's end the writer may take over what is left.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    backlog: Vec<u8>,
    has_line: bool,
    /// Set once the guest can write no more: when to give up on the writer.
    deadline: Option<Instant>,
    writer_dropped: bool,
}

pub(crate) struct Console {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Console {
    pub(crate) fn start(writer: Box<dyn Write + Send>) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().name("console".into()).spawn(move || {
            theirs.copy_to(writer);
            lock(&theirs.state).writer_dropped = true;
            theirs.changed.notify_all();
        })?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub(crate) fn feed(&self) -> Feed {
        Feed(Arc::clone(&self.shared))
    }

    /// Ends the output, and returns whether the writer took all of it in time.
    pub(crate) fn finish(&self) -> bool {
        let patience = self.shared.close().saturating_duration_since(Instant::now());
        let state = lock(&self.shared.state);
        let waited = self.shared.changed.wait_timeout_while(state, patience, |s| !s.writer_dropped);
        waited.unwrap_or_else(PoisonError::into_inner).0.writer_dropped
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // A thread stuck in the embedder's writer cannot be ended. It goes when that call returns.
        if self.finish()
            && let Some(thread) = self.thread.take()
        {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn close(&self) -> Instant {
        let deadline = *lock(&self.state).deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        self.changed.notify_all();
        deadline
    }

    fn copy_to(&self, mut writer: Box<dyn Write + Send>) {
        let mut batch = Vec::new();
        loop {
            let open = |state: &mut State| state.deadline.is_none();
            let state =
                self.changed.wait_while(lock(&self.state), |s| open(s) && s.backlog.is_empty());
            let state = state.unwrap_or_else(PoisonError::into_inner);
            let mid_line = |state: &mut State| open(state) && !state.has_line;
            let state = self.changed.wait_timeout_while(state, GATHER, mid_line);
            let (mut state, _) = state.unwrap_or_else(PoisonError::into_inner);
            if state.backlog.is_empty() {
                return;
            }
            batch.clear();
            state.has_line = false;
            mem::swap(&mut batch, &mut state.backlog);
            drop(state);
            // A failing writer loses its output, and is no reason to stop the guest.
            let _ = writer.write_all(&batch).and_then(|()| writer.flush());
        }
    }
}

/// The guest's end of the console. Writing to it neither blocks nor fails.
pub(crate) struct Feed(Arc<Shared>);

impl Feed {
    /// Lets the writer be dropped once it has taken the backlog.
    pub(crate) fn close(&self) {
        self.0.close();
    }
}

impl Write for Feed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = lock(&self.0.state);
        let held = state.backlog.len();
        if state.deadline.is_none() {
            state.backlog.extend(bytes.iter().take(BACKLOG - held));
        }
        let is_first_line = bytes.contains(&b'\n') && !mem::replace(&mut state.has_line, true);
        drop(state);
        if held == 0 || is_first_line {
            self.0.changed.notify_all();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_writer_costs_a_bounded_backlog_and_does_not_block_drop() {
        let (mut reader, writer) = io::pipe().unwrap();
        let console = Console::start(Box::new(writer)).unwrap();
        let mut feed = console.feed();
        for _ in 0..64 {
            feed.write_all(&[b'x'; 65536]).unwrap();
        }
        drop(console);
        let kept = io::copy(&mut reader, &mut io::sink()).unwrap();
        assert!((BACKLOG as u64..=3 * BACKLOG as u64).contains(&kept), "{kept}");
    }
}
