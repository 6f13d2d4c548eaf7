//! Any bytes, read as a stream of messages from a guest and from a host.

#![no_main]

use pritunl_agent::protocol::{decode_from_guest, decode_from_host};

macro_rules! check_stream {
    ($decode:ident, $bytes:expr) => {
        let mut rest = $bytes;
        while let Ok(Some((message, used))) = $decode(rest) {
            assert!(matches!($decode(&rest[..used - 1]), Ok(None)), "a cut frame must wait");
            let mut encoded = Vec::new();
            message.encode(&mut encoded).unwrap();
            assert_eq!($decode(&encoded).unwrap(), Some((message, encoded.len())));
            rest = &rest[used..];
        }
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_stream!(decode_from_guest, bytes);
    check_stream!(decode_from_host, bytes);
});
