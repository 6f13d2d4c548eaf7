//! The ways in which talking to etcd fails.

use std::fmt::Display;

use crate::StoreError;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Fault {
    /// A later try, or another member, may do better.
    #[error("{0}")]
    Away(String),
    /// The revision or the lease that was asked for is there no longer.
    #[error("{0}")]
    Gone(String),
    /// Only a person can help.
    #[error("{0}")]
    Refused(String),
}

impl Fault {
    pub(super) fn away(cause: impl Display) -> Self {
        Self::Away(cause.to_string())
    }

    pub(super) fn damaged(what: impl Display) -> Self {
        Self::Refused(format!("the data in etcd is damaged: {what}"))
    }

    /// From a gRPC status other than OK.
    pub(super) fn status(code: &str, message: &str) -> Self {
        let text = format!("{message} (gRPC status {code})");
        match code {
            // Not found, out of range.
            "5" | "11" => Self::Gone(text),
            // "Resource exhausted" is both a busy member and a full database.
            "8" if message.contains("too many requests") => Self::Away(text),
            "8" if message.contains("space exceeded") => Self::Refused(format!(
                "{text}; raise its quota, or compact and defragment it, and then disarm its alarm"
            )),
            // Invalid, denied, exhausted, unimplemented, data loss, unauthenticated.
            "3" | "7" | "8" | "12" | "15" | "16" => Self::Refused(text),
            _ => Self::Away(text),
        }
    }

    pub(super) fn at(mut self, endpoint: impl Display) -> Self {
        let (Self::Away(text) | Self::Gone(text) | Self::Refused(text)) = &mut self;
        *text = format!("etcd at {endpoint}: {text}");
        self
    }

    pub(super) fn during(self, action: &str) -> StoreError {
        let action = action.to_owned();
        match self {
            Self::Refused(_) => StoreError::Backend { action, source: self.into() },
            Self::Away(_) | Self::Gone(_) => {
                StoreError::Unavailable { action, source: self.into() }
            }
        }
    }
}

#[test]
fn a_busy_member_is_waited_for_and_a_full_one_names_its_cure() {
    assert!(matches!(Fault::status("8", "etcdserver: too many requests"), Fault::Away(_)));
    let full = Fault::status("8", "etcdserver: mvcc: database space exceeded");
    assert!(matches!(full, Fault::Refused(text) if text.contains("disarm")));
}
