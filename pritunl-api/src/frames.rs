//! What an `exec` connection carries once it is upgraded.
//!
//! Each frame is a 32-bit big-endian length, a byte that tells its kind, and the data.

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{Sink, SinkExt, StreamExt, future};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_util::codec::LengthDelimitedCodec;

use crate::{ExecInput, ExecOutput};

/// The value of the `Upgrade` header.
pub(crate) const PROTOCOL: &str = "pods-exec.1";
const MAX_FRAME: usize = (1 << 20) + 1;

pub(crate) trait Frame: Sized + Send + 'static {
    fn encode(self) -> Bytes;
    fn decode(kind: u8, data: Bytes) -> Option<Self>;
}

fn frame(kind: u8, data: &[u8]) -> Bytes {
    [&[kind], data].concat().into()
}

impl Frame for ExecInput {
    fn encode(self) -> Bytes {
        match self {
            Self::Stdin(data) => frame(0, &data),
            Self::Close => frame(4, &[]),
            Self::Resize(rows, columns) => {
                frame(5, &[rows.to_be_bytes(), columns.to_be_bytes()].concat())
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
    fn encode(self) -> Bytes {
        match self {
            Self::Stdout(data) => frame(1, &data),
            Self::Stderr(data) => frame(2, &data),
            Self::Exited(status) => frame(3, &status.to_be_bytes()),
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
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).to_owned();
    let (sink, stream) = codec.new_framed(TokioIo::new(connection)).split();
    let incoming = stream.scan((), |(), frame| {
        future::ready(frame.ok().and_then(|mut it| In::decode(it.try_get_u8().ok()?, it.freeze())))
    });
    (sink.with(|frame: Out| future::ready(Ok(frame.encode()))), incoming.boxed())
}
