//! A guest: the agent's real engine and protocol, over blocks that only take time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use pritunl_agent::protocol::{GuestMessage, HostMessage, decode_from_host};
use pritunl_agent::{Assignment, Engine, Exit, Job, MemoryExecutor, Progress, Status};
use pritunl_control::Id;
use pritunl_node::{End, Machine};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::fate::{Plant, lock};
use crate::host::Host;
use crate::requests::FAILS;

/// All that a guest keeps from one boot to the next.
pub(crate) type Root = Arc<Mutex<Option<Progress>>>;

pub(crate) struct Boot {
    pub(crate) id: Id,
    /// What it was last told.
    pub(crate) assignment: Mutex<Option<Assignment>>,
    end: watch::Sender<Option<End>>,
    calls: mpsc::UnboundedSender<DuplexStream>,
}

impl Boot {
    pub(crate) fn start(host: &Arc<Host>, machine: &Machine, root: Root) -> Arc<Self> {
        let ((calls, callers), id) = (mpsc::unbounded_channel(), machine.id);
        let (assignment, end) = Default::default();
        let boot = Arc::new(Self { id, assignment, end, calls });
        host.fate.tell(format_args!("{}: boots {id}", host.name));
        host.referee.booted(&boot, machine);
        let (host, own) = (Arc::clone(host), Arc::clone(&boot));
        tokio::spawn(async move {
            let (engine, line, received, told, due) = Default::default();
            let init = Init { host: &host, boot: &own, root, engine, line, received, told, due };
            tokio::select! {
                biased;
                () = own.ended() => {}
                () = init.run(callers) => drop(own.end(End::PoweredOff)),
            }
            host.fate.tell(format_args!("{}: {id} ends: {:?}", host.name, *own.end.borrow()));
        });
        boot
    }

    pub(crate) fn is_running(&self) -> bool {
        self.end.borrow().is_none()
    }

    /// Returns how it ended, which may have been earlier.
    pub(crate) fn end(&self, how: End) -> End {
        let end = self.end.borrow().clone().unwrap_or(how);
        self.end.send_replace(Some(end.clone()));
        end
    }

    pub(crate) async fn ended(&self) {
        let _ = self.end.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) fn connect(&self) -> DuplexStream {
        let (host_end, guest_end) = tokio::io::duplex(1 << 20);
        let _ = self.calls.send(guest_end);
        host_end
    }
}

struct Init<'a> {
    host: &'a Host,
    boot: &'a Arc<Boot>,
    root: Root,
    engine: Option<Engine<MemoryExecutor>>,
    line: Option<DuplexStream>,
    received: Vec<u8>,
    told: Option<Status>,
    /// When each running block ends.
    due: BTreeMap<Job, Instant>,
}

impl Init<'_> {
    async fn run(mut self, mut callers: mpsc::UnboundedReceiver<DuplexStream>) {
        while !self.engine.as_ref().is_some_and(Engine::is_stopped) {
            let limit = self.engine.as_ref().and_then(Engine::deadline).map(Instant::from_std);
            let next = self.due.values().copied().chain(limit).min();
            let read = async { self.line.as_mut()?.read_buf(&mut self.received).await.ok() };
            tokio::select! {
                biased;
                Some(line) = callers.recv() => {
                    (self.line, self.received, self.told) = (Some(line), Vec::new(), None);
                }
                Some(1..) = read => self.host.fate.delay(1..30).await,
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            }
            while let Some((message, length)) = decode_from_host(&self.received).unwrap() {
                self.host.referee.sent(self.boot.id, &self.received[..length]);
                self.received.drain(..length);
                self.obey(message).await;
            }
            self.work();
            let status = self.engine.as_ref().map(Engine::status);
            if let Some(status) = status.filter(|it| self.told.as_ref() != Some(it)) {
                self.told = Some(status.clone());
                self.send(GuestMessage::Status(status)).await;
            }
        }
        self.send(GuestMessage::Exiting(Exit::PowerOff)).await;
    }

    async fn obey(&mut self, message: HostMessage) {
        let now = Instant::now().into_std();
        if let HostMessage::Attach(_, given) | HostMessage::Assign(given) = &message {
            *lock(&self.boot.assignment) = Some((**given).clone());
        }
        match (message, &mut self.engine) {
            (HostMessage::Attach(settings, given), None) => {
                self.host.referee.addressed(self.boot, &settings);
                let saved = lock(&self.root).clone();
                self.engine = Some(Engine::boot(MemoryExecutor::default(), saved, *given, now));
            }
            (HostMessage::Attach(_, given) | HostMessage::Assign(given), Some(engine)) => {
                engine.assign(*given, now);
            }
            (HostMessage::Stop, Some(engine)) => engine.stop(now),
            (HostMessage::Ping, _) => self.send(GuestMessage::Alive).await,
            _ => {}
        }
    }

    /// Ends the blocks whose time has come, and gives new ones theirs.
    fn work(&mut self) {
        let Some(engine) = &mut self.engine else { return };
        let (Host { fate, referee, .. }, id, now) = (self.host, self.boot.id, Instant::now());
        let executor = engine.executor_mut();
        for (job, block) in executor.running.clone() {
            if executor.terminated.contains(&job) {
                executor.end(job, Err("killed by SIGTERM".to_owned()));
            } else if self.due.get(&job).is_some_and(|at| *at <= now) {
                let fails = block.code.contains(FAILS);
                fate.tell(format_args!("{id} ends a {} block, failing: {fails}", block.phase));
                if !fails {
                    referee.finished(id, &block);
                }
                executor.end(job, if fails { Err("exit status 1".to_owned()) } else { Ok(()) });
            }
        }
        engine.advance(now.into_std());

        let executor = engine.executor_mut();
        executor.started.drain(..).for_each(|block| referee.started(id, &block));
        self.due.retain(|job, _| executor.running.iter().any(|it| it.0 == *job));
        for (job, _) in &executor.running {
            let longest = if executor.terminated.contains(job) { 2 } else { 1500 };
            self.due.entry(*job).or_insert_with(|| now + fate.millis(1..longest));
        }
        if let Some(saved) =
            executor.saved.take().filter(|_| fate.plant != Some(Plant::ForgetfulRoot))
        {
            *lock(&self.root) = Some(saved);
        }
    }

    async fn send(&mut self, message: GuestMessage) {
        let mut bytes = Vec::new();
        message.encode(&mut bytes).unwrap();
        if let Some(line) = &mut self.line {
            let _ = line.write_all(&bytes).await;
        }
    }
}
