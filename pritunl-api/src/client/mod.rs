//! Talks to a daemon.

mod appliances;
mod cluster;
mod disks;
mod images;
mod inquiries;
mod pages;
#[cfg(feature = "tls")]
pub(crate) mod remote;
mod runs;
mod socket;
pub(crate) mod transport;
mod wait;

use std::io;
use std::path::PathBuf;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use hyper::Method;
use pritunl_spec::Sensitive;

#[cfg(feature = "tls")]
pub use self::remote::Remote;
use self::transport::{Call, Endpoint};
use crate::bodies::{ByHand, Count, EventList, Tags, ToCommit};
use crate::{
    Backup, CommitContents, Commits, Daemon, DeploymentStatus, Event, ExecInput, ExecOutput,
    ExecRequest, LogLine, LogOptions, Outcome, PodUpload, Problem, RolloutOptions, Status,
    UnitStatus, frames,
};

/// A client for one organisation. A `target` is `[POD:]UNIT[/N]`, and a `unit` the same without `/N`.
#[derive(Debug, Clone)]
pub struct Client {
    endpoint: Endpoint,
    organization: String,
    dry_run: bool,
    revision: Option<u64>,
}

/// A request that did not succeed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// Nothing listens on the socket.
    #[error("no daemon is running")]
    NoDaemon,
    /// No connection could be made to a daemon's address.
    #[error("cannot reach {address}")]
    #[non_exhaustive]
    Unreachable {
        /// Its host and port.
        address: String,
        /// The cause.
        source: io::Error,
    },
    /// One end would not take the other's certificate.
    #[error("{0}")]
    Untrusted(String),
    /// The daemon said no.
    #[error(transparent)]
    Refused(Problem),
    /// These deployments will not become healthy as things stand.
    #[error("{}", wait::describe(.0))]
    Unhealthy(Vec<DeploymentStatus>),
    /// The rollouts of these units failed, and have gone back or stopped.
    #[error("{}", wait::describe_rollouts(.0))]
    RolloutFailed(Vec<UnitStatus>),
    /// The connection failed, or the reply made no sense.
    #[error("cannot talk to the daemon")]
    Transport(#[source] io::Error),
}

impl ClientError {
    fn transport(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Transport(io::Error::other(error))
    }
}

impl Client {
    /// A client of the daemon on this Unix socket. It connects anew for each request.
    pub fn new(socket: impl Into<PathBuf>, organization: impl Into<String>) -> Self {
        let endpoint = Endpoint::Socket(socket.into());
        Self { endpoint, organization: organization.into(), dry_run: false, revision: None }
    }

    /// A client of a daemon that is reached over TCP.
    #[cfg(feature = "tls")]
    pub fn remote(remote: Remote, organization: impl Into<String>) -> Self {
        let endpoint = Endpoint::Remote(remote);
        Self { endpoint, organization: organization.into(), dry_run: false, revision: None }
    }

    /// A client whose requests say what they would do, and change nothing. Those that have no
    /// [`Outcome`] to say it in are refused.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// A client whose changes to a pod or its units are refused, with the code `revision_stale`,
    /// unless the pod has this [revision](crate::PodStatus::revision). With 0 it must not exist.
    #[must_use]
    pub fn expecting(&self, revision: u64) -> Self {
        Self { revision: Some(revision), ..self.clone() }
    }

    /// Who is listening.
    pub async fn daemon(&self) -> Result<Daemon, ClientError> {
        self.call(Method::GET, &["daemon"]).receive().await
    }

    /// Asks the daemon to stop its guests and exit. It returns before they have stopped.
    pub async fn shut_down(&self) -> Result<(), ClientError> {
        self.refuse_dry_run()?;
        self.call(Method::POST, &["daemon", "shutdown"]).send().await.map(drop)
    }

    /// The organisation's units.
    pub async fn status(&self) -> Result<Status, ClientError> {
        self.scoped(Method::GET, &["status"]).receive().await
    }

    /// Waits for a status newer than `revision`.
    pub async fn status_after(&self, revision: u64) -> Result<Status, ClientError> {
        self.scoped(Method::GET, &["status"]).query("after", Some(revision)).receive().await
    }

    /// One unit, with only the deployments that `target` names.
    pub async fn unit(&self, target: &str) -> Result<UnitStatus, ClientError> {
        self.scoped(Method::GET, &["units", target]).receive().await
    }

    /// A unit's history.
    pub async fn commits(&self, unit: &str) -> Result<Commits, ClientError> {
        self.scoped(Method::GET, &["units", unit, "commits"]).receive().await
    }

    /// One commit of a unit, by its index or the start of its id.
    pub async fn commit(&self, unit: &str, commit: &str) -> Result<CommitContents, ClientError> {
        self.scoped(Method::GET, &["units", unit, "commits", commit]).receive().await
    }

    /// What has happened to a unit or a deployment lately, oldest first.
    pub async fn events(&self, target: &str) -> Result<Vec<Event>, ClientError> {
        self.scoped(Method::GET, &["units", target, "events"])
            .receive()
            .await
            .map(|it: EventList| it.events)
    }

    /// The whole control state, of every organisation.
    pub async fn backup(&self) -> Result<Backup, ClientError> {
        self.call(Method::GET, &["daemon", "backup"]).receive().await
    }

    /// Makes a pod match its files, or changes nothing.
    pub async fn apply(&self, pod: &str, upload: &PodUpload) -> Result<Outcome, ClientError> {
        self.change(Method::PUT, &["pods", pod]).json(upload)?.receive().await
    }

    /// Destroys a pod's deployments, units and resources. Its disks stay.
    pub async fn delete_pod(&self, pod: &str) -> Result<Outcome, ClientError> {
        self.change(Method::DELETE, &["pods", pod]).receive().await
    }

    /// Sets how many deployments a unit keeps.
    pub async fn scale(&self, unit: &str, count: u32) -> Result<Outcome, ClientError> {
        self.change(Method::PUT, &["units", unit, "count"]).json(&Count { count })?.receive().await
    }

    /// Makes deployments that stand outside the count, of this commit or else the newest.
    pub async fn deploy(
        &self,
        unit: &str,
        commit: Option<&str>,
        count: u32,
    ) -> Result<Outcome, ClientError> {
        self.act(unit, "deploy")
            .json(&ByHand { commit: commit.map(str::to_owned), count })?
            .receive()
            .await
    }

    /// Moves deployments to this commit, or else the newest, all at once and without rebooting.
    pub async fn migrate(
        &self,
        target: &str,
        commit: Option<&str>,
    ) -> Result<Outcome, ClientError> {
        self.act(target, "migrate")
            .json(&ToCommit { commit: commit.map(str::to_owned) })?
            .receive()
            .await
    }

    /// Begins to move a unit to a commit, a batch at a time.
    pub async fn rollout(
        &self,
        unit: &str,
        options: &RolloutOptions,
    ) -> Result<Outcome, ClientError> {
        self.act(unit, "rollout").json(options)?.receive().await
    }

    /// Begins to move a unit back to the commit that it ran before.
    pub async fn rollback(
        &self,
        unit: &str,
        options: &RolloutOptions,
    ) -> Result<Outcome, ClientError> {
        self.act(unit, "rollback").json(options)?.receive().await
    }

    /// Replaces deployments' tags.
    pub async fn tag(&self, target: &str, tags: Vec<String>) -> Result<Outcome, ClientError> {
        self.change(Method::PUT, &["units", target, "tags"]).json(&Tags { tags })?.receive().await
    }

    /// Stops deployments gracefully and boots them again.
    pub async fn reboot(&self, target: &str) -> Result<Outcome, ClientError> {
        self.act(target, "reboot").receive().await
    }

    /// Runs deployments' failed blocks again.
    pub async fn retry(&self, target: &str) -> Result<Outcome, ClientError> {
        self.act(target, "retry").receive().await
    }

    /// Stops deployments, keeps their roots, frees their disks and lowers their unit's count.
    pub async fn archive(&self, target: &str) -> Result<Outcome, ClientError> {
        self.act(target, "archive").receive().await
    }

    /// Boots archived deployments, and raises their unit's count.
    pub async fn restore(&self, target: &str) -> Result<Outcome, ClientError> {
        self.act(target, "restore").receive().await
    }

    /// Stops and erases deployments, and lowers their unit's count.
    pub async fn destroy(&self, target: &str) -> Result<Outcome, ClientError> {
        self.act(target, "destroy").receive().await
    }

    /// Makes one deployment its unit's primary.
    pub async fn set_primary(&self, target: &str) -> Result<Outcome, ClientError> {
        self.act(target, "primary").receive().await
    }

    /// Sets a secret from a JSON object.
    pub async fn set_secret(&self, name: &str, json: &Sensitive) -> Result<Outcome, ClientError> {
        self.change(Method::PUT, &["secrets", name]).text(json.expose()).receive().await
    }

    /// Sets a certificate from PEM text.
    pub async fn set_certificate(
        &self,
        name: &str,
        pem: &Sensitive,
    ) -> Result<Outcome, ClientError> {
        self.change(Method::PUT, &["certificates", name]).text(pem.expose()).receive().await
    }

    /// The logs of the deployment with this id.
    pub async fn logs(
        &self,
        deployment: &str,
        options: &LogOptions,
    ) -> Result<BoxStream<'static, Result<LogLine, ClientError>>, ClientError> {
        let call = self.scoped(Method::GET, &["deployments", deployment, "logs"]);
        let call = call
            .query("follow", Some(options.follow))
            .query("tail", options.tail)
            .query("source", options.source.as_ref());
        call.lines().await
    }

    /// Runs a command in the deployment with this id. Output that ends before
    /// [`ExecOutput::Exited`] means that the guest or the daemon went away.
    pub async fn exec(
        &self,
        deployment: &str,
        request: &ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, ClientError> {
        let call =
            self.for_real(Method::POST, &["deployments", deployment, "exec"])?.json(request)?;
        let response = call.upgrade(frames::PROTOCOL).send().await?;
        let connection = hyper::upgrade::on(response).await.map_err(ClientError::transport)?;
        let (to_guest, output) = frames::split(connection);
        // The connection stays open both ways, as its end would be a hang-up.
        let feed = input.chain(futures_util::stream::pending()).map(Ok).forward(to_guest);
        // A task of its own, or a flood one way would use up every turn of the other.
        let feeder = tokio::task::JoinSet::from_iter([feed]);
        let next = |(mut output, feeder): (BoxStream<'static, _>, _)| async {
            output.next().await.map(|frame| (frame, (output, feeder)))
        };
        Ok(futures_util::stream::unfold((output, feeder), next).fuse().boxed())
    }

    /// Opens a VNC connection to a deployment's screen.
    pub async fn screen(&self, deployment: &str) -> Result<Box<dyn crate::Screen>, ClientError> {
        let call = self.for_real(Method::POST, &["deployments", deployment, "screen"])?;
        let response = call.upgrade(frames::SCREEN_PROTOCOL).send().await?;
        let connection = hyper::upgrade::on(response).await.map_err(ClientError::transport)?;
        Ok(Box::new(hyper_util::rt::TokioIo::new(connection)))
    }

    fn call(&self, method: Method, segments: &[&str]) -> Call<'_> {
        Call::new(&self.endpoint, method, segments)
    }

    fn change(&self, method: Method, segments: &[&str]) -> Call<'_> {
        self.scoped(method, segments)
            .query("dry_run", self.dry_run.then_some(true))
            .if_match(self.revision)
    }

    fn act(&self, target: &str, action: &str) -> Call<'_> {
        self.change(Method::POST, &["units", target, action])
    }

    fn for_real(&self, method: Method, segments: &[&str]) -> Result<Call<'_>, ClientError> {
        self.refuse_dry_run().map(|()| self.scoped(method, segments))
    }

    fn refuse_dry_run(&self) -> Result<(), ClientError> {
        let problem =
            || ClientError::Refused(Problem::new("request_invalid", "this request has no dry run"));
        if self.dry_run { Err(problem()) } else { Ok(()) }
    }

    fn scoped(&self, method: Method, segments: &[&str]) -> Call<'_> {
        self.call(method, &[&["organizations", &self.organization], segments].concat())
    }
}
