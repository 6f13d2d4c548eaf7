//! The handle on a running QEMU.

use std::io;
use std::os::fd::AsFd;
use std::process::ExitStatus;

use async_trait::async_trait;
use serde_json::json;
use tokio::io::{AsyncReadExt, copy, sink};
use tokio::net::UnixStream;
use tokio::task::JoinSet;

use super::channel;
use super::qmp::Qmp;
use crate::error::{Doing, chain};
use crate::host::folder::{AGENT_SOCKET, Folder};
use crate::host::guest::{ProcessGuest, last_words};
use crate::{Channel, End, Guest, NodeError, stand_in};

/// QEMU serves one client on each.
pub(super) const COMMAND_SOCKET: &str = "commands.sock";
pub(super) const EVENT_SOCKET: &str = "events.sock";
pub(super) const CONSOLE_SOCKET: &str = "console.sock";

const KEPT_BYTES: usize = 16 << 10;
const LONGEST_WORDS: usize = 32;
const REFUSED: &str = "secure boot refused what it boots";
const NO_SYSTEM: &str = "its firmware found nothing that it may boot";
/// After printing one of these, a machine waits for a key for ever.
const DEAD_ENDS: [(&str, &str); 4] = [
    ("error: bad shim signature", REFUSED),
    ("Verification failed: (0x1A)", REFUSED),
    ("BdsDxe: No bootable option", NO_SYSTEM),
    ("UEFI Interactive Shell", NO_SYSTEM),
];

pub(super) fn meaning(status: ExitStatus) -> End {
    End::Died(format!("QEMU ended with {status}"))
}

pub(super) struct QemuGuest {
    process: Box<ProcessGuest>,
    /// One task, which ends with QEMU and knows why that did, if the guest was the cause.
    watcher: JoinSet<Option<End>>,
}

async fn qmp(folder: &Folder, socket: &str) -> Result<Qmp, NodeError> {
    Qmp::greet(folder.connect(socket).await?).await.doing("talk to QEMU")
}

async fn command(folder: &Folder, command: &str) -> Result<(), NodeError> {
    qmp(folder, COMMAND_SOCKET).await?.run(command).await.doing(format_args!("have QEMU {command}"))
}

impl QemuGuest {
    /// Lets the guest run, if it does not yet. If that fails, it is ended.
    pub(super) async fn attach(process: ProcessGuest) -> Result<Box<dyn Guest>, NodeError> {
        let (folder, process) = (process.folder.clone(), Box::new(process));
        let start = async {
            let console = folder.connect(CONSOLE_SOCKET).await?;
            let events = qmp(&folder, EVENT_SOCKET).await?;
            command(&folder, "cont").await?;
            Result::<_, NodeError>::Ok(watch(folder, events, console))
        };
        match start.await {
            Ok(watch) => Ok(Box::new(Self { process, watcher: JoinSet::from_iter([watch]) })),
            Err(error) => Err(NodeError::Unavailable(match process.finish().await {
                End::Died(how) => how,
                _ => chain(&error),
            })),
        }
    }
}

async fn watch(folder: Folder, mut events: Qmp, mut console: UnixStream) -> Option<End> {
    let shutdown = async {
        let mut reason = None;
        while let Ok(event) = events.next().await {
            if event["event"] == "SHUTDOWN" {
                reason = event["data"]["reason"].as_str().map(str::to_owned);
            }
        }
        reason
    };
    let printing = async {
        let mut tail = Vec::new();
        while let Ok(count @ 1..) = console.read_buf(&mut tail).await {
            let text =
                String::from_utf8_lossy(&tail[tail.len().saturating_sub(count + LONGEST_WORDS)..]);
            if let Some((words, why)) = DEAD_ENDS.iter().find(|it| text.contains(it.0)) {
                let _ = command(&folder, "quit").await;
                return Err(format!("{why} ({words})"));
            }
            tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
        }
        Ok(String::from_utf8_lossy(&tail).into_owned())
    };
    match tokio::join!(shutdown, printing) {
        (_, Err(why)) => Some(End::Died(why)),
        (reason, Ok(printed)) => match reason?.as_str() {
            "guest-shutdown" => Some(End::PoweredOff),
            "guest-reset" if !printed.contains("Kernel panic") => Some(End::Rebooted),
            _ => Some(End::Died(format!("it crashed: {}", last_words(&printed)))),
        },
    }
}

/// QEMU is handed its end of each connection, so it listens for none.
pub(super) async fn screen(folder: &Folder) -> Result<Box<dyn Channel>, NodeError> {
    let mut qmp = qmp(folder, COMMAND_SOCKET).await?;
    let connect = async {
        let (own, theirs) = UnixStream::pair()?;
        qmp.run_with("getfd", json!({"fdname": "viewer"}), &[theirs.as_fd()]).await?;
        qmp.run_with("add_client", json!({"protocol": "vnc", "fdname": "viewer"}), &[]).await?;
        io::Result::Ok(own)
    };
    Ok(Box::new(connect.await.doing("connect to the screen")?))
}

#[async_trait]
impl Guest for QemuGuest {
    async fn connect(&self) -> Result<Box<dyn Channel>, NodeError> {
        let folder = self.process.folder.clone();
        let mut line = folder.connect(AGENT_SOCKET).await?;
        if !folder.run()?.is_agentless {
            return Ok(Box::new(channel::over(line)));
        }
        let (near, far) = tokio::io::duplex(64 << 10);
        let press_power_button = async move { _ = command(&folder, "system_powerdown").await };
        tokio::spawn(async move {
            let mut nowhere = sink();
            tokio::select! {
                _ = stand_in::answer_for_guest(far, press_power_button) => {}
                _ = copy(&mut line, &mut nowhere) => {}
            }
        });
        Ok(Box::new(near))
    }

    async fn ended(&self) {
        self.process.ended().await;
    }

    async fn finish(mut self: Box<Self>) -> End {
        let end = self.process.finish().await;
        self.watcher.join_next().await.and_then(Result::ok).flatten().unwrap_or(end)
    }
}
