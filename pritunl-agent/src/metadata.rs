//! The seam behind `pci get`.

use pritunl_resolve::View;
use pritunl_spec::Query;
use serde::{Deserialize, Serialize};

/// The form of an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// The bare value, with lists joined by commas.
    Raw,
    /// One JSON value.
    Json,
}

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MetadataError {
    /// The query is malformed, or names nothing that this deployment may read.
    #[error("{0}")]
    NotFound(String),
    /// The source of answers cannot be asked.
    #[error("cannot ask the guest agent")]
    Unavailable(#[source] std::io::Error),
}

/// Answers queries about a deployment and what it was granted. A [`View`] does so from memory.
///
/// ```
/// use pritunl_agent::{Format, Metadata, MetadataError};
///
/// let metadata: &dyn Metadata = &pritunl_resolve::View::default();
/// assert_eq!(metadata.lookup("+/instance/self/roles", Format::Json)?, "[]");
/// let missing = metadata.lookup("+/secret/database/data", Format::Raw);
/// assert!(matches!(missing, Err(MetadataError::NotFound(_))));
/// # Ok::<(), MetadataError>(())
/// ```
pub trait Metadata {
    /// Answers a query such as `+/unit/web/private_ips`.
    fn lookup(&self, query: &str, format: Format) -> Result<String, MetadataError>;
}

impl Metadata for View {
    fn lookup(&self, query: &str, format: Format) -> Result<String, MetadataError> {
        let query: Query = query.parse().map_err(not_found)?;
        let value = self.get(&query).map_err(not_found)?;
        match format {
            Format::Raw => Ok(value.to_string()),
            Format::Json => serde_json::to_string(&value)
                .map_err(|error| MetadataError::Unavailable(error.into())),
        }
    }
}

fn not_found(reason: impl ToString) -> MetadataError {
    MetadataError::NotFound(reason.to_string())
}
