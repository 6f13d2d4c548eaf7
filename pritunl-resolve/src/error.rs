//! Why a reference has no single answer.

use pritunl_spec::Reference;

/// A reference that matches nothing, or too much.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// Nothing of that kind has the name.
    #[error("there is no {} named `{}`", reference.kind, reference.name)]
    #[non_exhaustive]
    Unknown {
        /// What was asked for.
        reference: Reference,
        /// The names that do exist, the most similar first.
        known: Vec<String>,
    },
    /// The name exists, but not with the tag.
    #[error("`{reference}` names a tag that does not exist")]
    #[non_exhaustive]
    UnknownTag {
        /// What was asked for.
        reference: Reference,
        /// The tags that do exist.
        known: Vec<String>,
    },
    /// The name exists, but only outside the VPC, datacenter or pod that is asking.
    #[error("`{reference}` is not available in {context}")]
    #[non_exhaustive]
    Elsewhere {
        /// What was asked for.
        reference: Reference,
        /// Where it was looked for.
        context: String,
    },
    /// Several resources fit equally well.
    #[error("`{reference}` is ambiguous: it could be {}", candidates.join(" or "))]
    #[non_exhaustive]
    Ambiguous {
        /// What was asked for.
        reference: Reference,
        /// A description of each match.
        candidates: Vec<String>,
    },
}

impl ResolveError {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unknown { .. } => "reference_unknown",
            Self::UnknownTag { .. } => "reference_tag_unknown",
            Self::Elsewhere { .. } => "reference_elsewhere",
            Self::Ambiguous { .. } => "reference_ambiguous",
        }
    }

    /// What the author could do about it.
    pub fn help(&self) -> String {
        match self {
            Self::Unknown { reference, known } if known.is_empty() => {
                format!("create the {} first", reference.kind)
            }
            Self::Unknown { reference, known } => {
                let known: Vec<_> =
                    known.iter().map(|name| format!("`+/{}/{name}`", reference.kind)).collect();
                format!("create it first, or use {}", known.join(" or "))
            }
            Self::UnknownTag { known, .. } => format!("the tags are: {}", known.join(", ")),
            Self::Elsewhere { reference, context } => {
                format!("choose a {} of {context}", reference.kind)
            }
            Self::Ambiguous { .. } => "rename one of them, or declare one in this pod".to_owned(),
        }
    }
}
