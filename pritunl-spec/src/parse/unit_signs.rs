//! Tells a broken unit from a file that was never one, without parsing its YAML.

use super::outline::Region;
use super::text::Text;
use crate::Kind;
use crate::keyword::Keyword;
use crate::suggest::nearest;

/// What the lines of some text suggest.
#[derive(Default)]
pub(super) struct Signs {
    name: bool,
    /// A kind that only units have, or nearly.
    instance: bool,
    /// A kind that units share with `resources.yaml`, or nearly; or `journal`.
    companion: bool,
    /// A kind that means nothing here.
    other_kind: bool,
    /// A Kubernetes manifest.
    foreign: bool,
    /// A key that machines have and resources do not.
    machine_key: bool,
    /// Such a key, with a reference as its value.
    placement: bool,
}

impl Signs {
    pub(super) fn of(text: &str) -> Self {
        let mut signs = Self::default();
        for (key, value) in text.split(['\n', ',']).filter_map(|entry| entry.split_once(':')) {
            let key = key.trim_matches(|c: char| c.is_whitespace() || ">{\"'".contains(c));
            let mut words = value.split(|c: char| c.is_whitespace() || "}\"'".contains(c));
            let value = words.find(|word| !word.is_empty()).unwrap_or_default();
            match key.to_ascii_lowercase().as_str() {
                "name" => signs.name = true,
                "apiversion" => signs.foreign = true,
                "kind" => {
                    let kinds = [
                        "instance",
                        "job",
                        "reactor",
                        "inhibitor",
                        "image",
                        "firewall",
                        "domain",
                        "journal",
                    ];
                    match nearest(value, kinds) {
                        Some("instance" | "job" | "reactor" | "inhibitor") => signs.instance = true,
                        Some(_) => signs.companion = true,
                        None => signs.other_kind |= Kind::from_word(value).is_none(),
                    }
                }
                "zone" | "node" | "shape" | "subnet" | "image" if value.starts_with("+/") => {
                    signs.placement = true
                }
                "zone" | "shape" | "nodeports" | "disksize" => signs.machine_key = true,
                _ => {}
            }
        }
        signs
    }

    pub(super) fn has_unit_document(&self) -> bool {
        !self.foreign && (self.instance || self.companion)
    }

    fn is_machine(&self) -> bool {
        (self.instance && !self.foreign) || (self.name && self.placement)
    }

    fn may_be_unit(&self) -> bool {
        self.has_unit_document()
            || self.placement
            || (self.name && !self.foreign && (self.other_kind || self.machine_key))
    }
}

/// How strongly a file claims to be a unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    None,
    /// It has pieces of a unit, as a README that explains one may have too.
    Weak,
    /// A YAML fence in it describes a machine.
    Strong,
}

/// The claim of a file that was refused before its fences were found.
pub(super) fn claim_of_refused(text: &str) -> Claim {
    if text.contains("```yaml") && Signs::of(text).is_machine() {
        Claim::Strong
    } else {
        Claim::Weak
    }
}

pub(super) fn claim(text: &Text, regions: &[Region]) -> Claim {
    let signs = |from, to| Signs::of(&text.as_str()[text.line_start(from)..text.line_start(to)]);
    let weak_if = |condition| if condition { Claim::Weak } else { Claim::None };
    let mut claim = Claim::None;
    let mut next = 0;
    for region in regions {
        claim = claim.max(weak_if(signs(next.min(region.first), region.first).is_machine()));
        next = region.last + 1;
        let inside = signs(region.first + 1, region.last.max(region.first + 1));
        let is_open = region.last == text.line_count();
        claim = claim.max(match region.fence {
            Some(fence) if fence.resembles_yaml() && inside.is_machine() => Claim::Strong,
            Some(fence) if fence.resembles_yaml() => weak_if(is_open || inside.may_be_unit()),
            Some(fence) if fence.is_scheduled() => Claim::Weak,
            // A longer fence is how a unit is shown as an example.
            Some(fence) if fence.marker.len() == 3 && fence.has_backticks() => {
                weak_if(inside.is_machine())
            }
            _ => weak_if(is_open && inside.is_machine()),
        });
    }
    claim.max(weak_if(signs(next, text.line_count()).is_machine()))
}
