//! Waiting for deployments.

use std::collections::BTreeSet;

use hyper::Method;

use super::{Client, ClientError};
use crate::{DeploymentStatus, Outlook, Status};

impl Client {
    /// Waits until each of these deployments is healthy or gone, and the reloads that they caused
    /// have run. `progress` sees each status on the way.
    ///
    /// It fails with [`ClientError::Unhealthy`] as soon as one cannot succeed.
    pub async fn wait(
        &self,
        deployments: &[String],
        mut progress: impl FnMut(&Status),
    ) -> Result<Status, ClientError> {
        let ids: BTreeSet<_> = deployments.iter().map(String::as_str).collect();
        let mut status = self.status().await?;
        let mut settled = false;
        loop {
            progress(&status);
            let having = |outlook| -> Vec<_> {
                let wanted = status.deployments().filter(|it| ids.contains(it.id.as_str()));
                wanted.filter(|it| it.outlook == outlook).cloned().collect()
            };
            let (failed, failing) = (having(Outlook::Failed), having(Outlook::Failing));
            if !failed.is_empty() {
                return Err(ClientError::Unhealthy(failed));
            }
            // Any deployment that is still starting may be the peer that a failing one needs.
            let could_mend = !failing.is_empty()
                && status.deployments().any(|it| it.outlook == Outlook::Pending);
            if could_mend || !having(Outlook::Pending).is_empty() {
                (status, settled) = (self.status_after(status.revision).await?, false);
            } else if !settled {
                self.call(Method::POST, &["daemon", "settle"]).send().await?;
                (status, settled) = (self.status().await?, true);
            } else if failing.is_empty() {
                return Ok(status);
            } else {
                return Err(ClientError::Unhealthy(failing));
            }
        }
    }
}

pub(super) fn describe(unhealthy: &[DeploymentStatus]) -> String {
    let line = |it: &DeploymentStatus| {
        format!("{} is unhealthy: {}", it.name, it.detail.as_deref().unwrap_or("no reason given"))
    };
    unhealthy.iter().map(line).collect::<Vec<_>>().join("\n")
}
