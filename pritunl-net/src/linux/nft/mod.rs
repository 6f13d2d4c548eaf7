//! nftables as plain data, and the transactions that take the kernel from one value to the next.

mod changes;
mod encode;
mod firewall;
mod rule;

use std::collections::BTreeMap;

pub(super) use firewall::{Firewall, Watch, chains};
pub(super) use rule::{Field, Rule, State, Verdict, interface, rule};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    Inet = 1,
    Bridge = 7,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Table {
    pub(super) family: Family,
    pub(super) name: String,
    pub(super) chains: BTreeMap<String, Chain>,
    pub(super) sets: BTreeMap<String, Set>,
}

impl Table {
    pub(super) fn new(family: Family, name: impl Into<String>) -> Self {
        Self { family, name: name.into(), chains: BTreeMap::new(), sets: BTreeMap::new() }
    }

    pub(super) fn chain(&mut self, name: impl Into<String>, rules: Vec<Rule>) {
        self.chains.insert(name.into(), Chain { hook: None, rules });
    }

    pub(super) fn hook(&mut self, name: &str, hook: Hook, rules: Vec<Rule>) {
        self.chains.insert(name.into(), Chain { hook: Some(hook), rules });
    }

    pub(super) fn set(&mut self, name: impl Into<String>, set: Set) {
        self.sets.insert(name.into(), set);
    }
}

/// A chain's hook never changes while it keeps its name.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Chain {
    hook: Option<Hook>,
    rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Prerouting = 0,
    Input = 1,
    Forward = 2,
    Output = 3,
    Postrouting = 4,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Hook {
    stage: Stage,
    priority: i32,
    kind: &'static str,
    accepts: bool,
}

impl Hook {
    /// Passes what no rule drops.
    pub(super) fn open(stage: Stage, priority: i32) -> Self {
        Self { stage, priority, kind: "filter", accepts: true }
    }

    /// Drops what no rule accepts.
    pub(super) fn closed(stage: Stage, priority: i32) -> Self {
        Self { accepts: false, ..Self::open(stage, priority) }
    }

    pub(super) fn nat(stage: Stage) -> Self {
        let priority = if stage == Stage::Postrouting { 100 } else { -100 };
        Self { kind: "nat", ..Self::open(stage, priority) }
    }
}

/// A column of a set, numbered as `nft` does so that it can print the set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Ipv4 = 7,
    Ipv6 = 8,
    Mac = 9,
    Protocol = 12,
    Port = 13,
    Mark = 19,
    Interface = 41,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Plain,
    /// Keys start and end ranges. Such a set is named after its content, and never edited.
    Ranges,
    Map(Type),
    Verdicts,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Element {
    Member,
    /// The key is the first value after a range.
    RangeEnd,
    Value(Vec<u8>),
    Goto(String),
}

/// A set's key and shape never change while it keeps its name.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Set {
    key: &'static [Type],
    shape: Shape,
    elements: BTreeMap<Vec<u8>, Element>,
}

impl Set {
    pub(super) fn new(key: &'static [Type], shape: Shape) -> Self {
        Self { key, shape, elements: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, key: &[&[u8]]) {
        self.insert(key, Element::Member);
    }

    pub(super) fn insert(&mut self, columns: &[&[u8]], element: Element) {
        let mut key = Vec::new();
        for column in columns {
            key.extend_from_slice(column);
            if columns.len() > 1 {
                key.resize(key.len().next_multiple_of(4), 0);
            }
        }
        self.elements.insert(key, element);
    }
}
