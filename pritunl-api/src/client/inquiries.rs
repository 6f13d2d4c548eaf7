//! Questions about a unit, and about a running deployment.

use hyper::Method;

use super::{Client, ClientError};
use crate::bodies::{BlockList, Diff};
use crate::{BlockResult, Consumption, Explanation, Graph, Reach, UnitSource};

impl Client {
    /// What a reference, or a query of `pci get`, comes to for a unit or a deployment.
    pub async fn explain(&self, target: &str, reference: &str) -> Result<Explanation, ClientError> {
        self.scoped(Method::GET, &["units", target, "explain"])
            .query("reference", Some(reference))
            .receive()
            .await
    }

    /// Which rules admit or drop traffic, which is written `PORT`, `PORT/udp`, `PORT/tcp6` or `icmp`.
    pub async fn reach(&self, from: &str, to: &str, port: &str) -> Result<Reach, ClientError> {
        let call = self.scoped(Method::GET, &["units", from, "reach"]);
        call.query("to", Some(to)).query("port", Some(port)).receive().await
    }

    /// Which of a pod's units refer to which, and may reach which.
    pub async fn graph(&self, pod: &str) -> Result<Graph, ClientError> {
        self.scoped(Method::GET, &["pods", pod, "graph"]).receive().await
    }

    /// A unit's file as it was last applied.
    pub async fn source(&self, unit: &str) -> Result<UnitSource, ClientError> {
        self.scoped(Method::GET, &["units", unit, "source"]).receive().await
    }

    /// A unified diff of two commits. `to` is the newest by default, and `from` the one before that.
    pub async fn diff(
        &self,
        unit: &str,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<String, ClientError> {
        let call =
            self.scoped(Method::GET, &["units", unit, "diff"]).query("from", from).query("to", to);
        call.receive().await.map(|it: Diff| it.diff)
    }

    /// How each block of the deployment with this id last went.
    pub async fn blocks(&self, deployment: &str) -> Result<Vec<BlockResult>, ClientError> {
        let call = self.scoped(Method::GET, &["deployments", deployment, "blocks"]);
        call.receive().await.map(|it: BlockList| it.blocks)
    }

    /// Runs the `test` blocks of the deployment with this id, and says how each went.
    pub async fn test(&self, deployment: &str) -> Result<Vec<BlockResult>, ClientError> {
        let call = self.for_real(Method::POST, &["deployments", deployment, "test"])?;
        call.receive().await.map(|it: BlockList| it.blocks)
    }

    /// What the deployment with this id uses of its node.
    pub async fn consumption(&self, deployment: &str) -> Result<Consumption, ClientError> {
        self.scoped(Method::GET, &["deployments", deployment, "consumption"]).receive().await
    }
}
