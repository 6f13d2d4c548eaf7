//! What a [`Resolver`] counts on from an [`Inventory`], as a check that a backend's own tests can call.
//!
//! ```
//! use pritunl_resolve::{MemoryInventory, Pod, conformance};
//!
//! let mut inventory = MemoryInventory::default();
//! inventory.add_pod("acme", Pod::new("id-1", "shop", Vec::new()));
//! conformance::inventory(&inventory, "acme");
//! ```

use std::collections::BTreeMap;

use pritunl_spec::{Kind, Reference};

use crate::{Inventory, ResolveError, Resolver};

/// These belong to an organisation, and are never global.
const PRIVATE: [Kind; 4] = [Kind::Pod, Kind::Unit, Kind::Secret, Kind::Certificate];
const STRANGER: &str = "no-such-organization";

/// Looks at all that an organisation has, which must be something. It panics at the first promise
/// that is broken.
pub fn inventory(inventory: &dyn Inventory, organization: &str) {
    let mut private = BTreeMap::new();
    let names = Kind::ALL
        .iter()
        .flat_map(|kind| inventory.names(organization, *kind).into_iter().map(|it| (*kind, it)));
    let names = Vec::from_iter(names);
    assert!(!names.is_empty(), "`{organization}` has nothing to check");
    for (kind, name) in names {
        let entries = inventory.find(organization, kind, &name);
        assert!(!entries.is_empty(), "`names` lists the {kind} `{name}`, which `find` lacks");
        for entry in entries {
            assert_eq!((entry.kind, &entry.name), (kind, &name), "`find` gives what is asked for");
            let contents = match kind {
                Kind::Pod => inventory.pod(organization, &entry).map(|it| (it.id, it.name)),
                Kind::Secret => inventory.secret(organization, &entry).map(|it| (it.id, it.name)),
                Kind::Certificate => {
                    inventory.certificate(organization, &entry).map(|it| (it.id, it.name))
                }
                _ => Some((entry.id.clone(), name.clone())),
            };
            assert_eq!(contents, Some((entry.id.clone(), name.clone())), "the {kind} has contents");
            if PRIVATE.contains(&kind) {
                let other = private.insert(entry.id.clone(), entry.clone());
                assert!(other.is_none_or(|it| it == entry), "the id `{}` is used twice", entry.id);
                assert_eq!(
                    inventory.find(STRANGER, kind, &name),
                    [],
                    "another organisation finds it"
                );
            }
        }
    }
    for kind in PRIVATE {
        assert!(inventory.names(STRANGER, kind).is_empty(), "another organisation sees its names");
        let found =
            Resolver::new(inventory, organization).resolve(&Reference::new(kind, "no-such-name"));
        assert!(matches!(found, Err(ResolveError::Unknown { .. })), "a {kind} is made up");
    }
}
