//! Why a request changed nothing.

use crate::{Finding, StoreError};

/// A request that was not carried out. Nothing was changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The pod's files have errors. Warnings are listed with them.
    #[error("the pod has errors, and nothing was changed")]
    Invalid(Vec<Finding>),
    /// The request names something that does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The request cannot be met.
    #[error("{message}")]
    #[non_exhaustive]
    Refused {
        /// A stable name for the reason.
        code: String,
        /// The reason.
        message: String,
    },
    /// An appliance refuses its settings.
    #[error("{message}")]
    #[non_exhaustive]
    Parameters {
        /// All that is wrong, a line each.
        message: String,
        /// The same by parameter, each the rest of a sentence that starts with its name.
        problems: std::collections::BTreeMap<String, String>,
    },
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store holds something that this version cannot read.
    #[error("cannot read `{key}` from the store: {reason}")]
    #[non_exhaustive]
    Unreadable {
        /// The record's key.
        key: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A record could not be encoded or encrypted.
    #[error("cannot encode `{0}` for the store")]
    Unwritable(String),
    /// The system gave no random numbers.
    #[error("cannot get random numbers")]
    Random(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl ControlError {
    pub(crate) fn refused(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Refused { code: code.into(), message: message.into() }
    }

    pub(crate) fn random(error: getrandom::Error) -> Self {
        Self::Random(error.into())
    }

    /// A stable name for the kind of error.
    pub fn code(&self) -> &str {
        match self {
            Self::Invalid(_) => "pod_invalid",
            Self::NotFound(_) => "not_found",
            Self::Refused { code, .. } => code,
            Self::Parameters { .. } => "parameters_invalid",
            Self::Store(_) | Self::Unreadable { .. } | Self::Unwritable(_) => "store_failed",
            Self::Random(_) => "internal",
        }
    }
}

/// `1 disk` or `2 disks`, for a message.
pub(crate) fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1.into() { "" } else { "s" })
}

#[test]
fn only_one_is_singular() {
    assert_eq!([0, 1, 2].map(|it| counted(it, "disk")), ["0 disks", "1 disk", "2 disks"]);
}
