//! How a program in the guest asks the agent: one request and one reply on each connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use crate::{Exit, Format, Metadata, MetadataError};

/// Only root may enter it.
pub(super) const DIRECTORY: &str = "/run/pci";
pub(super) const SOCKET: &str = "/run/pci/agent.sock";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Get(String, Format),
    Restart(String),
    Signal(String, i32),
    Services,
    SetPrimary,
    /// A name, and JSON text.
    Output(String, String),
    Exit(Exit),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Text(String),
    /// Nothing was found or done, for this reason, and that is no error.
    Nothing(String),
    Refused(String),
}

/// Asks the agent of the guest that this process runs in. It needs root.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Client;

impl Client {
    /// A client, which connects anew for each question.
    pub fn new() -> Self {
        Self
    }

    pub(super) fn ask(&self, request: &Request) -> io::Result<Reply> {
        let mut stream = UnixStream::connect(SOCKET).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => io::Error::new(error.kind(), "only root may"),
            ErrorKind::NotFound => io::Error::new(error.kind(), "this is not a guest of Pods"),
            _ => error,
        })?;
        stream.write_all(&serde_json::to_vec(request)?)?;
        stream.shutdown(Shutdown::Write)?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        Ok(serde_json::from_slice(&reply)?)
    }
}

impl Metadata for Client {
    fn lookup(&self, query: &str, format: Format) -> Result<String, MetadataError> {
        let request = Request::Get(query.to_owned(), format);
        match self.ask(&request).map_err(MetadataError::Unavailable)? {
            Reply::Text(value) => Ok(value),
            Reply::Nothing(reason) => Err(MetadataError::NotFound(reason)),
            Reply::Refused(reason) => Err(MetadataError::Unavailable(io::Error::other(reason))),
        }
    }
}
