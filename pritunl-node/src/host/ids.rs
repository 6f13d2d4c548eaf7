//! Which of the host's user and group ids each guest gets.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;

use pritunl_control::Id;
use serde::{Deserialize, Serialize};

use crate::NodeError;

pub(crate) const ONE_ID: &str = "Guests have one user id, so nothing in them can change user; \
    install uidmap and give yourself a range in /etc/subuid and /etc/subgid.";

const GUEST_IDS: u32 = 65_536;
/// Far above `/etc/subuid`'s usual ranges, and inside what systemd leaves to containers.
const FIRST_HOST_ID: u32 = 0x4000_0000;
const HOST_SLOTS: u32 = 0x3000;

/// The ids that this process can hand out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdPool {
    /// It is the host's root, and has them all.
    Host,
    /// It is root in a user namespace, with the ids from 1 to `spare` besides its own.
    Namespace { spare: u32 },
}

/// One guest's ids. Users and groups have the same numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IdMap {
    /// Its root is `first`, and the rest follow.
    Shifted { first: u32 },
    /// Its root is the daemon's user, and its `count` other ids start at `first`.
    Own { first: u32, count: u32 },
}

impl IdPool {
    pub(crate) fn detect() -> io::Result<Self> {
        let users = mapped_from_zero(&fs::read_to_string("/proc/self/uid_map")?);
        let groups = mapped_from_zero(&fs::read_to_string("/proc/self/gid_map")?);
        Ok(match users.min(groups) {
            u32::MAX => Self::Host,
            mapped => Self::Namespace { spare: mapped.saturating_sub(1) },
        })
    }

    /// A range that no other guest has, if one is left, and otherwise a shared one.
    pub(crate) fn allocate(self, machine: Id, taken: &BTreeSet<IdMap>) -> IdMap {
        let slots = match self {
            Self::Host => HOST_SLOTS,
            Self::Namespace { spare } => (spare / (GUEST_IDS - 1)).max(1),
        };
        // Starting from a hash keeps apart the guests of daemons that know nothing of each other.
        let mut hasher = DefaultHasher::new();
        machine.hash(&mut hasher);
        let start = u32::try_from(hasher.finish() % u64::from(slots)).unwrap_or(0);
        let mut maps = (start..slots).chain(0..start).map(|slot| self.slot(slot));
        maps.find(|map| !taken.contains(map)).unwrap_or(self.slot(start))
    }

    pub(crate) fn slot(self, slot: u32) -> IdMap {
        match self {
            Self::Host => IdMap::Shifted { first: FIRST_HOST_ID + slot * GUEST_IDS },
            Self::Namespace { spare } => {
                IdMap::Own { first: 1 + slot * (GUEST_IDS - 1), count: spare.min(GUEST_IDS - 1) }
            }
        }
    }

    /// Whether this pool can still provide a map that was made earlier.
    pub(crate) fn check(self, map: IdMap) -> Result<IdMap, NodeError> {
        match (self, map) {
            (Self::Host, IdMap::Shifted { .. }) => Ok(map),
            (Self::Namespace { spare }, IdMap::Own { first, count })
                if first - 1 + count <= spare =>
            {
                Ok(map)
            }
            _ => Err(NodeError::Unavailable(
                "its files belong to ids that this daemon does not have: start the daemon as the \
                 user who made it, with the same range in /etc/subuid"
                    .to_owned(),
            )),
        }
    }

    /// What this pool denies a sandbox.
    pub(crate) fn limitations(self) -> Vec<String> {
        let Self::Namespace { spare } = self else { return Vec::new() };
        let ids = match spare {
            0 => Some(ONE_ID.to_owned()),
            spare if spare < GUEST_IDS - 1 => Some(format!(
                "Guests have only {} user ids; widen your range in /etc/subuid.",
                spare + 1
            )),
            _ => None,
        };
        // `/proc` always belongs to the host's root.
        let is_host_root = fs::metadata("/proc").is_ok_and(|it| it.uid() == 0);
        let root = is_host_root.then(|| {
            "Root in guests has the host's user id 0, the only one here; run the daemon outside \
             this user namespace."
                .to_owned()
        });
        let usr =
            "Guests cannot change the files of /usr, so cannot install packages; run as root.";
        ids.into_iter().chain(root).chain([usr.to_owned()]).collect()
    }
}

impl IdMap {
    /// The guest's root, as this process sees it.
    pub(crate) fn root(self) -> u32 {
        match self {
            Self::Shifted { first } => first,
            Self::Own { .. } => 0,
        }
    }

    /// The text of `uid_map` and `gid_map`.
    pub(crate) fn table(self) -> String {
        match self {
            Self::Shifted { first } => format!("0 {first} {GUEST_IDS}\n"),
            Self::Own { count: 0, .. } => "0 0 1\n".to_owned(),
            Self::Own { first, count } => format!("0 0 1\n1 {first} {count}\n"),
        }
    }
}

/// How many ids an id map has from 0 on, up to its first gap.
pub(crate) fn mapped_from_zero(table: &str) -> u32 {
    let extent = |line: &str| {
        let mut numbers = line.split_whitespace().map(|number| number.parse::<u32>().ok());
        Some((numbers.next()??, numbers.nth(1)??))
    };
    let extents: BTreeSet<_> = table.lines().filter_map(extent).collect();
    extents
        .into_iter()
        .fold(0, |end, (first, count)| if first == end { end.saturating_add(count) } else { end })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_counts_up_to_its_first_gap() {
        assert_eq!(mapped_from_zero("0 0 4294967295\n"), u32::MAX);
        assert_eq!(mapped_from_zero("1 100000 65536\n0 1000 1\n70000 5 1\n"), 65_537);
        assert_eq!(mapped_from_zero("1000 1000 1\n"), 0);
        assert_eq!(mapped_from_zero("0 0 1\n1 1 4294967295\n"), u32::MAX);
    }

    #[test]
    fn guests_share_ids_only_when_none_are_left() {
        let pool = IdPool::Namespace { spare: 2 * 65_535 };
        let first = pool.allocate(Id::default(), &BTreeSet::new());
        let second = pool.allocate(Id::default(), &BTreeSet::from([first]));
        let both = BTreeSet::from([first, second]);
        let tables: Vec<_> = both.iter().map(|map| map.table()).collect();
        assert_eq!(tables, ["0 0 1\n1 1 65535\n", "0 0 1\n1 65536 65535\n"]);
        assert!(both.contains(&pool.allocate(Id::default(), &both)));
    }
}
