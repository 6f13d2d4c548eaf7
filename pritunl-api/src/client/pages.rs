//! Listings that come a page at a time, and the stream that says when to read them again.

use futures_util::stream::BoxStream;
use hyper::Method;

use super::{Client, ClientError};
use crate::bodies::{AuditList, DeploymentList, PodList, UnitList};
use crate::{AuditEntry, DeploymentStatus, Page, Paging, PodStatus, UnitStatus, Update};

impl Client {
    /// The organisation's pods, by name.
    pub async fn pods(&self, paging: &Paging) -> Result<Page<PodStatus>, ClientError> {
        self.scoped(Method::GET, &["pods"]).paged(paging).receive::<PodList>().await.map(Page::from)
    }

    /// One of them.
    pub async fn pod(&self, name: &str) -> Result<PodStatus, ClientError> {
        self.scoped(Method::GET, &["pods", name]).receive().await
    }

    /// The units of one pod or of all, by pod and name, without their deployments.
    pub async fn units(
        &self,
        pod: Option<&str>,
        paging: &Paging,
    ) -> Result<Page<UnitStatus>, ClientError> {
        let call = self.scoped(Method::GET, &["units"]).query("pod", pod).paged(paging);
        call.receive::<UnitList>().await.map(Page::from)
    }

    /// A unit's deployments, oldest first.
    pub async fn deployments(
        &self,
        unit: &str,
        paging: &Paging,
    ) -> Result<Page<DeploymentStatus>, ClientError> {
        let call = self.scoped(Method::GET, &["units", unit, "deployments"]).paged(paging);
        call.receive::<DeploymentList>().await.map(Page::from)
    }

    /// The audit trail of the node that is asked, newest first.
    pub async fn audit(&self, paging: &Paging) -> Result<Page<AuditEntry>, ClientError> {
        self.call(Method::GET, &["audit"])
            .paged(paging)
            .receive::<AuditList>()
            .await
            .map(Page::from)
    }

    /// An update now, with nothing in it, and then one for each change. Changes that come faster
    /// than they are read are merged.
    pub async fn watch(
        &self,
    ) -> Result<BoxStream<'static, Result<Update, ClientError>>, ClientError> {
        self.scoped(Method::GET, &["watch"]).lines().await
    }
}
