//! The host's end of a connection over a guest's serial port.

use std::hash::{BuildHasher, RandomState};
use std::io;

use pritunl_agent::protocol::serial::{Decoder, escape, mark};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex, split};
use tokio::net::UnixStream;

const CHUNK: usize = 32 << 10;

/// Begins a connection, which lasts until either end is closed.
pub(super) fn over(line: UnixStream) -> DuplexStream {
    let (near, far) = duplex(2 * CHUNK);
    tokio::spawn(relay(far, line, RandomState::new().hash_one(())));
    near
}

async fn relay(host: DuplexStream, mut line: UnixStream, number: u64) -> io::Result<()> {
    let ((mut from_host, mut to_host), (mut from_guest, mut to_guest)) =
        (split(host), line.split());
    let outward = async {
        let (mut bytes, mut next) = (vec![0; CHUNK], mark(number));
        while !next.is_empty() {
            // A guest that takes no more may still have last words to read.
            let _ = to_guest.write_all(&next).await;
            let count = from_host.read(&mut bytes).await?;
            next = escape(&bytes[..count]);
        }
        Ok(())
    };
    let inward = async {
        let (mut bytes, mut decoder, mut is_answered) = (vec![0; CHUNK], Decoder::default(), false);
        while let count @ 1.. = from_guest.read(&mut bytes).await? {
            let mut data = Vec::new();
            is_answered =
                decoder.decode(&bytes[..count], &mut data).map_or(is_answered, |it| it == number);
            if is_answered {
                to_host.write_all(&data).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = outward => ended,
        ended = inward => ended,
    }
}
