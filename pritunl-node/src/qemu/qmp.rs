//! The client's side of the QEMU Machine Protocol. A guest may have taken over the other side.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;

const MAX_MESSAGE: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Qmp(BufReader<UnixStream>);

impl Qmp {
    pub(crate) async fn greet(stream: UnixStream) -> io::Result<Self> {
        let mut qmp = Self(BufReader::new(stream));
        tokio::time::timeout(PATIENCE, qmp.next()).await??;
        qmp.run("qmp_capabilities").await.map(|()| qmp)
    }

    /// The next message of any kind.
    pub(crate) async fn next(&mut self) -> io::Result<Value> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_MESSAGE).read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }

    pub(super) async fn run(&mut self, command: &str) -> io::Result<()> {
        self.run_with(command, json!({}), &[]).await
    }

    /// Events that come before the reply are dropped.
    pub(super) async fn run_with(
        &mut self,
        command: &str,
        arguments: Value,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        self.send(&json!({"execute": command, "arguments": arguments}), descriptors)?;
        let reply = async {
            loop {
                let message = self.next().await?;
                if let Some(error) = message["error"]["desc"].as_str() {
                    return Err(io::Error::other(error.replace(char::is_control, " ")));
                } else if message.get("return").is_some() {
                    return Ok(());
                }
            }
        };
        tokio::time::timeout(PATIENCE, reply).await?
    }

    /// One short command at a time never fills the socket.
    fn send(&self, command: &Value, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            extra.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let text = command.to_string();
        sendmsg(
            self.0.get_ref(),
            &[IoSlice::new(text.as_bytes())],
            &mut extra,
            SendFlags::NOSIGNAL,
        )?;
        Ok(())
    }
}
