//! The routes that reach into a guest.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use pritunl_control::{ControlError, Id};
use tokio::sync::mpsc;

use super::reply::{Lines, Refusal, Switched};
use super::requests::{Named, NoOptions};
use super::signature::Input;
use super::{Context, Shared};
use crate::{ExecInput, ExecOutput, ExecRequest, LogLine, LogOptions, Problem, frames};

const LINGER: Duration = Duration::from_secs(60);

impl Shared {
    pub(super) async fn start(
        &self,
        deployment: Id,
        command: ExecRequest,
    ) -> Result<(mpsc::Sender<ExecInput>, BoxStream<'static, ExecOutput>), Problem> {
        let (input, mut received) = mpsc::channel(1);
        let received = stream::poll_fn(move |context| received.poll_recv(context)).boxed();
        Ok((input, self.guests.exec(deployment, command, received).await?))
    }

    /// Another organisation's deployment looks like none at all.
    pub(super) fn deployment(&self, organization: &str, id: &str) -> Result<Id, ControlError> {
        let world = self.control.world();
        let owner =
            |id| Some(&world.pod(world.unit(world.deployment(id)?.unit)?.pod)?.organization);
        let found = id.parse().ok().filter(|id| owner(*id).is_some_and(|it| it == organization));
        found.ok_or_else(|| ControlError::NotFound(format!("there is no deployment `{id}`")))
    }
}

pub(super) async fn logs(
    shared: Context,
    Path(named): Named,
    Query(options): Query<LogOptions>,
) -> Result<Lines<LogLine>, Refusal> {
    Ok(Lines(shared.guests.logs(shared.deployment(&named.0, &named.1)?, options).await?))
}

/// A request's wish to go on in another protocol.
pub(super) struct Upgrade(Option<HeaderValue>, Option<OnUpgrade>);

impl Input for Upgrade {}

impl<S: Sync> FromRequestParts<S> for Upgrade {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parts.headers.get(header::UPGRADE).cloned(), parts.extensions.remove()))
    }
}

impl Upgrade {
    fn to(self, protocol: &'static str) -> Result<(OnUpgrade, Switched), Refusal> {
        let connection = self.1.filter(|_| self.0.is_some_and(|it| it == protocol));
        let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, protocol)];
        let reply = Switched((StatusCode::SWITCHING_PROTOCOLS, headers).into_response());
        Ok((connection.ok_or_else(|| Refusal::upgrade_required(protocol))?, reply))
    }
}

pub(super) async fn exec(
    shared: Context,
    Path(named): Named,
    _: Query<NoOptions>,
    upgrade: Upgrade,
    Json(command): Json<ExecRequest>,
) -> Result<Switched, Refusal> {
    let deployment = shared.deployment(&named.0, &named.1)?;
    let (connection, reply) = upgrade.to(frames::PROTOCOL)?;
    let (input, output) = shared.start(deployment, command).await?;
    tokio::spawn(relay(connection, input, output));
    Ok(reply)
}

pub(super) async fn screen(
    shared: Context,
    Path(named): Named,
    _: Query<NoOptions>,
    upgrade: Upgrade,
) -> Result<Switched, Refusal> {
    let deployment = shared.deployment(&named.0, &named.1)?;
    let (connection, reply) = upgrade.to(frames::SCREEN_PROTOCOL)?;
    let mut screen = shared.guests.screen(deployment).await?;
    tokio::spawn(async move {
        let mut viewer = TokioIo::new(connection.await.ok()?);
        tokio::io::copy_bidirectional(&mut viewer, &mut screen).await.ok()
    });
    Ok(reply)
}

/// Ends with the command's output, or when the client goes, which hangs up on the command.
async fn relay(
    upgrade: OnUpgrade,
    input: mpsc::Sender<ExecInput>,
    output: BoxStream<'static, ExecOutput>,
) {
    let Ok(connection) = upgrade.await else { return };
    let (to_client, from_client) = frames::split(connection);
    // A command that has stopped reading still has output to deliver.
    let mut reading = pin!(from_client.for_each(|frame| async { _ = input.send(frame).await }));
    tokio::select! {
        _ = output.map(Ok).forward(to_client) => {}
        () = &mut reading => return,
    }
    // Closing a TCP connection with input unread would throw away the output that is not yet sent.
    let _ = tokio::time::timeout(LINGER, reading).await;
}
