//! The agent proper: joins the engine to the host and to `pci`. It does not assume to be PID 1.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::control::Control;
use super::link::{Incoming, Link};
use super::sessions::Sessions;
use crate::guest::ProcessExecutor;
use crate::guest::poll::{Ready, Watch};
use crate::protocol::{GuestMessage, HostMessage};
use crate::{Assignment, Boot, Engine, Executor, Exit, Progress, Stage};

const STATE_DIRECTORY: &str = "/.pci";
/// How long a `reboot` typed in the guest waits for the host to withdraw the address.
const HOST_PATIENCE: Duration = Duration::from_secs(5);
/// How long the last messages wait for a host that does not read.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

/// Prepares the machine, and returns the problems that it can run with.
pub(super) type SetUp = fn(&Boot) -> io::Result<Vec<String>>;

pub(super) struct Supervisor {
    link: Link,
    control: Control,
    pub sessions: Sessions,
    /// `None` until the host has first attached.
    pub engine: Option<Engine<ProcessExecutor>>,
    set_up: SetUp,
    /// Why no block may run.
    pub failure: Option<io::Error>,
    requested: Option<Exit>,
    /// When to stop without having been told to.
    stop_at: Option<Instant>,
}

impl Supervisor {
    pub(super) fn new(listener: OwnedFd, set_up: SetUp) -> io::Result<Self> {
        Ok(Self {
            link: Link::new(listener)?,
            control: Control::listen()?,
            sessions: Sessions::default(),
            engine: None,
            set_up,
            failure: None,
            requested: None,
            stop_at: None,
        })
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.link.watch(watch);
        if let Some(engine) = &self.engine {
            engine.executor().watch(watch);
            self.control.watch(watch);
            self.sessions.watch(watch);
            watch.until(engine.deadline());
            watch.until(self.stop_at);
        }
    }

    pub(super) fn advance(&mut self, ready: &Ready) {
        // Jobs first, so that a stop never takes a finished block for an interrupted one.
        if let Some(engine) = &mut self.engine {
            engine.executor_mut().advance(ready);
        }
        for incoming in self.link.receive(ready) {
            self.take(incoming);
        }
        let Some(engine) = &mut self.engine else { return };
        let now = Instant::now();
        if self.stop_at.take_if(|at| *at <= now || !self.link.is_attached()).is_some() {
            engine.stop(now);
        }
        engine.advance(now);
        self.sessions.advance(ready, &mut self.link);
        if let Some(exit) = self.control.advance(ready, engine) {
            self.request(exit);
        }
        if self.control.take_claim() {
            self.link.send(&GuestMessage::ClaimsPrimary);
        }
        if !self.link.is_attached() {
            self.control.settle_claims(false);
        }
        self.report();
    }

    fn report(&mut self) {
        if let Some(engine) = &mut self.engine {
            let status = engine.status();
            self.link.report(&mut engine.executor_mut().output.backlog, status);
            self.link.flush();
        }
    }

    fn take(&mut self, incoming: Incoming) {
        let Some(engine) = &mut self.engine else {
            if let Incoming::Message(HostMessage::Attach(boot, assignment)) = incoming {
                self.boot(&boot, *assignment);
            }
            return;
        };
        let message = match incoming {
            Incoming::Message(message) => message,
            Incoming::Lost(error) => {
                if let Some(error) = error {
                    engine.executor_mut().note(&format!("hung up on the host: {error}"));
                }
                self.control.settle_claims(false);
                return self.sessions.hang_up_all();
            }
        };
        let (sessions, now) = (&mut self.sessions, Instant::now());
        match message {
            HostMessage::Attach(_, assignment) => {
                engine.assign(*assignment, now);
                self.requested.inspect(|exit| self.link.send(&GuestMessage::Requested(*exit)));
            }
            HostMessage::Assign(assignment) => engine.assign(*assignment, now),
            HostMessage::Stop => {
                self.stop_at = None;
                engine.stop(now);
            }
            HostMessage::Test(number) => engine.test(number, now),
            HostMessage::Ping => self.link.send(&GuestMessage::Alive),
            HostMessage::ClaimsSettled => self.control.settle_claims(true),
            HostMessage::Exec(id, request) => {
                sessions.start(id, &request, &engine.executor().carried, &mut self.link);
            }
            HostMessage::Stdin(id, data) => sessions.with(id, |it| it.write(data)),
            HostMessage::CloseStdin(id) => sessions.with(id, |it| it.close_input()),
            HostMessage::Resize(id, rows, width) => sessions.with(id, |it| it.resize(rows, width)),
            HostMessage::OutputTaken(id, chunks) => sessions.with(id, |it| it.output_taken(chunks)),
            HostMessage::HangUp(id) => sessions.hang_up(id),
            HostMessage::LogsTaken(_) => {}
        }
    }

    fn boot(&mut self, boot: &Boot, assignment: Assignment) {
        let mut executor = ProcessExecutor::new(STATE_DIRECTORY);
        executor.carried.start_as(boot);
        match (self.set_up)(boot) {
            Ok(problems) => problems.iter().for_each(|problem| executor.note(problem)),
            Err(error) => {
                executor.note(&error.to_string());
                executor
                    .output
                    .backlog
                    .pop()
                    .into_iter()
                    .for_each(|it| self.link.send(&GuestMessage::Logs(it)));
                self.link.flush_until(Instant::now() + FAREWELL_PATIENCE);
                return self.failure = Some(error);
            }
        }
        // Running `initial` twice can destroy data, so doubt counts as having run it.
        let saved = executor.load().unwrap_or_else(|error| {
            executor
                .note(&format!("cannot read {STATE_DIRECTORY}, so initial is skipped: {error}"));
            Some(Progress::default())
        });
        self.engine = Some(Engine::boot(executor, saved, assignment, Instant::now()));
    }

    /// Someone in the guest wants it to end. The host gets the chance to withdraw it first.
    pub(super) fn request(&mut self, exit: Exit) {
        let Some(engine) = &mut self.engine else { return self.requested = Some(exit) };
        if self.requested.is_none() && engine.status().stage != Stage::Stopping {
            let now = Instant::now();
            engine.wind_down(now);
            self.requested = Some(exit);
            self.stop_at = Some(if self.link.is_attached() { now + HOST_PATIENCE } else { now });
            self.link.send(&GuestMessage::Requested(exit));
        }
    }

    /// Whether an end was requested before there was anything to stop.
    pub(super) fn is_cancelled(&self) -> bool {
        self.engine.is_none() && self.requested.is_some()
    }

    pub(super) fn owns(&self, pid: Pid) -> bool {
        self.sessions.owns(pid) || self.engine.as_ref().is_some_and(|it| it.executor().owns(pid))
    }

    pub(super) fn flush_logs(&mut self) {
        if let Some(engine) = &mut self.engine {
            let output = &mut engine.executor_mut().output;
            output.catch_up_all();
            while let Some(batch) = output.backlog.pop() {
                self.link.send(&GuestMessage::Logs(batch));
            }
        }
        self.report();
    }

    pub(super) fn exit(&self) -> Exit {
        self.requested.unwrap_or(Exit::PowerOff)
    }

    /// Tells the host how the guest ends.
    pub(super) fn say_farewell(&mut self) -> Exit {
        let exit = self.exit();
        self.link.send(&GuestMessage::Exiting(exit));
        self.link.flush_until(Instant::now() + FAREWELL_PATIENCE);
        exit
    }
}
