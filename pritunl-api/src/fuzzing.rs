//! Entry points for the fuzz targets. Not part of the API.

use bytes::Bytes;

use crate::frames::Frame;
use crate::{ExecInput, ExecOutput, client, server, tls};

/// Any bytes, as a frame of `exec`, a header's value, Markdown and a daemon's URL.
pub fn requests(bytes: &[u8]) {
    frame::<ExecInput>(bytes);
    frame::<ExecOutput>(bytes);
    let text = String::from_utf8_lossy(bytes);
    server::fuzzing::request(&text);
    client::remote::host_and_port(&text);
}

fn frame<T: Frame>(bytes: &[u8]) {
    let Some((kind, data)) = bytes.split_first() else { return };
    if let Some(frame) = T::decode(*kind, Bytes::copy_from_slice(data)) {
        assert!(bytes.starts_with(&frame.encode()[0]));
    }
}

/// Any bytes, as a line of a stream from the daemon.
pub fn replies(bytes: &[u8]) {
    drop(client::transport::value_in::<serde_json::Value>(&String::from_utf8_lossy(bytes)));
}

/// Any bytes, as the audit trail and as PEM.
pub fn files(bytes: &[u8]) {
    server::fuzzing::audit_trail(bytes);
    let text = String::from_utf8_lossy(bytes);
    assert_eq!(tls::files::tidy(&text.replace('\n', " \r\n")), tls::files::tidy(&text));
}
