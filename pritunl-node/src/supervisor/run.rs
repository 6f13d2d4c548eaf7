//! The guest of a run, which boots once and never again.

use std::time::Duration;

use pritunl_agent::Status;
use pritunl_control::{ControlError, KEPT_OUTPUT_BYTES, Verdict};
use tokio::time::timeout;

use super::{Ending, Supervisor};
use crate::Guest;
use crate::board::Progress;
use crate::error::chain;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// `None` until its blocks are through.
pub(super) fn verdict_of(status: &Status) -> Option<Verdict> {
    status.judged.as_ref()?;
    Some(match (&status.fault, status.failures.first()) {
        (Some(fault), _) => Verdict::not_started(fault),
        (_, Some(it)) => {
            Verdict::Failed(it.exit_code(), format!("the block at line {}: {}", it.line, it.reason))
        }
        _ => Verdict::Succeeded,
    })
}

fn cancelled(why: &str) -> Option<Verdict> {
    Some(Verdict::Cancelled(why.to_owned()))
}

impl Supervisor {
    pub(super) fn is_run(&self) -> bool {
        self.orders.borrow().deployment.run.is_some()
    }

    /// Returns once the deployment is to be erased, or the node is shutting down.
    pub(super) async fn run_once(&mut self, adopted: Option<Box<dyn Guest>>) {
        let (id, control) = (self.orders.borrow().deployment.id, self.services.control.clone());
        if let Some(verdict) = self.see_through(adopted).await {
            self.progress.send_replace(Progress::default());
            let output = self.last_output().await;
            self.insist(|| control.run_ended(id, &verdict, &output)).await;
            self.services.board.caught_up(control.world().revision()).await;
        }
        while !self.is_leaving() {
            self.orders_changed().await;
        }
    }

    /// `None` leaves a run that has not begun to the next daemon, or to the verdict that it has.
    async fn see_through(&mut self, mut adopted: Option<Box<dyn Guest>>) -> Option<Verdict> {
        let (id, control) = (self.orders.borrow().deployment.id, self.services.control.clone());
        let has_begun = control.world().run_in(id).is_some_and(|it| it.started.is_some());
        // One that has not begun was never told what to mount, and has nothing to lose.
        if let Some(guest) = adopted.take_if(|_| !has_begun) {
            guest.finish().await;
        }
        let (guest, boot) = match adopted {
            Some(guest) => (guest, self.orders.borrow().boot.clone()),
            None if has_begun => return cancelled("its guest was gone when its daemon started"),
            None if self.is_leaving() => return None,
            None => match self.boot().await {
                Ok(booted) => booted,
                Err(_) if self.is_leaving() => return None,
                Err(why) => return Some(Verdict::not_started(&why)),
            },
        };
        // Stored before the guest has its blocks, so that no crash can run them twice.
        if !has_begun
            && (self.is_leaving() || self.insist(|| control.run_begins(id)).await != Some(true))
        {
            guest.finish().await;
            return None;
        }
        let ending = self.attend(guest, boot).await;
        self.verdict.take().or(match ending {
            Ending::AsOrdered if *self.shutting_down.borrow() => cancelled("its daemon stopped"),
            Ending::AsOrdered => cancelled("its guest was stopped"),
            Ending::Crashed(how) => Some(Verdict::Failed(1, format!("the guest died: {how}"))),
            _ => Some(Verdict::Failed(1, "the guest ended before its blocks did".to_owned())),
        })
    }

    /// Waits out a store that is away, unless the node is shutting down.
    async fn insist<T, F: Future<Output = Result<T, ControlError>>>(
        &mut self,
        request: impl Fn() -> F,
    ) -> Option<T> {
        loop {
            match request().await {
                Ok(answer) => return Some(answer),
                Err(error) => tracing::error!("cannot record a run: {}", chain(&error)),
            }
            if timeout(RETRY_DELAY, self.shutting_down.wait_for(|it| *it)).await.is_ok() {
                return None;
            }
        }
    }

    /// From the logs, which have what an earlier daemon heard too.
    async fn last_output(&self) -> String {
        let (mut reader, mut output) = (self.logs.source().reader(), String::new());
        reader.stop_at_present_end();
        reader.skip_to_last(2 * KEPT_OUTPUT_BYTES);
        while let Some(entries) = reader.next().await {
            let printed = entries.iter().filter(|it| !matches!(&*it.source, "pci" | "node"));
            output.extend(printed.flat_map(|it| [&it.text, "\n"]));
            output.drain(
                ..output.floor_char_boundary(output.len().saturating_sub(KEPT_OUTPUT_BYTES)),
            );
        }
        output
    }
}
