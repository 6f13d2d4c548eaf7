//! An appliance's file, its parameters and its usage text.

#![cfg(feature = "appliance")]

mod file;
mod filling;
mod parameters;
mod usage;

use pritunl_spec::{Appliance, Values, parse_appliance};

const WIKI: &str = include_str!("appliance.yaml");

#[track_caller]
fn appliance(text: &str) -> Appliance {
    let file = parse_appliance(text);
    assert_eq!(file.diagnostics, []);
    file.appliance.unwrap()
}

fn values(object: serde_json::Value) -> Values {
    serde_json::from_value(object).unwrap()
}
