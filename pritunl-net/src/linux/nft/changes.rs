//! The difference between two values of a table, in an order that the kernel accepts.

use std::collections::BTreeMap;

use super::encode::Message;
use super::{Chain, Element, Table};

#[derive(Default)]
pub(super) struct Changes {
    pub(super) messages: Vec<Message>,
    /// The rules of hooked chains, which let packets reach everything else.
    pub(super) hooked_rules: Vec<Message>,
}

impl Changes {
    /// Replaces whatever the kernel has under the table's name.
    pub(super) fn replace(&mut self, new: &Table) {
        self.messages.extend(new.delete());
        self.messages.push(new.create());
        self.update(&Table::new(new.family, &new.name), new);
    }

    pub(super) fn update(&mut self, old: &Table, new: &Table) {
        let out = &mut self.messages;
        out.extend(
            missing(&new.chains, &old.chains)
                .map(|(name, chain)| new.create_chain(name, chain.hook)),
        );
        out.extend(missing(&new.sets, &old.sets).map(|(name, set)| new.create_set(name, set)));
        out.extend(differing(&old.chains, &new.chains).map(|(name, _)| new.empty_chain(name)));

        let nothing = BTreeMap::<Vec<u8>, Element>::new();
        for (name, set) in differing(&new.sets, &old.sets) {
            let before = old.sets.get(name).map_or(&nothing, |set| &set.elements);
            out.extend(
                new.delete_elements(name, &differing(before, &set.elements).collect::<Vec<_>>()),
            );
            out.extend(
                new.add_elements(name, &differing(&set.elements, before).collect::<Vec<_>>()),
            );
        }

        out.extend(missing(&old.sets, &new.sets).map(|(name, _)| new.delete_set(name)));
        out.extend(missing(&old.chains, &new.chains).map(|(name, _)| new.delete_chain(name)));
        for (name, Chain { hook, rules }) in differing(&new.chains, &old.chains) {
            let out = if hook.is_some() { &mut self.hooked_rules } else { &mut self.messages };
            out.extend(rules.iter().map(|rule| new.append_rule(name, rule)));
        }
    }

    pub(super) fn into_messages(mut self) -> Vec<Message> {
        self.messages.append(&mut self.hooked_rules);
        self.messages
    }
}

/// The entries of `ours` whose key `theirs` lacks.
fn missing<'a, K: Ord, V>(
    ours: &'a BTreeMap<K, V>,
    theirs: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, &'a V)> {
    ours.iter().filter(|(key, _)| !theirs.contains_key(key))
}

/// The entries of `ours` that `theirs` lacks or has otherwise.
fn differing<'a, K: Ord, V: PartialEq>(
    ours: &'a BTreeMap<K, V>,
    theirs: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, &'a V)> {
    ours.iter().filter(|(key, value)| theirs.get(key) != Some(value))
}
