//! Entry points for the fuzz targets. Not part of the API.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use hickory_proto::op::Message;

use crate::cni::Conflist;
use crate::dns::{Name, Owner, Record, Text, TsigKey, Value, cloudflare, renewal_time, rfc2136};
use crate::linux::serve::{dhcp, names, upstream};
use crate::linux::{keeper, netlink};
use crate::{Names, Transport, Vpc};

/// A guest's datagram to its gateway's servers, or the kernel's to this process.
pub fn packets(bytes: &[u8]) {
    let address = Ipv4Addr::new(10, 0, 0, 9);
    let vpc = Vpc::new("10.0.0.0/24".parse().unwrap(), "fd00::/64".parse().unwrap());
    if let Some((reply, to)) = dhcp::answer(bytes, address.into(), &(vpc, [address].into())) {
        assert!(reply.len() <= 576 && [address, Ipv4Addr::BROADCAST].contains(&to));
    }

    let many = (0..200).map(|it| [10, 0, 0, it].into()).chain(["fd00::9".parse().unwrap()]);
    let addresses = [("web.shop.pods".to_owned(), BTreeSet::from_iter(many))].into();
    let known = Names { addresses, zones: ["pods".to_owned()].into() };
    for (transport, limit) in [(Transport::Udp, 1232), (Transport::Tcp, 65_535)] {
        if let Ok(Some(reply)) = names::answer(&known, bytes, transport) {
            assert!(reply.len() <= limit && reply[..2] == bytes[..2]);
            Message::from_vec(&reply).unwrap();
        }
    }
    netlink::fuzzing::replies(bytes);
}

/// A CNI configuration, a domain's settings, what a DNS provider holds, or `resolv.conf`.
pub fn settings(text: &str) {
    if let Ok(list) = Conflist::read(text.as_bytes()) {
        let written = list.to_string();
        assert_eq!(Conflist::read(written.as_bytes()).unwrap().to_string(), written);
    }
    upstream::name_servers(text);
    renewal_time(text, &BTreeSet::new());
    if let Ok(name) = text.parse::<Name>() {
        assert_eq!(name.as_str().parse::<Name>().unwrap(), name);
    }
    let (root, owner): (Name, Owner) = ("a.test".parse().unwrap(), "owner".parse().unwrap());
    drop((text.parse::<Owner>(), TsigKey::new(text, "hmac-sha256", text)));
    let key = TsigKey::new("key", "hmac-sha256", "AAAA").unwrap();
    drop(rfc2136::Rfc2136::new(text, root.clone(), key));

    let strings: Text = cloudflare::text::unquote(text);
    assert_eq!(cloudflare::text::unquote(&cloudflare::text::quote(&strings)), strings);
    let record = Record::new(root.clone(), Value::Text(strings));
    rfc2136::mark::read(&record, &owner, &root);
    let mark = rfc2136::mark::of(&record, &owner, &root).unwrap();
    assert_eq!(rfc2136::mark::read(&mark, &owner, &root), Some(record));
}

/// Any bytes, as a process's name and as its `stat`.
pub fn system(bytes: &[u8]) {
    keeper::start_time(bytes);
    let stat = [b"1 (", bytes, b") S", &b" 0".repeat(18), b" 77 0\n"].concat();
    assert_eq!(keeper::start_time(&stat), Some(77));
}
