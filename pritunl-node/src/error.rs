//! What can go wrong on a node.

use std::error::Error;
use std::io;

use pritunl_control::ControlError;
use pritunl_net::NetError;

/// A node's or a runtime's failure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NodeError {
    /// The host refused something.
    #[error("cannot {action}")]
    System {
        /// What was being done, such as "mount the root".
        action: String,
        /// The cause.
        source: io::Error,
    },
    /// The host lacks something. The message names the cure.
    #[error("{0}")]
    Unavailable(String),
    /// The deployment has no guest to talk to.
    #[error("the deployment is not running")]
    NotRunning,
    /// The network failed.
    #[error(transparent)]
    Network(#[from] NetError),
    /// The control plane failed.
    #[error(transparent)]
    Control(#[from] ControlError),
}

/// Names the act that an I/O error interrupted.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl ToString) -> Result<T, NodeError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl ToString) -> Result<T, NodeError> {
        self.map_err(|error| NodeError::System { action: action.to_string(), source: error.into() })
    }
}

/// An error and its causes, in one line.
pub(crate) fn chain(error: &(dyn Error + 'static)) -> String {
    let links = std::iter::successors(Some(error), |&error| error.source());
    links.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Runs file and process work off the async workers.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, NodeError> + Send + 'static,
) -> Result<T, NodeError> {
    tokio::task::spawn_blocking(work).await.doing("finish a background task")?
}
