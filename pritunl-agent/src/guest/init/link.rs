//! The guest's end of the connection to the host, which may come and go.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::fs::{FileType, fstat};
use rustix::net::{SocketFlags, accept_with};

use super::serial::Port;
use crate::guest::backlog::Backlog;
use crate::guest::poll::{Ready, Transfer, Watch};
use crate::protocol::{
    GuestMessage, HostMessage, LOG_WINDOW, MAX_MESSAGE, decode_from_host, serial,
};
use crate::{ProtocolError, Status};

const READ_SIZE: usize = 16 << 10;
/// How many reads one turn makes before other parts get theirs.
const READS: usize = 16;

pub(super) enum Incoming {
    Message(HostMessage),
    /// The connection ended or was replaced.
    Lost(Option<ProtocolError>),
}

pub(super) struct Link {
    entrance: Entrance,
    host: Option<Host>,
}

enum Entrance {
    Listener(OwnedFd),
    Serial(Port),
}

struct Host {
    stream: File,
    is_serial: bool,
    received: Vec<u8>,
    unsent: VecDeque<u8>,
    attached: bool,
    logs_in_flight: usize,
    reported: Option<Status>,
}

impl Link {
    /// `entrance` does not block. It is a listening stream socket of any family, or a serial port.
    pub(super) fn new(entrance: OwnedFd) -> io::Result<Self> {
        let entrance = match FileType::from_raw_mode(fstat(&entrance)?.st_mode) {
            FileType::Socket => Entrance::Listener(entrance),
            _ => Entrance::Serial(Port::new(entrance)?),
        };
        Ok(Self { entrance, host: None })
    }

    pub(super) fn is_attached(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.attached)
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.entrance {
            Entrance::Listener(listener) => watch.readable(listener),
            Entrance::Serial(port) => port.watch(watch),
        }
        if let Some(host) = &self.host {
            if !host.is_serial {
                watch.readable(&host.stream);
            }
            if !host.unsent.is_empty() {
                watch.writable(&host.stream);
            }
        }
    }

    pub(super) fn receive(&mut self, ready: &Ready) -> Vec<Incoming> {
        let mut incoming = Vec::new();
        match &mut self.entrance {
            Entrance::Listener(listener) => {
                let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
                let caller = ready.has(listener).then(|| accept_with(&listener, flags).ok());
                if self.host.as_ref().is_some_and(|host| ready.has(&host.stream)) {
                    self.take(&mut incoming, Host::fill);
                }
                if let Some(socket) = caller.flatten().filter(|it| !super::vsock::is_impostor(it)) {
                    self.replace(&mut incoming, Host::new(socket.into(), None));
                    self.take(&mut incoming, Host::fill);
                }
            }
            Entrance::Serial(port) => {
                let news = port.read(ready);
                if let Some(Ok(stream)) = news.begun.map(|_| port.file.try_clone()) {
                    self.replace(&mut incoming, Host::new(stream, news.begun));
                }
                self.take(&mut incoming, |host| {
                    host.received.extend(news.data);
                    !news.has_ended
                });
            }
        }
        incoming
    }

    fn replace(&mut self, incoming: &mut Vec<Incoming>, host: Host) {
        incoming.extend(self.host.replace(host).map(|_| Incoming::Lost(None)));
    }

    /// `fill` returns whether more can come.
    fn take(&mut self, incoming: &mut Vec<Incoming>, fill: impl FnOnce(&mut Host) -> bool) {
        let Some(host) = &mut self.host else { return };
        let open = fill(host);
        let error = host.decode(incoming).err();
        if !open || error.is_some() {
            self.host = None;
            incoming.push(Incoming::Lost(error));
        }
    }

    pub(super) fn send(&mut self, message: &GuestMessage) {
        if let Some(host) = self.host.as_mut().filter(|host| host.attached) {
            host.send(message);
        }
    }

    /// Sends as many logs as the window allows, and then the status if it has changed.
    pub(super) fn report(&mut self, backlog: &mut Backlog, status: Status) {
        backlog.set_reader(self.is_attached());
        let Some(host) = self.host.as_mut().filter(|host| host.attached) else { return };
        while host.logs_in_flight < LOG_WINDOW
            && let Some(batch) = backlog.pop()
        {
            host.logs_in_flight += batch.weight();
            host.send(&GuestMessage::Logs(batch));
        }
        // Statuses have no window, so a host that has stopped reading gets only the last.
        if host.reported.as_ref() != Some(&status) && host.unsent.len() < MAX_MESSAGE {
            host.reported = Some(status.clone());
            host.send(&GuestMessage::Status(status));
        }
    }

    pub(super) fn flush(&mut self) {
        let Some(host) = &mut self.host else { return };
        while !host.unsent.is_empty() {
            match host.stream.write(host.unsent.as_slices().0).into() {
                Transfer::Bytes(count) => drop(host.unsent.drain(..count)),
                Transfer::Later => return,
                // The next read reports the loss.
                Transfer::Closed => host.unsent.clear(),
            }
        }
        host.unsent.shrink_to(1024);
    }

    /// Sends everything that is left, unless the host has not taken it by `deadline`.
    pub(super) fn flush_until(&mut self, deadline: Instant) {
        self.flush();
        while let Some(host) = &self.host
            && !host.unsent.is_empty()
            && Instant::now() < deadline
        {
            let mut watch = Watch::default();
            watch.writable(&host.stream);
            watch.until(Some(deadline));
            watch.wait();
            self.flush();
        }
    }
}

impl Host {
    /// A connection over a serial port has a number.
    fn new(stream: File, number: Option<u64>) -> Self {
        Self {
            stream,
            is_serial: number.is_some(),
            received: Vec::new(),
            unsent: number.map(serial::mark).unwrap_or_default().into(),
            attached: false,
            logs_in_flight: 0,
            reported: None,
        }
    }

    /// Reads what has arrived, and returns whether more can.
    fn fill(&mut self) -> bool {
        let mut buffer = [0; READ_SIZE];
        for _ in 0..READS {
            match self.stream.read(&mut buffer).into() {
                Transfer::Bytes(count) => self.received.extend_from_slice(&buffer[..count]),
                Transfer::Later => break,
                Transfer::Closed => return false,
            }
        }
        true
    }

    fn decode(&mut self, incoming: &mut Vec<Incoming>) -> Result<(), ProtocolError> {
        let mut used = 0;
        while let Some((message, length)) = decode_from_host(&self.received[used..])? {
            used += length;
            self.attached |= matches!(message, HostMessage::Attach(..));
            match message {
                _ if !self.attached => {
                    return Err(ProtocolError::Violation("a message before attaching"));
                }
                HostMessage::LogsTaken(weight) => {
                    self.logs_in_flight = self.logs_in_flight.saturating_sub(weight);
                }
                message => incoming.push(Incoming::Message(message)),
            }
        }
        if used > 0 {
            self.received = self.received.split_off(used);
        }
        Ok(())
    }

    fn send(&mut self, message: &GuestMessage) {
        let mut frame = Vec::new();
        if message.encode(&mut frame).is_ok() {
            self.unsent.extend(if self.is_serial { serial::escape(&frame) } else { frame });
        }
    }
}
