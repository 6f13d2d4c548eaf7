//! How gRPC frames its messages, and says that a call failed.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::HeaderMap;
use prost::Message;

use super::fault::Fault;

/// A flag for compression, and the length.
const HEAD_BYTES: usize = 5;
/// Twice the most that etcd sends a slow watcher at once: 1,000 commits of 128 KiB.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

pub(super) fn frame(message: &impl Message) -> Result<Bytes, Fault> {
    let length = message.encoded_len();
    let mut frame = BytesMut::with_capacity(HEAD_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(u32::try_from(length).map_err(|error| Fault::Refused(error.to_string()))?);
    message.encode(&mut frame).map_err(|error| Fault::Refused(error.to_string()))?;
    Ok(frame.freeze())
}

/// Takes the first message from what has arrived, once it is whole.
pub(super) fn take<M: Message + Default>(arrived: &mut BytesMut) -> Result<Option<M>, Fault> {
    let Some(mut head) = arrived.get(..HEAD_BYTES) else { return Ok(None) };
    let (flag, length) = (head.get_u8(), head.get_u32() as usize);
    if flag != 0 {
        return Err(Fault::away("its answer is compressed, which was not asked for"));
    } else if length > MAX_MESSAGE_BYTES {
        return Err(Fault::away("its answer is over the limit of 256 MiB"));
    } else if arrived.len() - HEAD_BYTES < length {
        return Ok(None);
    }
    arrived.advance(HEAD_BYTES);
    M::decode(arrived.split_to(length).freeze()).map(Some).map_err(Fault::damaged)
}

pub(super) fn check_status(headers: &HeaderMap) -> Result<(), Fault> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match text("grpc-status") {
        None | Some("0") => Ok(()),
        Some(code) => Err(Fault::status(code, text("grpc-message").unwrap_or_default())),
    }
}

#[test]
fn a_frame_is_refused_by_its_head() {
    let read = |bytes: &[u8]| take::<()>(&mut bytes.into()).map_err(|it| it.to_string());
    assert_eq!(read(&[0, 0, 0, 0, 0]), Ok(Some(())));
    assert_eq!(read(&[0, 0x10, 0, 0, 0]), Ok(None));
    assert!(read(&[0, 0x10, 0, 0, 1]).unwrap_err().contains("256 MiB"));
    assert!(read(&[1, 0, 0, 0, 0]).unwrap_err().contains("compressed"));
}
