//! What an `exec` connection carries once it is upgraded.
//!
//! Each frame is a 32-bit big-endian length, a byte that tells its kind, and the data.

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{Sink, SinkExt, StreamExt, future, stream};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_util::codec::LengthDelimitedCodec;

use crate::{ExecInput, ExecOutput};

/// The value of the `Upgrade` header.
pub(crate) const PROTOCOL: &str = "pods-exec.1";
/// That of a connection to a screen, which has no frames of ours.
pub(crate) const SCREEN_PROTOCOL: &str = "rfb";
const MAX_DATA: usize = 1 << 20;

pub(crate) trait Frame: Sized + Send + 'static {
    fn encode(self) -> Vec<Bytes>;
    fn decode(kind: u8, data: Bytes) -> Option<Self>;
}

/// Data that is too long for one frame goes in several.
fn frames(kind: u8, data: &[u8]) -> Vec<Bytes> {
    let parts = data.chunks(MAX_DATA).chain(data.is_empty().then_some(data));
    parts.map(|part| [&[kind], part].concat().into()).collect()
}

impl Frame for ExecInput {
    fn encode(self) -> Vec<Bytes> {
        match self {
            Self::Stdin(data) => frames(0, &data),
            Self::Close => frames(4, &[]),
            Self::Resize(rows, columns) => {
                frames(5, &[rows.to_be_bytes(), columns.to_be_bytes()].concat())
            }
        }
    }

    fn decode(kind: u8, mut data: Bytes) -> Option<Self> {
        match kind {
            0 => Some(Self::Stdin(data)),
            4 => Some(Self::Close),
            5 => Some(Self::Resize(data.try_get_u16().ok()?, data.try_get_u16().ok()?)),
            _ => None,
        }
    }
}

impl Frame for ExecOutput {
    fn encode(self) -> Vec<Bytes> {
        match self {
            Self::Stdout(data) => frames(1, &data),
            Self::Stderr(data) => frames(2, &data),
            Self::Exited(status) => frames(3, &status.to_be_bytes()),
        }
    }

    fn decode(kind: u8, mut data: Bytes) -> Option<Self> {
        match kind {
            1 => Some(Self::Stdout(data)),
            2 => Some(Self::Stderr(data)),
            3 => Some(Self::Exited(data.try_get_i32().ok()?)),
            _ => None,
        }
    }
}

/// The two directions of a connection. A frame that makes no sense ends the incoming one.
pub(crate) fn split<Out: Frame, In: Frame>(
    connection: Upgraded,
) -> (impl Sink<Out, Error = std::io::Error> + Send, BoxStream<'static, In>) {
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_DATA + 1).to_owned();
    let (sink, stream) = codec.new_framed(TokioIo::new(connection)).split();
    let incoming = stream.scan((), |(), frame| {
        future::ready(frame.ok().and_then(|mut it| In::decode(it.try_get_u8().ok()?, it.freeze())))
    });
    (
        sink.with_flat_map(|frame: Out| stream::iter(frame.encode().into_iter().map(Ok))),
        incoming.boxed(),
    )
}
