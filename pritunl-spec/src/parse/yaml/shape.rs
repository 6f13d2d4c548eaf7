//! The first reading of a document, which also applies the limits.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use crate::parse::MAX_DEPTH;
use crate::parse::tree::{Node, Value};

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Depth,
    Size,
    Tag,
}

/// How many more values and bytes of text may be read.
pub(super) struct Budget {
    left: Cell<usize>,
    /// Why the first reading gave up, since serde's errors carry only text.
    fault: Cell<Option<Fault>>,
}

impl Budget {
    pub(super) fn new(amount: usize) -> Self {
        Self { left: Cell::new(amount), fault: Cell::new(None) }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.left.get() == 0
    }

    pub(super) fn take_fault(&self) -> Option<Fault> {
        self.fault.take()
    }

    fn fail<T, E: de::Error>(&self, fault: Fault) -> Result<T, E> {
        self.fault.set(Some(fault));
        Err(E::custom("refused"))
    }

    fn spend<E: de::Error>(&self, amount: usize) -> Result<(), E> {
        self.left.set(self.left.get().saturating_sub(amount));
        if self.is_spent() { self.fail(Fault::Size) } else { Ok(()) }
    }
}

/// Reads a tree with no text or positions.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    budget: &'a Budget,
    depth: usize,
    /// What a number costs. Its text is not lent, so this is the most that any may have.
    number_bytes: usize,
}

impl<'a> Shape<'a> {
    pub(super) fn new(source: &str, budget: &'a Budget) -> Self {
        let may_repeat = source.contains('&') && source.contains('*');
        let digit_runs = source.split(|c: char| !c.is_ascii_digit()).filter(|_| may_repeat);
        Self { budget, depth: 0, number_bytes: digit_runs.map(str::len).max().unwrap_or_default() }
    }

    fn node<E: de::Error>(self, value: Value) -> Result<Node, E> {
        self.budget.spend(1).map(|()| Node { at: 0..0, value })
    }

    fn scalar<E: de::Error>(self, is_string: bool) -> Result<Node, E> {
        self.node(Value::Scalar { text: String::new(), is_string })
    }

    fn inside<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            self.budget.fail(Fault::Depth)
        } else {
            Ok(Self { depth: self.depth + 1, ..self })
        }
    }
}

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_typed_scalars {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<Node, E> {
            self.budget.spend(self.number_bytes).and_then(|()| self.scalar(false))
        }
    )+};
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    visit_typed_scalars!(
        visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.budget.spend(text.len()).and_then(|()| self.scalar(true))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Node, A::Error> {
        self.budget.fail(Fault::Tag)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let inside = self.inside()?;
        let items = std::iter::from_fn(|| access.next_element_seed(inside).transpose());
        self.node(Value::List(items.collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let inside = self.inside()?;
        let entries = std::iter::from_fn(|| access.next_entry_seed(inside, inside).transpose());
        self.node(Value::Map(entries.collect::<Result<_, _>>()?))
    }
}
