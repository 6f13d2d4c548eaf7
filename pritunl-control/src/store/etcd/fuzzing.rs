//! Any bytes, read as what etcd holds or answers, and as its address.

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;

use super::endpoint::Endpoint;
use super::layout::{Entry, decode_writes, encode_writes, read_revision};
use super::wire::{Found, KeyValue, Lease, TxnReply, WatchReply};
use super::{grpc, tls};

pub(crate) fn values(bytes: &[u8]) {
    let pair = KeyValue { value: Bytes::copy_from_slice(bytes), ..KeyValue::default() };
    drop((Entry::read(&pair), read_revision(Some(&pair))));
    if let Ok(writes) = decode_writes(pair.value) {
        assert_eq!(decode_writes(encode_writes(writes.clone())).unwrap(), writes);
    }
    drop([false, true].map(|tls| Endpoint::parse(&String::from_utf8_lossy(bytes), tls)));
}

pub(crate) fn replies(bytes: &[u8]) {
    stream::<Found>(bytes);
    stream::<TxnReply>(bytes);
    stream::<WatchReply>(bytes);
    stream::<Lease>(bytes);
    let values = bytes.split(|it| *it == b'\n').flat_map(HeaderValue::from_bytes);
    let names = ["grpc-status", "grpc-message"].map(HeaderName::from_static);
    drop(grpc::check_status(&HeaderMap::from_iter(names.into_iter().zip(values))));
}

/// Where the network cuts a stream must not matter.
fn stream<M: Message + Default>(bytes: &[u8]) {
    let in_pieces_of = |size| {
        let (mut arrived, mut frames) = (BytesMut::new(), Vec::new());
        for piece in bytes.chunks(size) {
            arrived.extend_from_slice(piece);
            while let Some(reply) = grpc::take::<M>(&mut arrived).transpose() {
                let Ok(reply) = reply else { return (frames, false) };
                frames.push(grpc::frame(&reply).unwrap());
            }
        }
        (frames, true)
    };
    assert_eq!(in_pieces_of(3), in_pieces_of(usize::MAX));
}

pub(crate) fn pem(bytes: &[u8]) {
    let tidy = tls::tidy(bytes);
    assert_eq!(tls::tidy(&tidy), tidy);
}
