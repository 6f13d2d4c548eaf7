//! The channel to the host, in a virtual machine.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, listen, socket_with};

use crate::protocol::{DOORBELL_PORT, VSOCK_PORT};

#[allow(clippy::cast_possible_truncation)]
const ADDRESS_LENGTH: libc::socklen_t = size_of::<libc::sockaddr_vm>() as _;

fn address(cid: u32, port: u32) -> libc::sockaddr_vm {
    let svm_family = AddressFamily::VSOCK.as_raw();
    libc::sockaddr_vm {
        svm_family,
        svm_reserved1: 0,
        svm_port: port,
        svm_cid: cid,
        svm_zero: [0; 4],
    }
}

fn socket() -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::VSOCK, SocketType::STREAM, SocketFlags::CLOEXEC, None)?)
}

pub(super) fn listen_for_host() -> io::Result<OwnedFd> {
    let (listener, own) = (socket()?, address(libc::VMADDR_CID_ANY, VSOCK_PORT));
    // SAFETY: the address is valid for the length that is given.
    if unsafe { libc::bind(listener.as_raw_fd(), (&raw const own).cast(), ADDRESS_LENGTH) } < 0 {
        return Err(io::Error::last_os_error());
    }
    listen(&listener, 4)?;
    let (doorbell, host) = (socket()?, address(libc::VMADDR_CID_HOST, DOORBELL_PORT));
    // SAFETY: as above.
    unsafe { libc::connect(doorbell.as_raw_fd(), (&raw const host).cast(), ADDRESS_LENGTH) };
    Ok(listener)
}

/// Whether a connection is a vsock one from inside the guest, where any user could make it.
pub(super) fn is_impostor(connection: &OwnedFd) -> bool {
    let (mut peer, mut length) = (address(libc::VMADDR_CID_ANY, 0), ADDRESS_LENGTH);
    // SAFETY: the kernel writes at most `length` bytes, and any bytes are a valid address.
    unsafe { libc::getpeername(connection.as_raw_fd(), (&raw mut peer).cast(), &raw mut length) };
    peer.svm_family == AddressFamily::VSOCK.as_raw() && peer.svm_cid != libc::VMADDR_CID_HOST
}
