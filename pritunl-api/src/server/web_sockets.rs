//! The terminal and the screen, for a browser.

use std::pin::pin;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use bytes::{Buf, Bytes};

use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use tokio_util::codec::{BytesCodec, Framed};

use super::Context;
use super::reply::{Refusal, Switched};
use super::requests::{Named, NoOptions};
use super::signature::Input;
use crate::frames::Frame;
use crate::{ExecInput, ExecRequest, Terminal};

const PROTOCOL: &str = "pods";
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const SHELL: &str = "command -v bash > /dev/null && exec bash; exec sh";

/// A browser can set no header of a WebSocket but its protocols, so it offers `bearer.TOKEN` as one.
pub(super) fn take_secret(headers: &mut HeaderMap) -> Option<String> {
    let offered = headers.get(header::SEC_WEBSOCKET_PROTOCOL)?.to_str().ok()?;
    let secret = offered.split(',').find_map(|it| it.trim().strip_prefix("bearer."))?.to_owned();
    headers.insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
    Some(secret)
}

pub(super) struct Handshake(WebSocketUpgrade);

impl Input for Handshake {}

impl<S: Send + Sync> FromRequestParts<S> for Handshake {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let upgrade = WebSocketUpgrade::from_request_parts(parts, state).await;
        let upgrade = upgrade.map_err(|_| Refusal::upgrade_required("websocket"))?;
        Ok(Self(
            upgrade
                .protocols([PROTOCOL])
                .max_message_size(MAX_MESSAGE_BYTES)
                .max_frame_size(MAX_MESSAGE_BYTES),
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Size {
    rows: u16,
    columns: u16,
}

fn data(messages: impl Stream<Item = Result<Message, axum::Error>>) -> impl Stream<Item = Bytes> {
    let open = messages.take_while(|it| future::ready(it.is_ok()));
    open.filter_map(|it| {
        future::ready(if let Ok(Message::Binary(data)) = it { Some(data) } else { None })
    })
}

/// Each message is a frame of `exec`, without its length.
pub(super) async fn terminal(
    shared: Context,
    Path(named): Named,
    Query(size): Query<Size>,
    handshake: Handshake,
) -> Result<Switched, Refusal> {
    let mut command = ExecRequest::new(["sh", "-c", SHELL].map(str::to_owned).into());
    command.terminal = Some(Terminal::new(size.rows, size.columns, "xterm-256color"));
    let (input, output) = shared.start(shared.deployment(&named.0, &named.1)?, command).await?;
    let frames = output.flat_map(|it| stream::iter(it.encode()));
    Ok(Switched(handshake.0.on_upgrade(|socket: WebSocket| async move {
        let (to_browser, messages) = socket.split();
        let typed = data(messages).filter_map(|mut it| {
            future::ready(it.try_get_u8().ok().and_then(|kind| ExecInput::decode(kind, it)))
        });
        tokio::select! {
            _ = frames.map(|it| Ok(Message::Binary(it))).forward(to_browser) => {}
            () = typed.for_each(|it| async { _ = input.send(it).await }) => {}
        }
    })))
}

pub(super) async fn screen(
    shared: Context,
    Path(named): Named,
    _: Query<NoOptions>,
    handshake: Handshake,
) -> Result<Switched, Refusal> {
    let screen = shared.guests.screen(shared.deployment(&named.0, &named.1)?).await?;
    Ok(Switched(handshake.0.on_upgrade(|socket: WebSocket| async move {
        let (to_browser, messages) = socket.split();
        let (to_guest, shown) = Framed::new(screen, BytesCodec::new()).split();
        let shown = shown.map_ok(|it| Message::Binary(it.freeze())).map_err(axum::Error::new);
        future::select(
            pin!(shown.forward(to_browser)),
            pin!(data(messages).map(Ok).forward(to_guest)),
        )
        .await;
    })))
}
