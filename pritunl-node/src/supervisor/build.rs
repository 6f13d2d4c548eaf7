//! Captures a build's root, once its blocks have run.

use std::io::{self, Cursor, Read};

use pritunl_agent::{Agent, ExecEvent, ExecOutput, ExecRequest};
use pritunl_control::Id;
use tokio::runtime::Handle;

use crate::ImageStore;
use crate::error::chain;

const MAX_BYTES: u64 = 100 << 30;
const MAX_COMPLAINT: usize = 1000;

/// What `pci capture` prints. It ends well only if that does.
struct Archive {
    output: Option<ExecOutput>,
    runtime: Handle,
    chunk: Cursor<Vec<u8>>,
    length: u64,
    complaint: Vec<u8>,
}

impl Read for Archive {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(output) = &mut self.output
        {
            match self.runtime.block_on(output.next()) {
                _ if self.length > MAX_BYTES => {
                    return Err(io::Error::other("it is over the limit of 100 GiB"));
                }
                Some(ExecEvent::Stdout(bytes)) => {
                    self.length += bytes.len() as u64;
                    self.chunk = Cursor::new(bytes);
                }
                Some(ExecEvent::Stderr(bytes)) => {
                    self.complaint.extend(bytes.iter().take(MAX_COMPLAINT - self.complaint.len()));
                }
                Some(ExecEvent::Exited(0)) => self.output = None,
                _ => {
                    let complaint = String::from_utf8_lossy(&self.complaint);
                    let reason = complaint.lines().next().unwrap_or("the guest went away");
                    return Err(io::Error::other(reason.replace(char::is_control, " ")));
                }
            }
        }
        self.chunk.read(buffer)
    }
}

pub(super) async fn capture(
    agent: Agent,
    images: Option<ImageStore>,
    build: Id,
) -> Result<(), String> {
    let images = images.ok_or("this node keeps no images")?;
    let (_, output) = agent.exec(ExecRequest::new(vec!["/usr/bin/pci".into(), "capture".into()]));
    let (runtime, chunk) = (Handle::current(), Cursor::default());
    let archive =
        Archive { output: Some(output), runtime, chunk, length: 0, complaint: Vec::new() };
    images.keep_build(build, archive).await.map_err(|error| chain(&error))
}
