//! What a mapping may hold. The readers, the JSON Schema and an editor's help all go by these.

use crate::Kind;
use crate::keyword::Keyword;

/// One key of a mapping.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    /// Markdown.
    pub(super) about: &'static str,
    pub(super) is_required: bool,
}

/// What a value may be.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// Any scalar.
    Text,
    Name,
    Boolean,
    Number,
    Duration,
    Words(fn() -> Vec<&'static str>),
    Reference(&'static [Kind]),
    List(&'static Shape),
    Table(&'static [Key]),
    /// A mapping with any keys.
    Entries,
    Either(&'static Shape, &'static Shape),
}

pub(super) const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, is_required: false }
}

pub(super) const fn required(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, is_required: true }
}

pub(super) const fn words<K: Keyword>() -> Shape {
    Shape::Words(|| K::words().collect())
}

/// The keys that all documents but a machine's start with.
pub(super) const LABEL: Key = optional("name", Shape::Text, "A label.");
pub(super) const KIND: Key = required("kind", Shape::Text, "What this document describes.");
pub(super) const TEXTS: Shape = Shape::List(&Shape::Text);

/// Each `kind` that a file's documents may have, with all of its keys.
pub(super) type Forms = Vec<(&'static str, Vec<Key>)>;

impl Shape {
    /// What it may be, with lists taken for their items.
    pub(super) fn leaves(self) -> Vec<Self> {
        match self {
            Self::List(item) => item.leaves(),
            Self::Either(a, b) => [a.leaves(), b.leaves()].concat(),
            leaf => vec![leaf],
        }
    }
}
