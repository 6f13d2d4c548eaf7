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
    /// The node may not be who it asked to be, or not in this cluster. The message names the cure.
    #[error("{0}")]
    Identity(String),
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

/// An error may quote an image or a guest, and is then logged and stored.
const MAX_CHAIN: usize = 2000;

/// An error and its causes, in one line.
pub(crate) fn chain(error: &(dyn Error + 'static)) -> String {
    let links = std::iter::successors(Some(error), |&error| error.source());
    let whole = links.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if whole.len() <= MAX_CHAIN {
        return whole;
    }
    let [head, tail] = [MAX_CHAIN / 2, whole.len() - MAX_CHAIN / 2];
    let [head, tail] = [head, tail].map(|it| whole.floor_char_boundary(it));
    format!("{}...{}", &whole[..head], &whole[tail..])
}

/// Runs file and process work off the async workers.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, NodeError> + Send + 'static,
) -> Result<T, NodeError> {
    tokio::task::spawn_blocking(work).await.doing("finish a background task")?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_keeps_its_start_and_its_cause() {
        let error = Err::<(), _>(io::Error::other("the cause")).doing("é".repeat(99_999));
        let line = chain(&error.unwrap_err());
        assert!(line.len() < 2010 && line.starts_with("cannot é") && line.ends_with("the cause"));
    }
}
