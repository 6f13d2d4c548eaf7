//! The entropy device.

use rustix::rand::{GetRandomFlags, getrandom};
use virtio_bindings::virtio_ids::VIRTIO_ID_RNG;

use super::{Description, Device, Fault, Link, Model, Next};

/// A device may fill less than it is asked to, and the kernel always gives this much.
const PORTION: usize = 256;

/// Gives the guest random bytes from the host's kernel.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Entropy;

impl Entropy {
    /// The device.
    pub fn new() -> Self {
        Self
    }
}

impl From<Entropy> for Device {
    fn from(entropy: Entropy) -> Self {
        Self::new(entropy)
    }
}

impl Model for Entropy {
    fn describe(&self) -> Description {
        Description { id: VIRTIO_ID_RNG, features: 0, queues: &[16], config: Vec::new() }
    }

    fn serve(&mut self, link: &mut Link) -> Result<Next, Fault> {
        link.ring(0)?.answer_each(|mut chain| {
            let bytes = &mut [0; PORTION][..PORTION.min(chain.to_guest.len())];
            let filled = getrandom(&mut *bytes, GetRandomFlags::empty()).unwrap_or(0);
            chain.to_guest.put(&bytes[..filled]).map(|()| filled)
        })
    }
}
