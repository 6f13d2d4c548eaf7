//! Brings up the guest's interfaces.

use std::error::Error;
use std::net::IpAddr;

use ipnet::IpNet;
use neli::consts::nl::{NlTypeWrapper, NlmF};
use neli::consts::rtnl::{
    Ifa, IfaF, Ifla, RtAddrFamily, RtScope, RtTable, Rta, RtaType, Rtm, RtmF, Rtn, Rtprot,
};
use neli::consts::socket::NlFamily;
use neli::nl::{NlPayload, NlmsghdrBuilder};
use neli::rtnl::{IfaddrmsgBuilder, IfinfomsgBuilder, Rtattr, RtattrBuilder, RtmsgBuilder};
use neli::socket::synchronous::NlSocketHandle;
use neli::types::{Buffer, RtBuffer};
use neli::utils::Groups;
use neli::{Size, ToBytes};
use rustix::net::netdevice::name_to_index;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use crate::Interface;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

pub(super) fn configure(interface: Option<&Interface>) -> Result {
    let netlink = Netlink::open()?;
    netlink.bring_up("lo")?;
    if let Some(interface) = interface {
        let index = netlink.bring_up("eth0")?;
        netlink.join(index, interface.address.into(), interface.gateway.into())?;
        netlink.join(index, interface.address6.into(), interface.gateway6.into())?;
    }
    Ok(())
}

pub(super) fn set_hardware_address(mac: [u8; 6]) -> Result {
    let address = RtBuffer::from_iter([attribute(Ifla::Address, mac.into())?]);
    let link = link(index_of("eth0")?).rtattrs(address);
    Netlink::open()?.request(Rtm::Setlink, link.build()?, "the hardware address")
}

fn index_of(name: &str) -> Result<u32> {
    let any = socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    Ok(name_to_index(any, name).map_err(|error| format!("{name}: {error}"))?)
}

fn link(index: u32) -> IfinfomsgBuilder {
    IfinfomsgBuilder::default().ifi_family(RtAddrFamily::Unspecified).ifi_index(index.cast_signed())
}

struct Netlink(NlSocketHandle);

impl Netlink {
    fn open() -> Result<Self> {
        Ok(Self(NlSocketHandle::connect(NlFamily::Route, None, Groups::empty())?))
    }

    fn bring_up(&self, name: &str) -> Result<u32> {
        let index = index_of(name)?;
        self.request(Rtm::Setlink, link(index).up().build()?, name).map(|()| index)
    }

    /// Adds an address and a default route.
    fn join(&self, index: u32, address: IpNet, gateway: IpAddr) -> Result {
        let family = if gateway.is_ipv4() { RtAddrFamily::Inet } else { RtAddrFamily::Inet6 };
        let message = IfaddrmsgBuilder::default()
            .ifa_family(family)
            .ifa_prefixlen(address.prefix_len())
            // The host hands out each address once, and detection would take a second.
            .ifa_flags(IfaF::NODAD)
            .ifa_scope(RtScope::Universe)
            .ifa_index(index)
            .rtattrs(RtBuffer::from_iter([attribute(Ifa::Local, octets(address.addr()))?]));
        self.request(Rtm::Newaddr, message.build()?, &format!("address {address}"))?;

        let link_local = matches!(gateway, IpAddr::V6(it) if it.is_unicast_link_local());
        let reachable = link_local || address.contains(&gateway);
        let route = RtmsgBuilder::default()
            .rtm_family(family)
            .rtm_dst_len(0)
            .rtm_src_len(0)
            .rtm_tos(0)
            .rtm_table(RtTable::Main)
            .rtm_protocol(Rtprot::Boot)
            .rtm_scope(RtScope::Universe)
            .rtm_type(Rtn::Unicast)
            .rtm_flags(if reachable { RtmF::empty() } else { RtmF::from_bits_retain(ON_LINK) })
            .rtattrs(RtBuffer::from_iter([
                attribute(Rta::Gateway, octets(gateway))?,
                attribute(Rta::Oif, index.to_ne_bytes().to_vec())?,
            ]));
        self.request(Rtm::Newroute, route.build()?, &format!("route via {gateway}"))
    }

    fn request(&self, kind: Rtm, body: impl Size + ToBytes, of: &str) -> Result {
        let message = NlmsghdrBuilder::default()
            .nl_type(kind)
            .nl_flags(NlmF::REQUEST | NlmF::ACK | NlmF::CREATE | NlmF::REPLACE)
            .nl_payload(NlPayload::Payload(body));
        self.0.send(&message.build()?)?;
        for reply in self.0.recv::<NlTypeWrapper, Buffer>()?.0 {
            if let NlPayload::Err(refusal) = reply?.nl_payload() {
                let error = std::io::Error::from_raw_os_error(-refusal.error());
                return Err(format!("{of}: {error}").into());
            }
        }
        Ok(())
    }
}

/// `RTNH_F_ONLINK`: the gateway is a neighbour, though outside the address's prefix.
const ON_LINK: u32 = 4;

fn attribute<T: RtaType>(kind: T, value: Vec<u8>) -> Result<Rtattr<T, Buffer>> {
    Ok(RtattrBuilder::default().rta_type(kind).rta_payload(Buffer::from(value)).build()?)
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}
