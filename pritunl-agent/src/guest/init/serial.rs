//! The channel to the host, in a full machine: a virtio-serial port.

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::event::{Timespec, epoll};

use crate::guest::poll::{Ready, Transfer, Watch};
use crate::protocol::serial::{Decoder, PORT_NAME};

const PORTS: &str = "/sys/class/virtio-ports";
const PAUSE: Duration = Duration::from_millis(10);
const TRIES: u32 = 6000;

/// The kernel learns of ports and their names a moment after their driver has loaded.
pub(super) fn open() -> io::Result<OwnedFd> {
    let is_ours = |it: &fs::DirEntry| {
        fs::read_to_string(it.path().join("name")).is_ok_and(|it| it.trim() == PORT_NAME)
    };
    for _ in 0..TRIES {
        if let Some(port) = fs::read_dir(PORTS).into_iter().flatten().flatten().find(is_ours) {
            let path = Path::new("/dev").join(port.file_name());
            return Ok(File::options().read(true).write(true).open(path)?.into());
        }
        std::thread::sleep(PAUSE);
    }
    Err(io::Error::other("the kernel has no virtio-serial port to the host"))
}

pub(super) struct Port {
    pub(super) file: File,
    /// A port with no host is always readable, so then only a change of it is waited for.
    changes: OwnedFd,
    is_hung_up: bool,
    decoder: Decoder,
}

/// What a port has to say.
#[derive(Default)]
pub(super) struct News {
    /// The connection that has begun.
    pub(super) begun: Option<u64>,
    pub(super) data: Vec<u8>,
    pub(super) has_ended: bool,
}

impl Port {
    pub(super) fn new(port: OwnedFd) -> io::Result<Self> {
        let changes = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let any = epoll::EventFlags::IN | epoll::EventFlags::OUT | epoll::EventFlags::ET;
        epoll::add(&changes, &port, epoll::EventData::new_u64(0), any)?;
        Ok(Self { file: port.into(), changes, is_hung_up: false, decoder: Decoder::default() })
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.is_hung_up { watch.readable(&self.changes) } else { watch.readable(&self.file) }
    }

    pub(super) fn read(&mut self, ready: &Ready) -> News {
        let (mut news, mut line) = (News::default(), [0; 16 << 10]);
        if ready.has(&self.changes) {
            let _ = epoll::wait(
                &self.changes,
                &mut [MaybeUninit::uninit()],
                Some(&Timespec::default()),
            );
        } else if !ready.has(&self.file) {
            return news;
        }
        match self.file.read(&mut line).into() {
            Transfer::Bytes(count) => {
                news.begun = self.decoder.decode(&line[..count], &mut news.data)
            }
            Transfer::Later => {}
            Transfer::Closed => news.has_ended = true,
        }
        self.is_hung_up = news.has_ended;
        news
    }
}
