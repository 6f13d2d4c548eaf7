//! Requests about the whole cluster, which an organisation's token may not make.

use hyper::Method;
use pritunl_spec::Sensitive;

use super::transport::Call;
use super::{Client, ClientError};
use crate::bodies::{Grant, NewToken, NodeList, TokenList};
use crate::{Caller, Login, NodeStatus, Outcome, TokenStatus};

impl Client {
    /// Every node, by name.
    pub async fn nodes(&self) -> Result<Vec<NodeStatus>, ClientError> {
        self.call(Method::GET, &["nodes"]).receive().await.map(|it: NodeList| it.nodes)
    }

    /// Moves a node's deployments to others, and gives it no new ones.
    pub async fn drain_node(&self, name: &str) -> Result<Outcome, ClientError> {
        self.administer(Method::POST, &["nodes", name, "drain"]).receive().await
    }

    /// Lets a drained node take deployments again.
    pub async fn resume_node(&self, name: &str) -> Result<Outcome, ClientError> {
        self.administer(Method::POST, &["nodes", name, "resume"]).receive().await
    }

    /// Forgets a node that is gone for good.
    pub async fn remove_node(&self, name: &str) -> Result<Outcome, ClientError> {
        self.administer(Method::DELETE, &["nodes", name]).receive().await
    }

    /// Waits until the daemon has heard of a revision, and none of its own guests has a reload running
    /// or due. It is `false` if that takes over ten seconds.
    pub async fn settle(&self, revision: u64) -> Result<bool, ClientError> {
        self.call(Method::POST, &["daemon", "settle"])
            .query("revision", Some(revision))
            .receive()
            .await
    }

    /// Who the daemon takes this client for.
    pub async fn caller(&self) -> Result<Caller, ClientError> {
        self.call(Method::GET, &["caller"]).receive().await
    }

    /// A way into the console, with this client's own rights.
    pub async fn login(&self) -> Result<Login, ClientError> {
        self.call(Method::POST, &["logins"]).receive().await
    }

    /// Every token, by name.
    pub async fn tokens(&self) -> Result<Vec<TokenStatus>, ClientError> {
        self.call(Method::GET, &["tokens"]).receive().await.map(|it: TokenList| it.tokens)
    }

    /// Makes a token for one organisation, or else for the whole cluster, and returns its secret.
    /// That cannot be read again.
    pub async fn create_token(
        &self,
        name: &str,
        organization: Option<&str>,
        read_only: bool,
    ) -> Result<Sensitive, ClientError> {
        self.refuse_dry_run()?;
        let grant = Grant { organization: organization.map(str::to_owned), read_only };
        let made = self.call(Method::POST, &["tokens", name]).json(&grant)?.receive().await;
        made.map(|it: NewToken| Sensitive::new(it.token))
    }

    /// Ends a token, and the commands and streams that were begun with it.
    pub async fn revoke_token(&self, name: &str) -> Result<(), ClientError> {
        self.refuse_dry_run()?;
        self.call(Method::DELETE, &["tokens", name]).send().await.map(drop)
    }

    fn administer(&self, method: Method, segments: &[&str]) -> Call<'_> {
        self.call(method, segments).query("dry_run", self.dry_run.then_some(true))
    }
}
