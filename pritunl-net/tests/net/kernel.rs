//! Namespaces and links for the tests, sharing no code with the library.

use std::fs::File;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;

use pritunl_net::{IpNet, Plug};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

/// A network namespace.
pub(crate) struct Ns(File);

impl Ns {
    pub(crate) fn current() -> Self {
        Self(File::open("/proc/thread-self/ns/net").unwrap())
    }

    pub(crate) fn of(pid: i64) -> Self {
        Self(File::open(format!("/proc/{pid}/ns/net")).unwrap())
    }

    #[allow(unsafe_code)]
    pub(crate) fn new() -> Self {
        let create = || {
            // SAFETY: the descriptor table stays shared.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
            set_up("lo");
            Self::current()
        };
        std::thread::spawn(create).join().unwrap()
    }

    pub(crate) fn run<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            move_into_link_name_space(self.0.as_fd(), None).unwrap();
            job()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    pub(crate) fn plug(&self) -> Plug {
        Plug::Namespace(self.0.try_clone().unwrap().into())
    }

    pub(crate) fn links(&self) -> Vec<String> {
        let table = self.run(|| std::fs::read_to_string("/proc/thread-self/net/dev").unwrap());
        table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned())).collect()
    }

    /// Runs `nft`, which must understand all that it finds.
    pub(crate) fn nft(&self, command: &str) -> String {
        let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
        let output =
            self.run(|| Command::new("nft").env("PATH", path).args(command.split(' ')).output());
        let output = output.expect("these tests need nft, from the nftables package");
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

pub(crate) fn sysctl(name: &str) -> String {
    std::fs::read_to_string(format!("/proc/sys/net/{name}")).unwrap().trim().to_owned()
}

pub(crate) fn set_sysctl(name: &str, value: &str) {
    std::fs::write(format!("/proc/sys/net/{name}"), value).unwrap();
}

pub(crate) fn index(link: &str) -> u32 {
    nix::net::if_::if_nametoindex(link).unwrap()
}

pub(crate) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn attr(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(value.len() + 4).unwrap();
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn request(kind: u16, parts: &[&[u8]]) -> Vec<u8> {
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None).unwrap();
    let body = parts.concat();
    let flags = u16::try_from(libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE).unwrap();
    let length = u32::try_from(body.len() + 16).unwrap().to_ne_bytes();
    let message = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat();
    rustix::net::send(&socket, &message, SendFlags::empty()).unwrap();
    let mut reply = vec![0; 8192];
    rustix::net::recv(&socket, &mut reply[..], RecvFlags::empty()).unwrap();
    assert!(
        kind == libc::RTM_GETLINK || reply[16..20] == [0; 4],
        "request {kind}: {:?}",
        &reply[16..20]
    );
    reply
}

fn link(name: &str, flags: u32) -> Vec<u8> {
    let header = [0, 0, flags, flags].map(u32::to_ne_bytes).concat();
    [header, attr(libc::IFLA_IFNAME, format!("{name}\0").as_bytes())].concat()
}

pub(crate) fn set_up(name: &str) {
    request(libc::RTM_SETLINK, &[&link(name, 1)]);
}

pub(crate) fn await_carrier(name: &str) {
    let running = libc::IFF_RUNNING.cast_unsigned();
    while u32::from_ne_bytes(
        request(libc::RTM_GETLINK, &[&link(name, 0)])[24..28].try_into().unwrap(),
    ) & running
        == 0
    {
        std::thread::yield_now();
    }
}

/// Makes a veth pair whose ends are both called `name`.
pub(crate) fn add_veth(name: &str, peer: &Ns) {
    let peer =
        [link(name, 0), attr(libc::IFLA_NET_NS_FD, &peer.0.as_raw_fd().to_ne_bytes())].concat();
    let info =
        [attr(libc::IFLA_INFO_KIND, b"veth"), attr(libc::IFLA_INFO_DATA, &attr(1, &peer))].concat();
    request(libc::RTM_NEWLINK, &[&link(name, 0), &attr(libc::IFLA_LINKINFO, &info)]);
}

fn family(address: IpAddr) -> u8 {
    if address.is_ipv4() { 2 } else { 10 }
}

pub(crate) fn add_address(link: &str, address: &str) {
    const NO_DAD: u8 = 2;
    let address: IpNet = address.parse().unwrap();
    let header = [family(address.addr()), address.prefix_len(), NO_DAD, 0];
    request(
        libc::RTM_NEWADDR,
        &[&header, &index(link).to_ne_bytes(), &attr(libc::IFA_LOCAL, &octets(address.addr()))],
    );
    if let IpAddr::V6(address) = address.addr() {
        // The kernel finishes with an IPv6 address in the background, by routing it locally.
        let own = format!("{:032x} 80", address.to_bits());
        let done = |line: &str| line.starts_with(&own);
        while !std::fs::read_to_string("/proc/thread-self/net/ipv6_route")
            .unwrap()
            .lines()
            .any(done)
        {
            std::thread::yield_now();
        }
    }
}

pub(crate) fn add_route(to: &str, via: &str) {
    let (to, via): (IpNet, IpAddr) = (to.parse().unwrap(), via.parse().unwrap());
    let header = [
        family(via),
        to.prefix_len(),
        0,
        0,
        libc::RT_TABLE_MAIN,
        libc::RTPROT_STATIC,
        0,
        libc::RTN_UNICAST,
    ];
    let attrs =
        [attr(libc::RTA_DST, &octets(to.addr())), attr(libc::RTA_GATEWAY, &octets(via))].concat();
    request(libc::RTM_NEWROUTE, &[&header, &[0; 4], &attrs]);
}
