//! A machine's folder on the host.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use pritunl_control::Id;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;

use super::cgroup;
use super::ids::IdMap;
use super::process::{Identity, Process};
use crate::NodeError;
use crate::disks::luks;
use crate::error::Doing;
use crate::files::{self, Lifetime};

/// The socket that leads to the guest's agent.
pub(crate) const AGENT_SOCKET: &str = "agent.sock";
const MACHINE_FILE: &str = "machine.json";
const RUN_FILE: &str = "run.json";

/// All that the host keeps of one machine. Only its owner can enter it.
#[derive(Debug, Clone)]
pub(crate) struct Folder(PathBuf);

/// What a machine keeps for life.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// No other runtime can boot its root.
    pub(crate) runtime: String,
    /// Its files are owned by these.
    pub(crate) ids: IdMap,
}

/// What must be undone after a boot. Each process is recorded before it may run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The process that is the guest, or that runs it.
    pub(crate) guest: Option<Identity>,
    /// Those that serve the guest, and end with it.
    pub(crate) helpers: Vec<Identity>,
    /// The names of its encrypted disks' devices.
    pub(crate) mappings: Vec<String>,
    pub(crate) cgroups: Vec<PathBuf>,
    /// The host answers for the guest.
    #[serde(default)]
    pub(crate) is_agentless: bool,
}

impl Folder {
    pub(crate) fn of(machines: &Path, id: Id) -> Self {
        Self(machines.join(id.to_string()))
    }

    pub(crate) fn create(&self, origin: &Origin) -> Result<(), NodeError> {
        files::private_folder(&self.0)?;
        files::save(&self.0.join(MACHINE_FILE), origin, Lifetime::Durable)
    }

    pub(crate) fn origin(&self) -> Result<Option<Origin>, NodeError> {
        files::load(&self.0.join(MACHINE_FILE), Lifetime::Durable)
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Where the guest's changes are, unless it has a disk.
    pub(crate) fn layers(&self) -> PathBuf {
        self.join("layers")
    }

    pub(crate) fn disk(&self) -> PathBuf {
        self.join("root.ext4")
    }

    pub(crate) fn record(&self, run: &Run) -> Result<(), NodeError> {
        files::save(&self.0.join(RUN_FILE), run, Lifetime::ThisBoot)
    }

    pub(crate) fn run(&self) -> Result<Run, NodeError> {
        Ok(files::load(&self.0.join(RUN_FILE), Lifetime::ThisBoot)?.unwrap_or_default())
    }

    pub(crate) fn running(&self) -> Result<Option<Process>, NodeError> {
        Ok(self.run()?.guest.and_then(|guest| guest.find()))
    }

    pub(crate) fn open(&self) -> Result<File, NodeError> {
        File::open(&self.0).doing("open the machine's folder")
    }

    pub(crate) fn listen(&self, name: &str) -> Result<UnixListener, NodeError> {
        let _ = fs::remove_file(self.0.join(name));
        UnixListener::bind(files::socket_path(&self.open()?, name))
            .doing(format_args!("listen on {name}"))
    }

    pub(crate) async fn connect(&self, name: &str) -> Result<UnixStream, NodeError> {
        let folder = self.open()?;
        UnixStream::connect(files::socket_path(&folder, name)).await.doing("connect to the guest")
    }

    /// Undoes a boot whose guest has ended.
    pub(crate) fn release(&self) -> Result<(), NodeError> {
        let run = self.run()?;
        run.helpers.iter().filter_map(Identity::find).for_each(|helper| _ = helper.end());
        for name in &run.mappings {
            luks::close(name).doing("close an encrypted disk")?;
        }
        for folder in run.cgroups {
            cgroup::remove(&folder).doing(format_args!("remove {}", folder.display()))?;
        }
        // The kernel leaves these with mode 0, which would stop their owner from deleting them.
        for layer in self.layers().read_dir().into_iter().flatten().flatten() {
            let _ =
                fs::set_permissions(layer.path().join("work/work"), Permissions::from_mode(0o700));
        }
        let _ = fs::remove_file(self.0.join(RUN_FILE));
        Ok(())
    }

    pub(crate) fn erase(&self) -> Result<(), NodeError> {
        self.release()?;
        files::remove_tree(&self.0)
    }
}
