//! The line that opens a fence.

use crate::Language;
use crate::keyword::Keyword;
use crate::suggest::nearest;

#[derive(Clone, Copy)]
pub(super) struct Fence<'a> {
    /// Indentation, and the markers of lists and quotes.
    pub(super) lead: &'a str,
    /// The backticks or tildes.
    pub(super) marker: &'a str,
    pub(super) language: &'a str,
    /// What follows the language.
    pub(super) attributes: &'a str,
    /// The line from the marker on.
    pub(super) text: &'a str,
}

impl<'a> Fence<'a> {
    /// Reads a line that would open a fence if its context allowed one.
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let is_lead = |c: char| {
            c.is_whitespace() || c.is_ascii_digit() || ">-+*.)\u{feff}\u{200b}".contains(c)
        };
        let (lead, text) = line.split_at(line.find(|c| !is_lead(c))?);
        let text = text.trim_end();
        let sign = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let (marker, info) = text.split_at(text.find(|c| c != sign).unwrap_or(text.len()));
        if marker.len() < 3 || (sign == '`' && info.contains('`')) {
            return None;
        }
        let info = info.trim_start();
        let end = info.find(|c: char| c.is_whitespace() || "{,:".contains(c)).unwrap_or(info.len());
        let (language, attributes) = info.split_at(end);
        Some(Self { lead, marker, language, attributes: attributes.trim_start(), text })
    }

    /// Whether it is indented too little to be inside anything, or to be indented code.
    pub(super) fn is_at_margin(&self) -> bool {
        self.lead.len() < 4 && self.lead.bytes().all(|byte| byte == b' ')
    }

    pub(super) fn has_backticks(&self) -> bool {
        self.marker.starts_with('`')
    }

    /// The language, if a fence written like this runs.
    pub(super) fn runs(&self) -> Option<Language> {
        let language = Language::from_word(self.language)?;
        (self.lead.is_empty() && self.has_backticks() && language.as_str() == self.language)
            .then_some(language)
    }

    /// The language that its author seems to have meant.
    pub(super) fn resembles(&self) -> Option<Language> {
        match self.language.to_ascii_lowercase().as_str() {
            "bash" | "sh" | "zsh" | "dash" | "ash" | "ksh" | "shellscript" => Some(Language::Shell),
            "py" | "py3" => Some(Language::Python),
            other => nearest(other, Language::words()).and_then(Language::from_word),
        }
    }

    /// Whether it has attributes that only a running block has a use for.
    pub(super) fn is_scheduled(&self) -> bool {
        ["phase", "service"].iter().any(|key| {
            self.text.split(key).skip(1).any(|after| after.trim_start().starts_with('='))
        })
    }

    /// Whether a fence written like this can be the unit block.
    pub(super) fn is_yaml(&self) -> bool {
        self.has_backticks() && self.language == "yaml"
    }

    pub(super) fn resembles_yaml(&self) -> bool {
        nearest(self.language, ["yaml"]).is_some()
    }
}
