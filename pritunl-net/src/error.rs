use std::io;

use crate::Transport;

/// Why a [`Network`](crate::Network) refused or failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NetError {
    /// The topology or a setting makes no sense. Nothing was changed.
    #[error("invalid {object}: {reason}")]
    Invalid {
        /// What is wrong, such as `endpoint "web"`.
        object: String,
        /// How it is wrong.
        reason: String,
    },
    /// The endpoint is not in the applied topology.
    #[error("cannot connect endpoint {0:?}: it has not been applied")]
    UnknownEndpoint(String),
    /// Something else has the port, or this user may not bind it. Nothing was changed.
    #[error("cannot hold node port {port}/{transport}")]
    Port {
        /// The port's transport.
        transport: Transport,
        /// The port's number.
        port: u16,
        /// What the kernel said.
        source: io::Error,
    },
    /// The host lacks something; the text says what, and the cure.
    #[error("{0}")]
    Unavailable(String),
    /// The kernel or the file system refused a step.
    #[error("cannot {action}")]
    System {
        /// The step.
        action: String,
        /// What the kernel said.
        source: io::Error,
    },
    /// Teardown did all that it could, and these steps failed.
    #[error("cannot remove all of the network: {}", causes(.0))]
    Teardown(Vec<NetError>),
}

impl NetError {
    pub(crate) fn invalid(object: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Invalid { object: object.into(), reason: reason.into() }
    }
}

fn causes(failures: &[NetError]) -> String {
    let describe = |failure: &NetError| match std::error::Error::source(failure) {
        Some(cause) => format!("{failure}: {cause}"),
        None => failure.to_string(),
    };
    failures.iter().map(describe).collect::<Vec<_>>().join("; ")
}
