//! Serves the `pci` commands that blocks and users run.

use std::fmt::Write as _;
use std::fs::{self, DirBuilder};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use pritunl_spec::Sensitive;

use crate::guest::client::{DIRECTORY, Reply, Request, SOCKET};
use crate::guest::poll::{Ready, Transfer, Watch};
use crate::{Delivery, Engine, Executor, Exit, Metadata, ServiceError, ServiceStatus};

/// Further callers wait in the listener's queue.
const MAX_CALLERS: usize = 128;
/// Room for the longest argument that a program can be given.
const MAX_REQUEST: usize = 1 << 20;

pub(super) struct Control {
    listener: UnixListener,
    callers: Vec<Caller>,
}

struct Caller {
    stream: UnixStream,
    state: State,
}

enum State {
    Asking(Vec<u8>),
    AwaitingRestart(String),
    /// For the primary slot. It says whether the host has been asked yet.
    Claiming(bool),
    Replying {
        bytes: Vec<u8>,
        sent: usize,
    },
}

impl Control {
    pub(super) fn listen() -> io::Result<Self> {
        // Where /run is no tmpfs, the last boot's socket is still there.
        let _ = fs::remove_dir_all(DIRECTORY);
        DirBuilder::new().mode(0o700).create(DIRECTORY)?;
        let listener = UnixListener::bind(SOCKET)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, callers: Vec::new() })
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.callers.len() < MAX_CALLERS {
            watch.readable(&self.listener);
        }
        for caller in &self.callers {
            match caller.state {
                State::Asking(_) => watch.readable(&caller.stream),
                State::AwaitingRestart(_) | State::Claiming(_) => {}
                State::Replying { .. } => watch.writable(&caller.stream),
            }
        }
    }

    /// Answers whoever can be answered, and returns any request to reboot or power off.
    pub(super) fn advance(
        &mut self,
        ready: &Ready,
        engine: &mut Engine<impl Executor>,
    ) -> Option<Exit> {
        if ready.has(&self.listener)
            && let Ok((stream, _)) = self.listener.accept()
            && stream.set_nonblocking(true).is_ok()
        {
            self.callers.push(Caller { stream, state: State::Asking(Vec::new()) });
        }
        let mut exit = None;
        self.callers.retain_mut(|caller| caller.advance(engine, &mut exit));
        exit
    }

    /// Whether the host should now be sent a claim. One is open at a time.
    pub(super) fn take_claim(&mut self) -> bool {
        let is_open = self.callers.iter().any(|it| matches!(it.state, State::Claiming(true)));
        let new =
            self.callers.iter_mut().filter(|it| !is_open && matches!(it.state, State::Claiming(_)));
        new.map(|caller| caller.state = State::Claiming(true)).count() > 0
    }

    pub(super) fn settle_claims(&mut self, is_recorded: bool) {
        for caller in self.callers.iter_mut().filter(|it| matches!(it.state, State::Claiming(true)))
        {
            caller.state = State::from(match is_recorded {
                true => Reply::Text(String::new()),
                false => Reply::Refused("the host's daemon is away".to_owned()),
            });
        }
    }
}

impl Caller {
    /// Returns whether the call goes on.
    fn advance(&mut self, engine: &mut Engine<impl Executor>, exit: &mut Option<Exit>) -> bool {
        loop {
            match &mut self.state {
                State::Asking(bytes) if bytes.len() > MAX_REQUEST => return false,
                State::Asking(bytes) => {
                    let mut buffer = [0; 1024];
                    match self.stream.read(&mut buffer).into() {
                        Transfer::Bytes(count) => bytes.extend_from_slice(&buffer[..count]),
                        Transfer::Later => return true,
                        Transfer::Closed => match serde_json::from_slice(bytes) {
                            Ok(request) => self.state = answer(request, engine, exit),
                            Err(_) => return false,
                        },
                    }
                }
                State::Claiming(_) => return true,
                State::AwaitingRestart(name) if engine.is_restarting(name) => return true,
                State::AwaitingRestart(_) => self.state = Reply::Text(String::new()).into(),
                State::Replying { bytes, sent } if *sent == bytes.len() => return false,
                State::Replying { bytes, sent } => {
                    match self.stream.write(&bytes[*sent..]).into() {
                        Transfer::Bytes(count) => *sent += count,
                        Transfer::Later => return true,
                        Transfer::Closed => return false,
                    }
                }
            }
        }
    }
}

impl From<Reply> for State {
    fn from(reply: Reply) -> Self {
        Self::Replying { bytes: serde_json::to_vec(&reply).unwrap_or_default(), sent: 0 }
    }
}

fn answer(request: Request, engine: &mut Engine<impl Executor>, exit: &mut Option<Exit>) -> State {
    let now = Instant::now();
    let reply = match request {
        Request::Get(query, format) => match engine.view().lookup(&query, format) {
            Ok(value) => Reply::Text(value),
            Err(missing) => Reply::Nothing(missing.to_string()),
        },
        Request::Restart(name) => match engine.restart_service(&name, now) {
            Ok(Delivery::Accepted) => return State::AwaitingRestart(name),
            result => delivered(&name, result),
        },
        Request::Signal(name, signal) => {
            delivered(&name, engine.signal_service(&name, signal, now))
        }
        Request::Output(name, json) => match engine.set_output(&name, Sensitive::new(json)) {
            true => Reply::Text(String::new()),
            false => Reply::Refused(
                "an output's name is letters, digits and `_`, and all have at most 64 KiB"
                    .to_owned(),
            ),
        },
        Request::SetPrimary => return State::Claiming(false),
        Request::Services => Reply::Text(table(&engine.status().services)),
        Request::Exit(requested) => {
            *exit = Some(requested);
            Reply::Text(String::new())
        }
    };
    reply.into()
}

fn delivered(name: &str, result: Result<Delivery, ServiceError>) -> Reply {
    match result {
        Ok(Delivery::Accepted) => Reply::Text(String::new()),
        Ok(Delivery::NotRunning) => Reply::Nothing(format!("`{name}` has yet to start")),
        Err(error) => Reply::Refused(error.to_string()),
    }
}

fn table(services: &[ServiceStatus]) -> String {
    let width = services.iter().map(|service| service.name.len()).fold(4, usize::max);
    let mut table = format!("{:width$}  STATE  RESTARTS  LAST EXIT\n", "NAME");
    for ServiceStatus { name, up, restarts, last_exit, .. } in services {
        let (state, last) = (if *up { "up" } else { "down" }, last_exit.as_deref().unwrap_or("-"));
        let _ = writeln!(table, "{name:width$}  {state:5}  {restarts:<8}  {last}");
    }
    table
}
