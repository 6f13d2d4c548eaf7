//! A tap in the benchmark's own network namespace, with an iperf3 server behind it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use crate::host;

pub(super) const TAP: &str = "tap0";
pub(super) const HOST: &str = "10.0.0.1";
pub(super) const GUEST: &str = "10.0.0.2";
pub(super) const MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];

/// Returns the server, which ends when dropped.
pub(super) async fn start() -> Result<Child> {
    for step in [
        format!("tuntap add {TAP} mode tap"),
        format!("address add {HOST}/24 dev {TAP}"),
        format!("link set {TAP} up"),
    ] {
        host::output_of(Command::new("/sbin/ip").args(step.split(' '))).await?;
    }
    let mut server = Command::new("iperf3");
    server.args(["--server", "--interval", "0", "--bind", HOST]);
    let server = server.stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
    server.spawn().context("cannot run iperf3")
}

pub(super) fn mac_text() -> String {
    MAC.map(|byte| format!("{byte:02x}")).join(":")
}

/// The tap, as a descriptor that the next program started inherits.
#[allow(unsafe_code)]
pub(super) fn open_tap() -> io::Result<OwnedFd> {
    let mut options = File::options();
    let tun = options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
    // An `ifreq`: the name, and then a union that starts with the flags.
    let mut request = [0; size_of::<libc::ifreq>()];
    request[..TAP.len()].copy_from_slice(TAP.as_bytes());
    request[libc::IFNAMSIZ..][..4].copy_from_slice(&flags.to_le_bytes());
    // SAFETY: this request reads and writes one `ifreq`, and the buffer has that size.
    if unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    rustix::io::fcntl_setfd(&tun, rustix::io::FdFlags::empty())?;
    Ok(tun.into())
}
