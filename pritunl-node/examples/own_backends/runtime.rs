//! A runtime whose guests are threads that run blocks with no isolation at all.
//!
//! A real one would start `pci` as its machine's init, and hand back the channel to that. This one
//! plays that part itself, and leaves out commands, pings and `pci get`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use pritunl_agent::Engine;
use pritunl_agent::guest::ProcessExecutor;
use pritunl_agent::protocol::{GuestMessage, HostMessage, LogBatch, decode_from_host};
use pritunl_control::{Feature, Id};
use pritunl_net::Network;
use pritunl_node::{Channel, End, Guest, Machine, NodeError, Runtime};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;

const TURN: Duration = Duration::from_millis(5);

pub(crate) struct Threads {
    /// A machine's root is a folder in here, which holds only its progress.
    folder: PathBuf,
    guests: Mutex<BTreeMap<Id, Thread>>,
}

#[derive(Clone)]
struct Thread {
    /// Each message comes with the way back. `None` kills it.
    inbox: mpsc::Sender<Option<(HostMessage, UnboundedSender<GuestMessage>)>>,
    /// Closes when the thread ends.
    life: watch::Receiver<()>,
}

impl Threads {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), guests: Mutex::default() }
    }

    fn guests(&self) -> MutexGuard<'_, BTreeMap<Id, Thread>> {
        self.guests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Runtime for Threads {
    fn name(&self) -> &str {
        "threads"
    }

    fn features(&self) -> BTreeSet<Feature> {
        BTreeSet::new()
    }

    fn limitations(&self) -> Vec<String> {
        vec!["Guests are not isolated.".to_owned()]
    }

    async fn start(&self, machine: &Machine, _: &dyn Network) -> Result<Box<dyn Guest>, NodeError> {
        let ((inbox, messages), (alive, life)) = (mpsc::channel(), watch::channel(()));
        let root = self.folder.join(machine.id.to_string());
        std::thread::spawn(move || {
            run(&root, &messages);
            drop(alive);
        });
        let guest = Thread { inbox, life };
        self.guests().insert(machine.id, guest.clone());
        Ok(Box::new(guest))
    }

    async fn machines(&self) -> Result<Vec<Id>, NodeError> {
        Ok(self.guests().keys().copied().collect())
    }

    async fn adopt(&self, machine: Id) -> Result<Option<Box<dyn Guest>>, NodeError> {
        let running =
            self.guests().get(&machine).filter(|it| it.life.has_changed().is_ok()).cloned();
        Ok(running.map(|it| Box::new(it) as _))
    }

    async fn erase(&self, machine: Id) -> Result<(), NodeError> {
        self.guests().remove(&machine);
        let _ = std::fs::remove_dir_all(self.folder.join(machine.to_string()));
        Ok(())
    }
}

#[async_trait]
impl Guest for Thread {
    async fn connect(&self) -> Result<Box<dyn Channel>, NodeError> {
        let (host, own) = tokio::io::duplex(1 << 16);
        let ((mut reader, mut writer), (back, mut replies)) =
            (tokio::io::split(own), unbounded_channel::<GuestMessage>());
        let (guest, mut received) = (self.clone(), Vec::new());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    biased;
                    Some(reply) = replies.recv() => {
                        let mut bytes = Vec::new();
                        reply.encode(&mut bytes).ok()?;
                        writer.write_all(&bytes).await.ok()?;
                    }
                    () = guest.ended() => return Some(()),
                    read = reader.read_buf(&mut received) => {
                        read.ok().filter(|it| *it > 0)?;
                    }
                }
                while let Some((message, length)) = decode_from_host(&received).ok()? {
                    received.drain(..length);
                    guest.inbox.send(Some((message, back.clone()))).ok()?;
                }
            }
        });
        Ok(Box::new(host))
    }

    async fn ended(&self) {
        let _ = self.life.clone().changed().await;
    }

    async fn finish(self: Box<Self>) -> End {
        let _ = self.inbox.send(None);
        self.ended().await;
        End::PoweredOff
    }
}

fn run(
    root: &Path,
    inbox: &mpsc::Receiver<Option<(HostMessage, UnboundedSender<GuestMessage>)>>,
) -> Option<()> {
    let (HostMessage::Attach(_, assignment), mut host) = inbox.recv().ok()?? else { return None };
    let executor = ProcessExecutor::new(root);
    let saved = executor.load().ok()?;
    let (mut engine, mut told) = (Engine::boot(executor, saved, *assignment, Instant::now()), None);
    while !engine.is_stopped() {
        match inbox.recv_timeout(TURN) {
            Ok(Some((HostMessage::Attach(_, newer) | HostMessage::Assign(newer), back))) => {
                engine.assign(*newer, Instant::now());
                (host, told) = (back, None);
            }
            Ok(Some((HostMessage::Stop, _))) => engine.stop(Instant::now()),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return None,
            _ => {}
        }
        for line in engine.executor_mut().wait(Some(Instant::now())) {
            let mut batch = LogBatch::default();
            batch.push(&line.source, line.text.as_bytes());
            let _ = host.send(GuestMessage::Logs(batch));
        }
        engine.advance(Instant::now());
        if told.replace(engine.status()) != Some(engine.status()) {
            let _ = host.send(GuestMessage::Status(engine.status()));
        }
    }
    Some(())
}
