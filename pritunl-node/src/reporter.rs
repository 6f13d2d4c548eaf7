//! Carries reports to the control plane, many to a transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use pritunl_control::{Control, Id, Report};
use tokio::sync::{mpsc, oneshot};

use crate::error::chain;

const RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_BATCH: usize = 1024;

type Submission = (Report, oneshot::Sender<u64>);

#[derive(Debug, Clone)]
pub(crate) struct Reporter(mpsc::UnboundedSender<Submission>);

impl Reporter {
    /// The task ends with the last clone.
    pub(crate) fn spawn(control: Control) -> Self {
        let (sender, submissions) = mpsc::unbounded_channel();
        tokio::spawn(carry(control, submissions));
        Self(sender)
    }

    /// Returns the revision that holds the report. If the store is failing, it returns `None` and
    /// the report is sent later: guests must still be able to stop.
    pub(crate) async fn send(&self, report: Report) -> Option<u64> {
        let (receipt, stored) = oneshot::channel();
        self.0.send((report, receipt)).ok()?;
        stored.await.ok()
    }
}

async fn carry(control: Control, mut submissions: mpsc::UnboundedReceiver<Submission>) {
    let mut unsent = BTreeMap::<Id, Report>::new();
    loop {
        let mut batch = Vec::new();
        tokio::select! {
            received = submissions.recv_many(&mut batch, MAX_BATCH) => if received == 0 { return },
            () = tokio::time::sleep(RETRY_DELAY), if !unsent.is_empty() => {}
        }
        let (reports, receipts): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        unsent.extend(reports.into_iter().map(|report| (report.deployment, report)));
        match control.report(&Vec::from_iter(unsent.values().cloned())).await {
            Ok(revision) => {
                unsent.clear();
                receipts.into_iter().for_each(|receipt| _ = receipt.send(revision));
            }
            Err(error) => tracing::error!("cannot record health: {}", chain(&error)),
        }
    }
}
