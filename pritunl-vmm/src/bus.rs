//! Routes the guest's accesses outside RAM to its virtio devices.

use crate::arch::Slot;
use crate::virtio::MmioDevice;

/// The devices, in the order of their slots.
pub(crate) struct MmioBus(pub(crate) Vec<MmioDevice>);

impl MmioBus {
    pub(crate) fn read(&self, address: u64, data: &mut [u8]) {
        match self.find(address) {
            Some((device, offset)) => device.read(offset, data),
            None => data.fill(0xff),
        }
    }

    pub(crate) fn write(&self, address: u64, data: &[u8]) {
        if let Some((device, offset)) = self.find(address) {
            device.write(offset, data);
        }
    }

    fn find(&self, address: u64) -> Option<(&MmioDevice, u64)> {
        let (index, offset) = Slot::find(address)?;
        Some((self.0.get(index)?, offset))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use vmm_sys_util::eventfd::EventFd;

    use super::*;
    use crate::{Entropy, MIB, memory, testing};

    proptest! {
        #![proptest_config(testing::seeded(64))]

        #[test]
        fn any_accesses_leave_the_bus_answering(
            accesses in vec((prop_oneof![any::<u64>(), 0xcfff_fff0..0xd000_0110u64], vec(any::<u8>(), 0..=8), any::<bool>()), 0..200),
        ) {
            let memory = memory::allocate(MIB, false).unwrap();
            let interrupt = EventFd::new(libc::EFD_NONBLOCK).unwrap();
            let bus = MmioBus(vec![MmioDevice::new(Entropy::new().into(), memory, interrupt).unwrap()]);
            for (address, mut data, is_write) in accesses {
                if is_write {
                    bus.write(address, &data);
                } else {
                    bus.read(address, &mut data);
                }
            }
            let mut magic = [0; 4];
            bus.read(0xd000_0000, &mut magic);
            prop_assert_eq!(&magic, b"virt");
            bus.read(0xd000_1000, &mut magic);
            prop_assert_eq!(magic, [0xff; 4]);
        }
    }
}
