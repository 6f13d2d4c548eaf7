//! Routes the guest's writes outside RAM to its virtio devices.

use crate::arch::Slot;
use crate::virtio::MmioDevice;

/// The devices, in the order of their slots.
pub(crate) struct MmioBus(pub(crate) Vec<MmioDevice>);

impl MmioBus {
    pub(crate) fn write(&self, address: u64, data: &[u8]) {
        if let Some((index, offset)) = Slot::find(address)
            && let Some(device) = self.0.get(index)
        {
            device.write(offset, data);
        }
    }
}
