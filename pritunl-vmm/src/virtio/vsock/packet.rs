//! The header of a vsock packet.

use serde::{Deserialize, Serialize};

use crate::virtio::{Fault, FromGuest};

pub(super) const HEADER_SIZE: usize = 44;
const HOST_CID: u64 = 2;
pub(super) const GUEST_CID: u64 = 3;
const STREAM: u16 = 1;

pub(super) const REQUEST: u16 = 1;
pub(super) const RESPONSE: u16 = 2;
pub(super) const RESET: u16 = 3;
pub(super) const SHUTDOWN: u16 = 4;
pub(super) const DATA: u16 = 5;
pub(super) const CREDIT_UPDATE: u16 = 6;
pub(super) const CREDIT_REQUEST: u16 = 7;

/// The flags of a shutdown: what its sender will do no more.
pub(super) const NO_RECEIVING: u32 = 1;
pub(super) const NO_SENDING: u32 = 2;

/// Names a connection.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(super) struct Ports {
    pub(super) host: u32,
    pub(super) guest: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Header {
    pub(super) ports: Ports,
    pub(super) operation: u16,
    pub(super) length: u32,
    pub(super) flags: u32,
    /// How much the sender can hold.
    pub(super) capacity: u32,
    /// How much the sender has ever passed on, which frees that much of its capacity.
    pub(super) forwarded: u32,
}

impl Header {
    pub(super) fn reset(ports: Ports) -> Self {
        Self { ports, operation: RESET, ..Self::default() }
    }

    /// `None` if it is not from the guest to the host. What is not for a stream gets operation 0.
    pub(super) fn read(packet: &mut FromGuest<'_>) -> Result<Option<Self>, Fault> {
        let ends = packet.value::<[u64; 2]>()?.map(u64::from_le);
        let [guest, host, length] = packet.value::<[u32; 3]>()?.map(u32::from_le);
        let [kind, operation] = packet.value::<[u16; 2]>()?.map(u16::from_le);
        let [flags, capacity, forwarded] = packet.value::<[u32; 3]>()?.map(u32::from_le);
        let (ports, operation) =
            (Ports { host, guest }, if kind == STREAM { operation } else { 0 });
        let header = Self { ports, operation, length, flags, capacity, forwarded };
        Ok((ends == [GUEST_CID, HOST_CID]).then_some(header))
    }

    /// As the host sends it.
    pub(super) fn encode(&self) -> Vec<u8> {
        let Self { ports, operation, length, flags, capacity, forwarded } = *self;
        [
            [HOST_CID, GUEST_CID].map(u64::to_le_bytes).as_flattened(),
            [ports.host, ports.guest, length].map(u32::to_le_bytes).as_flattened(),
            [STREAM, operation].map(u16::to_le_bytes).as_flattened(),
            [flags, capacity, forwarded].map(u32::to_le_bytes).as_flattened(),
        ]
        .concat()
    }
}
