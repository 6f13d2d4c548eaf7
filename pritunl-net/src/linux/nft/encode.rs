//! The wire form of nftables objects.
//!
//! Attribute numbers are those of `linux/netfilter/nf_tables.h`; a comment gives their names in order.

use neli::consts::nl::NlmF;

use super::rule::{PORT_WORD, Step};
use super::{Element, Family, Field, Hook, Rule, Set, Shape, Table, Type, Verdict, rule};
use crate::linux::netlink::{Attrs, message};

const NFT_MSG_NEWTABLE: u16 = 0xa00;
const NFT_MSG_DELTABLE: u16 = 0xa02;
const NFT_MSG_NEWCHAIN: u16 = 0xa03;
pub(super) const NFT_MSG_GETCHAIN: u16 = 0xa04;
const NFT_MSG_DELCHAIN: u16 = 0xa05;
const NFT_MSG_NEWRULE: u16 = 0xa06;
const NFT_MSG_DELRULE: u16 = 0xa08;
const NFT_MSG_NEWSET: u16 = 0xa09;
const NFT_MSG_DELSET: u16 = 0xa0b;
const NFT_MSG_NEWSETELEM: u16 = 0xa0c;
const NFT_MSG_DELSETELEM: u16 = 0xa0e;

/// Every object names its table in this attribute.
pub(super) const NFTA_TABLE: u16 = 1;
pub(super) const NFTA_CHAIN_NAME: u16 = 3;
pub(super) const NFTA_CHAIN_HOOK: u16 = 4;
pub(super) const NFTA_CHAIN_POLICY: u16 = 5;
pub(super) const NFTA_HOOK_HOOKNUM: u16 = 1;
const NFTA_HOOK_PRIORITY: u16 = 2;
const NFTA_CHAIN_TYPE: u16 = 7;
const NFTA_RULE_CHAIN: u16 = 2;
const NFTA_RULE_EXPRESSIONS: u16 = 4;
const NFTA_SET_NAME: u16 = 2;
const NFTA_SET_ELEM_LIST_ELEMENTS: u16 = 3;
const NFTA_LIST_ELEM: u16 = 1;
const NFT_REG_VERDICT: u32 = 0;
const NFT_REG32_00: u32 = 8;

/// Keeps a message's list of elements within an attribute's 16-bit length.
const ELEMENTS_PER_MESSAGE: usize = 400;

pub(super) type Message = Vec<u8>;

/// Wraps messages so that the kernel applies all of them or none.
pub(super) fn transaction(messages: &[Message]) -> Vec<u8> {
    const NFNL_MSG_BATCH_BEGIN: u16 = 16;
    const NFNL_MSG_BATCH_END: u16 = 17;
    const NFNL_SUBSYS_NFTABLES: u8 = 10;
    let edge = |kind| message(kind, NlmF::empty(), Attrs::after(&[0, 0, 0, NFNL_SUBSYS_NFTABLES]));
    [edge(NFNL_MSG_BATCH_BEGIN), messages.concat(), edge(NFNL_MSG_BATCH_END)].concat()
}

impl Table {
    fn attrs(&self) -> Attrs {
        Attrs::netfilter(self.family as u8).text(NFTA_TABLE, &self.name)
    }

    pub(super) fn create(&self) -> Message {
        message(NFT_MSG_NEWTABLE, NlmF::CREATE, self.attrs())
    }

    /// Creating it first makes deleting it succeed whether or not it was there.
    pub(super) fn delete(&self) -> [Message; 2] {
        [self.create(), message(NFT_MSG_DELTABLE, NlmF::empty(), self.attrs())]
    }

    pub(super) fn create_chain(&self, name: &str, hook: Option<Hook>) -> Message {
        let mut chain = self.attrs().text(NFTA_CHAIN_NAME, name);
        if let Some(hook) = hook {
            let place = Attrs::new()
                .be32(NFTA_HOOK_HOOKNUM, hook.stage as u32)
                .be32(NFTA_HOOK_PRIORITY, hook.priority.cast_unsigned());
            chain = chain
                .nest(NFTA_CHAIN_HOOK, place)
                .be32(NFTA_CHAIN_POLICY, hook.accepts.into())
                .text(NFTA_CHAIN_TYPE, hook.kind);
        }
        message(NFT_MSG_NEWCHAIN, NlmF::CREATE, chain)
    }

    pub(super) fn empty_chain(&self, name: &str) -> Message {
        message(NFT_MSG_DELRULE, NlmF::empty(), self.attrs().text(NFTA_RULE_CHAIN, name))
    }

    pub(super) fn delete_chain(&self, name: &str) -> Message {
        message(NFT_MSG_DELCHAIN, NlmF::empty(), self.attrs().text(NFTA_CHAIN_NAME, name))
    }

    pub(super) fn append_rule(&self, chain: &str, rule: &Rule) -> Message {
        let steps = list(rule.0.iter().flat_map(|step| expressions(step, self.family)));
        let rule = self.attrs().text(NFTA_RULE_CHAIN, chain).nest(NFTA_RULE_EXPRESSIONS, steps);
        message(NFT_MSG_NEWRULE, NlmF::CREATE | NlmF::APPEND, rule)
    }

    pub(super) fn create_set(&self, name: &str, set: &Set) -> Message {
        const NFT_SET_INTERVAL: u32 = 0x4;
        const NFT_SET_MAP: u32 = 0x8;
        const NFT_DATA_VERDICT: u32 = 0xffff_ff00;
        let key_type = set.key.iter().fold(0, |id, column| id << 6 | *column as u32);
        let key_length = match set.key {
            [only] => only.length(),
            columns => columns.iter().map(|column| column.length().next_multiple_of(4)).sum(),
        };
        // KEY_TYPE, KEY_LEN, ID, USERDATA
        let attrs = self.attrs().text(NFTA_SET_NAME, name);
        let attrs =
            attrs.be32(4, key_type).be32(5, key_length).be32(10, 1).bytes(13, byte_orders(set));
        // FLAGS, DATA_TYPE, DATA_LEN
        let attrs = match set.shape {
            Shape::Plain => attrs,
            Shape::Ranges => attrs.be32(3, NFT_SET_INTERVAL),
            Shape::Map(value) => {
                attrs.be32(3, NFT_SET_MAP).be32(6, value as u32).be32(7, value.length())
            }
            Shape::Verdicts => attrs.be32(3, NFT_SET_MAP).be32(6, NFT_DATA_VERDICT),
        };
        message(NFT_MSG_NEWSET, NlmF::CREATE, attrs)
    }

    pub(super) fn delete_set(&self, name: &str) -> Message {
        message(NFT_MSG_DELSET, NlmF::empty(), self.attrs().text(NFTA_SET_NAME, name))
    }

    pub(super) fn add_elements(
        &self,
        set: &str,
        elements: &[(&Vec<u8>, &Element)],
    ) -> Vec<Message> {
        const NFT_SET_ELEM_INTERVAL_END: u32 = 1;
        // KEY, DATA, FLAGS
        self.elements(NFT_MSG_NEWSETELEM, set, elements, |key, element| match element {
            Element::Member => key,
            Element::Value(bytes) => key.nest(2, value(bytes)),
            Element::Goto(chain) => key.nest(2, verdict(&Verdict::Goto(chain.clone()))),
            Element::RangeEnd => key.be32(3, NFT_SET_ELEM_INTERVAL_END),
        })
    }

    pub(super) fn delete_elements(
        &self,
        set: &str,
        elements: &[(&Vec<u8>, &Element)],
    ) -> Vec<Message> {
        self.elements(NFT_MSG_DELSETELEM, set, elements, |key, _| key)
    }

    fn elements(
        &self,
        kind: u16,
        set: &str,
        elements: &[(&Vec<u8>, &Element)],
        finish: impl Fn(Attrs, &Element) -> Attrs,
    ) -> Vec<Message> {
        let encode = |chunk: &[(&Vec<u8>, &Element)]| {
            let items = chunk
                .iter()
                .map(|(key, element)| finish(Attrs::new().nest(1, value(key)), element));
            let attrs = self
                .attrs()
                .text(NFTA_SET_NAME, set)
                .nest(NFTA_SET_ELEM_LIST_ELEMENTS, list(items));
            message(kind, NlmF::empty(), attrs)
        };
        elements.chunks(ELEMENTS_PER_MESSAGE).map(encode).collect()
    }
}

impl Type {
    fn length(self) -> u32 {
        match self {
            Self::Protocol => 1,
            Self::Port => 2,
            Self::Ipv4 | Self::Mark => 4,
            Self::Mac => 6,
            Self::Ipv6 | Self::Interface => 16,
        }
    }
}

/// The note from which `nft` learns that a set's keys or values are in host byte order.
fn byte_orders(set: &Set) -> Vec<u8> {
    let order = |host: bool| if host { 1u32 } else { 2 }.to_ne_bytes();
    let (key, value) = (set.key == [Type::Interface], set.shape == Shape::Map(Type::Mark));
    [&[0, 4][..], &order(key), &[1, 4], &order(value)].concat()
}

fn list(items: impl Iterator<Item = Attrs>) -> Attrs {
    items.fold(Attrs::new(), |list, item| list.nest(NFTA_LIST_ELEM, item))
}

fn value(bytes: &[u8]) -> Attrs {
    const NFTA_DATA_VALUE: u16 = 1;
    Attrs::new().bytes(NFTA_DATA_VALUE, bytes)
}

fn verdict(verdict: &Verdict) -> Attrs {
    const NFTA_DATA_VERDICT: u16 = 2;
    // CODE, CHAIN
    let inner = match verdict {
        Verdict::Drop => Attrs::new().be32(1, libc::NF_DROP.cast_unsigned()),
        Verdict::Accept => Attrs::new().be32(1, libc::NF_ACCEPT.cast_unsigned()),
        Verdict::Goto(chain) => Attrs::new().be32(1, libc::NFT_GOTO.cast_unsigned()).text(2, chain),
    };
    Attrs::new().nest(NFTA_DATA_VERDICT, inner)
}

fn expressions(step: &Step, family: Family) -> Vec<Attrs> {
    const FIRST: u32 = NFT_REG32_00;
    let data = Attrs::new();
    let (name, data) = match step {
        Step::Version { ipv4 } => {
            let test = match (family, ipv4) {
                (Family::Inet, true) => rule().is(Field::FAMILY, [2]),
                (Family::Inet, false) => rule().is(Field::FAMILY, [10]),
                (Family::Bridge, true) => rule().is(Field::NETWORK_PROTOCOL, [0x08, 0x00]),
                (Family::Bridge, false) => rule().is(Field::NETWORK_PROTOCOL, [0x86, 0xdd]),
            };
            return test.0.iter().flat_map(|step| expressions(step, family)).collect();
        }
        Step::Load { field, word } => load(*field, FIRST + word),
        // DREG, DATA
        Step::Constant { value: bytes, word } => {
            ("immediate", data.be32(1, FIRST + word).nest(2, value(bytes)))
        }
        Step::Verdict(which) => {
            ("immediate", data.be32(1, NFT_REG_VERDICT).nest(2, verdict(which)))
        }
        // KEY, SREG
        Step::Store(Field::Meta { key, .. }) => ("meta", data.be32(2, *key).be32(3, FIRST)),
        Step::Store(Field::Conntrack { key, .. }) => ("ct", data.be32(2, *key).be32(4, FIRST)),
        Step::Store(field) => unreachable!("no rule writes to {field:?}"),
        // SREG, DREG, LEN, MASK, XOR
        Step::Mask(mask) => {
            let data = data
                .be32(1, FIRST)
                .be32(2, FIRST)
                .be32(3, mask.len().try_into().unwrap_or(u32::MAX));
            ("bitwise", data.nest(4, value(mask)).nest(5, value(&vec![0; mask.len()])))
        }
        // SREG, OP, DATA
        Step::Compare { equal, value: bytes } => {
            ("cmp", data.be32(1, FIRST).be32(2, u32::from(!equal)).nest(3, value(bytes)))
        }
        // SREG, OP, FROM_DATA, TO_DATA
        Step::Between(low, high) => {
            ("range", data.be32(1, FIRST).be32(2, 0).nest(3, value(low)).nest(4, value(high)))
        }
        // SET, SREG, then FLAGS or DREG
        Step::Member { set, wanted } => {
            ("lookup", data.text(1, set).be32(2, FIRST).be32(5, u32::from(!wanted)))
        }
        Step::Translate(map) => ("lookup", data.text(1, map).be32(2, FIRST).be32(3, FIRST)),
        Step::Dispatch(map) => {
            ("lookup", data.text(1, map).be32(2, FIRST).be32(3, NFT_REG_VERDICT))
        }
        // TYPE, FAMILY, REG_ADDR_MIN, REG_PROTO_MIN
        Step::Nat { destination, ipv4, port } => {
            let family = if *ipv4 { libc::NFPROTO_IPV4 } else { libc::NFPROTO_IPV6 };
            let data = data
                .be32(1, u32::from(*destination))
                .be32(2, family.cast_unsigned())
                .be32(3, FIRST);
            ("nat", if *port { data.be32(5, FIRST + PORT_WORD) } else { data })
        }
        Step::Masquerade => ("masq", data),
        Step::NoTrack => ("notrack", data),
    };
    // NAME, DATA
    vec![Attrs::new().text(1, name).nest(2, data)]
}

fn load(field: Field, register: u32) -> (&'static str, Attrs) {
    const NFT_FIB_RESULT_ADDRTYPE: u32 = 3;
    const NFTA_FIB_F_DADDR: u32 = 2;
    // DREG, then KEY; or BASE, OFFSET, LEN; or RESULT, FLAGS; or MODULUS, TYPE
    let data = Attrs::new().be32(1, register);
    match field {
        Field::Meta { key, .. } => ("meta", data.be32(2, key)),
        Field::Conntrack { key, .. } => ("ct", data.be32(2, key)),
        Field::Header { layer, offset, length } => {
            ("payload", data.be32(2, layer).be32(3, offset).be32(4, length))
        }
        Field::RouteType => {
            ("fib", data.be32(2, NFT_FIB_RESULT_ADDRTYPE).be32(3, NFTA_FIB_F_DADDR))
        }
        Field::Turn(modulus) => ("numgen", data.be32(2, modulus).be32(3, 0)),
    }
}
