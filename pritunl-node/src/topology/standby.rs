//! VPCs that have no guest here now, but may soon have one again.
//!
//! Building a VPC takes longer than the rest of a start, and a job would pay that for every run.

use std::collections::{BTreeSet, VecDeque};

use pritunl_control::Id;

const MAX_REMEMBERED: usize = 8;

/// Each recent VPC, with a unit that had a guest in it. The latest comes first.
#[derive(Debug, Default)]
pub(crate) struct Standby(VecDeque<(Id, Id)>);

impl Standby {
    pub(super) fn note(&mut self, vpc: Id, unit: Id) {
        self.0.retain(|(other, _)| *other != vpc);
        self.0.push_front((vpc, unit));
        self.0.truncate(MAX_REMEMBERED);
    }

    /// Those whose unit is still there.
    pub(super) fn vpcs(&mut self, exists: impl Fn(Id) -> bool) -> BTreeSet<Id> {
        self.0.retain(|(_, unit)| exists(*unit));
        self.0.iter().map(|(vpc, _)| *vpc).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vpc_waits_until_its_unit_goes_or_eight_others_have_been_used() {
        let id = |number: u32| format!("{number:024}").parse::<Id>().unwrap();
        let mut standby = Standby::default();
        (1..=8).chain([1, 9]).for_each(|it| standby.note(id(it), id(100 + it)));
        assert_eq!(standby.vpcs(|unit| unit != id(105)), [1, 3, 4, 6, 7, 8, 9].map(id).into());
    }
}
