//! A machine's folder on the host, and the handle on its running guest.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use pritunl_control::Id;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;

use super::ids::IdMap;
use crate::error::{Doing, blocking, chain};
use crate::host::cgroup;
use crate::host::files::{self, Lifetime};
use crate::host::process::{Identity, Process};
use crate::{Channel, Guest, NodeError};

const SOCKET: &str = "agent.sock";
const MACHINE_FILE: &str = "machine.json";
const RUN_FILE: &str = "run.json";
const MAX_LAST_WORDS: u64 = 1024;

/// All that the host keeps of one machine. Only its owner can enter it.
#[derive(Debug, Clone)]
pub(super) struct Folder(pub(super) PathBuf);

/// What must be undone after a boot. It is written before the guest may run.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) process: Identity,
    pub(super) cgroups: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn of(machines: &Path, id: Id) -> Self {
        Self(machines.join(id.to_string()))
    }

    pub(super) fn create(&self, ids: IdMap) -> Result<(), NodeError> {
        files::private_folder(&self.0)?;
        files::save(&self.0.join(MACHINE_FILE), ids, Lifetime::Durable)
    }

    pub(super) fn id_map(&self) -> Result<Option<IdMap>, NodeError> {
        files::load(&self.0.join(MACHINE_FILE), Lifetime::Durable)
    }

    /// Where the guest's changes are, unless it has a disk.
    pub(super) fn layers(&self) -> PathBuf {
        self.0.join("layers")
    }

    pub(super) fn disk(&self) -> PathBuf {
        self.0.join("root.ext4")
    }

    pub(super) fn record(&self, run: &Run) -> Result<(), NodeError> {
        files::save(&self.0.join(RUN_FILE), run, Lifetime::ThisBoot)
    }

    fn run(&self) -> Result<Option<Run>, NodeError> {
        files::load(&self.0.join(RUN_FILE), Lifetime::ThisBoot)
    }

    pub(super) fn running(&self) -> Result<Option<Process>, NodeError> {
        Ok(self.run()?.and_then(|run| run.process.find()))
    }

    /// The socket that the guest accepts its host on.
    pub(super) fn listen(&self) -> Result<UnixListener, NodeError> {
        let _ = fs::remove_file(self.0.join(SOCKET));
        File::open(&self.0)
            .and_then(|folder| UnixListener::bind(files::socket_path(&folder, SOCKET)))
            .doing("make the guest's channel")
    }

    /// Undoes a boot whose guest has ended.
    pub(super) fn release(&self) -> Result<(), NodeError> {
        for folder in self.run()?.into_iter().flat_map(|run| run.cgroups) {
            cgroup::remove(&folder).doing(format_args!("remove {}", folder.display()))?;
        }
        // The kernel leaves these with mode 0, which would stop their owner from deleting them.
        for layer in self.layers().read_dir().into_iter().flatten().flatten() {
            let _ =
                fs::set_permissions(layer.path().join("work/work"), Permissions::from_mode(0o700));
        }
        let _ = fs::remove_file(self.0.join(SOCKET));
        let _ = fs::remove_file(self.0.join(RUN_FILE));
        Ok(())
    }

    pub(super) fn erase(&self) -> Result<(), NodeError> {
        self.release()?;
        files::remove_tree(&self.0)
    }
}

#[derive(Debug)]
pub(super) struct SandboxGuest {
    folder: Folder,
    process: Process,
    /// What init itself prints. An adopted guest's went with the daemon that started it.
    console: Option<OwnedFd>,
}

impl SandboxGuest {
    pub(super) fn new(folder: Folder, process: Process, console: Option<OwnedFd>) -> Self {
        Self { folder, process, console }
    }

    pub(super) fn process(&self) -> &Process {
        &self.process
    }

    pub(super) fn end(self) -> String {
        let mut how = self.process.end().unwrap_or_else(|| "its init ended".to_owned());
        let mut printed = Vec::new();
        if let Some(console) = self.console {
            let _ = File::from(console).take(MAX_LAST_WORDS).read_to_end(&mut printed);
        }
        let last_words = String::from_utf8_lossy(&printed).replace(char::is_control, " ");
        if !last_words.trim().is_empty() {
            how = format!("{how}: {}", last_words.trim());
        }
        if let Err(error) = self.folder.release() {
            tracing::error!("{}", chain(&error));
        }
        how
    }
}

#[async_trait]
impl Guest for SandboxGuest {
    async fn connect(&self) -> Result<Box<dyn Channel>, NodeError> {
        let folder = File::open(&self.folder.0).doing("open the machine's folder")?;
        let stream = UnixStream::connect(files::socket_path(&folder, SOCKET)).await;
        Ok(Box::new(stream.doing("connect to the guest")?))
    }

    async fn ended(&self) {
        self.process.ended().await;
    }

    async fn finish(self: Box<Self>) -> String {
        blocking(move || Ok(self.end())).await.unwrap_or_else(|error| chain(&error))
    }
}
