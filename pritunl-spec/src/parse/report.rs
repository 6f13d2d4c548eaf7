//! What reading a file leaves behind: its problems, and where its values are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::At;
use super::code::Code;
use super::text::{Text, locate};
use super::tree::Node;
use crate::{Diagnostic, Span};

const MAX_PROBLEMS: usize = 1000;

/// Puts an appliance's variables into each YAML document, before it is read.
pub(super) type Filler<'a> = Option<&'a dyn Fn(&mut Node, &Report)>;

pub(super) struct Report<'a> {
    pub(super) text: &'a Text,
    pub(super) filler: Filler<'a>,
    /// The values that were filled in, other than a count.
    pub(super) filled: RefCell<String>,
    /// The places of values that are not known yet, and so cannot be wrong.
    pub(super) unknown: RefCell<BTreeSet<Span>>,
    diagnostics: RefCell<Vec<Diagnostic>>,
    spans: RefCell<Spans>,
}

impl<'a> Report<'a> {
    pub(super) fn new(text: &'a Text) -> Self {
        Self::filling(text, None)
    }

    pub(super) fn filling(text: &'a Text, filler: Filler<'a>) -> Self {
        let (filled, unknown, diagnostics, spans) = Default::default();
        Self { text, filler, filled, unknown, diagnostics, spans }
    }

    pub(super) fn add(
        &self,
        code: Code,
        at: &At,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        let span = self.text.span(at);
        if !self.unknown.borrow().contains(&span) {
            self.diagnostics.borrow_mut().push(code.diagnostic(message, help).at(span));
        }
    }

    /// Where a slice of the text lies.
    pub(super) fn locate(&self, part: &str) -> At {
        locate(self.text.as_str(), part).unwrap_or_default()
    }

    pub(super) fn line_of(&self, at: &At) -> u32 {
        self.text.span(at).line
    }

    /// Records where the value with this path is written.
    pub(super) fn mark(&self, path: &str, at: &At) {
        self.spans.borrow_mut().0.insert(path.into(), self.text.span(at));
    }

    /// The values marked since the last call.
    pub(super) fn take_spans(&self) -> Spans {
        self.spans.take()
    }

    /// The problems in file order.
    pub(super) fn finish(self) -> Vec<Diagnostic> {
        let mut all = self.diagnostics.into_inner();
        // An alias brings the same text, and so the same problem, more than once.
        all.sort_by(|a, b| (a.span(), &a.code, &a.message).cmp(&(b.span(), &b.code, &b.message)));
        all.dedup();
        if all.len() > MAX_PROBLEMS {
            let rest = all.split_off(MAX_PROBLEMS);
            let message = format!("{} more problems are not listed", rest.len());
            let mut last = Code::TooManyProblems.diagnostic(message, "fix those above first");
            // Warnings alone must not refuse a file, however many they are.
            last.severity =
                rest.iter().fold(rest[0].severity, |worst, next| worst.min(next.severity));
            all.push(last.at(rest[0].span()));
        }
        all
    }
}

/// Refuses a file before any work is spent on it.
pub(super) fn too_large(what: &str, limit: usize, help: &str) -> Diagnostic {
    const KIB: usize = 1024;
    let limit = match limit / KIB {
        kib @ ..KIB => format!("{kib} KiB"),
        kib => format!("{} MiB", kib / KIB),
    };
    Code::FileTooLarge.diagnostic(format!("{what} is larger than the limit of {limit}"), help)
}

/// Where values are written, by dotted path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Spans(BTreeMap<String, Span>);

impl Spans {
    /// The span of `path`, or else of its nearest written ancestor.
    pub(super) fn find(&self, mut path: &str) -> Span {
        loop {
            match self.0.get(path) {
                Some(span) => return *span,
                None if path.is_empty() => return Span::default(),
                None => path = path.rsplit_once('.').map_or("", |(parent, _)| parent),
            }
        }
    }
}
