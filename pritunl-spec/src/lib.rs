//! Markdown service descriptions as typed specs and diagnostics.
