//! Resolves references and builds the view that one deployment may read.
