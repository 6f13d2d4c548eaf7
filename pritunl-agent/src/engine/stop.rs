//! The steps of a graceful stop.

use std::time::{Duration, Instant};

use super::run::Verdict;
use super::{Engine, Executor, after};

/// How long the running block has to finish after it, perhaps, typed `reboot`.
const FINISH_GRACE: Duration = Duration::from_secs(1);
/// How long an interrupted block has to clean up.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    /// The running block is interrupted at this time, and then awaited.
    Interrupt { at: Option<Instant> },
    /// `stop` blocks run. Those with no timeout of their own share this deadline.
    Blocks { until: Instant },
    /// Services were asked to end, and are killed at this time.
    Services { kill_at: Instant },
}

impl<E: Executor> Engine<E> {
    /// Starts no more blocks, because a stop is coming. The running one gets a moment to finish,
    /// so that an `initial` block which ends in `reboot` does not run again at every boot.
    pub fn wind_down(&mut self, now: Instant) {
        self.finish_by.get_or_insert(now + FINISH_GRACE);
    }

    /// Interrupts the run in progress, runs the `stop` blocks, and then ends the services.
    pub fn stop(&mut self, now: Instant) {
        if self.stop.is_none() {
            self.stop = Some(Stop::Interrupt { at: Some(self.finish_by.unwrap_or(now)) });
            self.run = None;
            self.reload_queued = false;
            self.retry_queued = false;
            self.test_queued = None;
            self.services.iter_mut().for_each(|service| service.retire());
        }
        self.advance(now);
    }

    /// Once the `stop` blocks have run and services have been asked to end, the time at which
    /// whatever remains should be killed.
    pub fn kill_at(&self) -> Option<Instant> {
        match self.stop {
            Some(Stop::Services { kill_at }) => Some(kill_at),
            _ => None,
        }
    }

    /// Whether a stop has come to its end, with no job left.
    pub fn is_stopped(&self) -> bool {
        self.kill_at().is_some() && self.services.iter().all(|service| service.job().is_none())
    }

    pub(super) fn advance_stop(&mut self, now: Instant) {
        if let Some(Stop::Interrupt { at }) = self.stop {
            match &mut self.current {
                Some(current) if at.is_some_and(|at| at <= now) => {
                    self.stop = Some(Stop::Interrupt { at: None });
                    if current.verdict == Verdict::Open {
                        current.verdict = Verdict::Interrupted;
                        let grace = INTERRUPT_GRACE.min(self.stop_timeout);
                        current.limit = Some((now + grace, String::new()));
                        self.jobs.executor.terminate(current.job);
                    }
                }
                Some(_) => {}
                None => {
                    self.run = Some(self.stop_run());
                    self.stop = Some(Stop::Blocks { until: after(now, self.stop_timeout) });
                }
            }
        }
        if let Some(Stop::Blocks { .. }) = self.stop {
            self.start_next_block(now);
            if self.run.is_none() {
                let kill_at = after(now, self.stop_timeout);
                self.stop = Some(Stop::Services { kill_at });
                for service in &mut self.services {
                    service.terminate(&mut self.jobs.executor, kill_at);
                }
            }
        }
    }
}
