//! A folder that another process serves. The queues are handed over to it by vhost-user.

use std::fmt;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::event::epoll::EventFlags;
use vhost::vhost_user::Frontend;
use vhost::{VhostBackend, VhostUserMemoryRegionInfo, VringConfigData};
use virtio_queue::QueueT;
use vm_memory::{GuestAddress, GuestMemoryBackend};

use super::{QUEUES, Tag};
use crate::SnapshotFault;
use crate::virtio::{Description, Device, Fault, Link, Memo, Model, Next, Poller};

/// A host folder that the guest can read and change.
///
/// virtiofsd serves it, and is given all of the guest's memory to do so. If virtiofsd goes away,
/// the guest ends in [`Crash::Backend`](crate::Crash::Backend).
#[derive(Debug)]
pub struct SharedFolder {
    tag: Tag,
    server: UnixStream,
}

impl SharedFolder {
    /// `server` is connected to virtiofsd. A `tag` that is not 1 to 36 bytes stops the start.
    pub fn new(tag: impl Into<String>, server: UnixStream) -> Self {
        Self { tag: Tag(tag.into()), server }
    }
}

impl From<SharedFolder> for Device {
    fn from(SharedFolder { tag, server }: SharedFolder) -> Self {
        let second_handle = Some(server.try_clone());
        let frontend = Frontend::from_stream(server, QUEUES.len() as u64);
        let model = Handover { tag, frontend, introduced: false, hung_up: false };
        Self { server: second_handle, ..Self::new(model) }
    }
}

struct Handover {
    tag: Tag,
    frontend: Frontend,
    introduced: bool,
    hung_up: bool,
}

fn lost(_: impl fmt::Debug) -> Fault {
    Fault::Backend
}

impl Handover {
    /// This waits until the driver starts, so that virtiofsd and the guest start side by side.
    fn introduce(&mut self, link: &Link) -> Result<(), Fault> {
        self.frontend.set_owner().map_err(lost)?;
        if link.features & !self.frontend.get_features().map_err(lost)? != 0 {
            return Err(Fault::Backend);
        }
        let regions = link.memory.iter().map(VhostUserMemoryRegionInfo::from_guest_region);
        let regions: Vec<_> = regions.collect::<Result<_, _>>().map_err(lost)?;
        self.frontend.set_mem_table(&regions).map(drop).map_err(lost)
    }
}

impl Model for Handover {
    fn describe(&self) -> Description {
        self.tag.describe()
    }

    fn prepare(&mut self, poller: &Poller) -> io::Result<()> {
        self.tag.check()?;
        // SAFETY: the frontend owns the socket, and outlives the call.
        #[allow(unsafe_code)]
        poller.watch(
            unsafe { BorrowedFd::borrow_raw(self.frontend.as_raw_fd()) },
            0,
            EventFlags::RDHUP,
        )
    }

    fn notice(&mut self, _: u64) {
        self.hung_up = true;
    }

    fn start(&mut self, link: &mut Link) -> Result<(), Fault> {
        if !std::mem::replace(&mut self.introduced, true) {
            self.introduce(link)?;
        }
        let server = &self.frontend;
        // Without vhost-user's protocol features, a ring is enabled from the start.
        server.set_features(link.features).map_err(lost)?;
        let mapped = |address| link.memory.get_host_address(GuestAddress(address));
        for (index, (ring, kick)) in link.rings.iter().zip(link.kicks.iter()).enumerate() {
            let queue = &ring.queue;
            let places = VringConfigData {
                queue_max_size: queue.max_size(),
                queue_size: queue.size(),
                desc_table_addr: mapped(queue.desc_table())? as u64,
                used_ring_addr: mapped(queue.used_ring())? as u64,
                avail_ring_addr: mapped(queue.avail_ring())? as u64,
                ..VringConfigData::default()
            };
            (server.set_vring_num(index, queue.size()))
                .and_then(|()| server.set_vring_base(index, queue.next_avail()))
                .and_then(|()| server.set_vring_addr(index, &places))
                .and_then(|()| server.set_vring_call(index, &link.registers.interrupt))
                .and_then(|()| server.set_vring_kick(index, kick))
                .map_err(lost)?;
            // The driver may have added requests while nobody listened.
            let _ = kick.write(1);
        }
        Ok(())
    }

    fn serve(&mut self, _: &mut Link) -> Result<Next, Fault> {
        if self.hung_up { Err(Fault::Backend) } else { Ok(Next::Idle) }
    }

    fn memo(&self) -> Result<Memo, SnapshotFault> {
        Err(SnapshotFault::SharedFolder)
    }

    fn recall(&mut self, _: &Memo) -> Result<bool, SnapshotFault> {
        Ok(false)
    }

    fn stop(&mut self, link: &mut Link) -> Result<(), Fault> {
        for (index, ring) in link.rings.iter_mut().enumerate() {
            let reached = self.frontend.get_vring_base(index).map_err(lost)?;
            ring.queue.set_next_avail(reached.try_into().map_err(lost)?);
        }
        Ok(())
    }
}
