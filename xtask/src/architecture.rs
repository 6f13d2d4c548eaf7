//! Holds the libraries' dependencies to the table in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

#[test]
fn each_library_uses_just_the_others_that_the_architecture_names() {
    let rows = include_str!("../../docs/architecture.md").lines().filter_map(|line| {
        let cells: Vec<_> = line.strip_prefix("| `pritunl-")?.split('|').map(str::trim).collect();
        let uses = cells[3].split(", ").filter(|it| !it.is_empty());
        Some((cells[0].trim_end_matches('`'), BTreeSet::from_iter(uses)))
    });

    let metadata =
        Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"]).output();
    let metadata: Value = serde_json::from_slice(&metadata.unwrap().stdout).unwrap();
    fn library(named: &Value) -> Option<&str> {
        named["name"].as_str()?.strip_prefix("pritunl-")
    }
    let found = metadata["packages"].as_array().unwrap().iter().filter_map(|package| {
        let dependencies =
            package["dependencies"].as_array()?.iter().filter(|it| it["kind"] != "dev");
        Some((library(package)?, BTreeSet::from_iter(dependencies.filter_map(library))))
    });
    let found = BTreeMap::from_iter(found);
    assert!(found.contains_key("node"));
    assert_eq!(found, BTreeMap::from_iter(rows));
}
