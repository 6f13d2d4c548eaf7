//! The state folder, which also names the daemon to talk to.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use pritunl_control::{ControlBuilder, ControlError, StoreError, StoreFolder};
use pritunl_node::Membership;
use rustix::fs::Mode;

#[derive(Debug, clap::Args)]
pub(crate) struct HomeArgument {
    /// The state folder [default: /var/lib/pods for root, else ~/.local/state/pods]
    #[arg(long, env = "PODS_HOME", global = true, value_name = "FOLDER")]
    home: Option<PathBuf>,
}

impl HomeArgument {
    pub(crate) fn find(&self) -> Result<Home> {
        let path = match &self.home {
            Some(path) => path.clone(),
            None if rustix::process::geteuid().is_root() => "/var/lib/pods".into(),
            None => std::env::var_os("XDG_STATE_HOME")
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute())
                .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
                .context("cannot find a home folder; set PODS_HOME")?
                .join("pods"),
        };
        Ok(Home { path: std::path::absolute(path)?, folder: OnceLock::new() })
    }
}

#[derive(Debug)]
pub(crate) struct Home {
    path: PathBuf,
    folder: OnceLock<File>,
}

impl Home {
    /// A state folder inside this one.
    pub(crate) fn nested(&self, name: &str) -> Self {
        Self { path: self.join(name), folder: OnceLock::new() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Makes the folder. From here on, all that this process writes is for its owner only.
    pub(crate) fn create(&self) -> Result<()> {
        rustix::process::umask(Mode::from(0o077));
        fs::create_dir_all(&self.path)
            .with_context(|| format!("cannot create {}", self.path.display()))
    }

    /// The API's socket, by a name that fits in a socket address however deep the folder lies.
    pub(crate) fn socket(&self) -> io::Result<PathBuf> {
        let opened = File::open(&self.path)?;
        Ok(format!("/proc/self/fd/{}/api.sock", self.folder.get_or_init(|| opened).as_raw_fd())
            .into())
    }

    /// Takes the folder for this process, unless another has it.
    pub(crate) fn try_lock(&self) -> Result<Option<File>> {
        let file = self.lock_file()?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the state folder"),
        }
    }

    pub(crate) fn lock(&self) -> Result<File> {
        self.try_lock()?.ok_or_else(|| anyhow!("a daemon is already using {}", self.path.display()))
    }

    /// Waits until no daemon has the folder.
    pub(crate) fn wait_until_free(&self) -> Result<()> {
        self.lock_file()?.lock_shared().context("cannot lock the state folder")
    }

    fn lock_file(&self) -> Result<File> {
        let path = self.join("daemon.lock");
        let file = File::options().create(true).append(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    /// A file that is there for as long as a daemon may have left guests or a network behind.
    pub(crate) fn activity_marker(&self) -> PathBuf {
        self.join("active")
    }

    pub(crate) fn kernel_folder(&self) -> PathBuf {
        self.join("kernel")
    }

    /// What `pods kernel build` made, if it has been run.
    pub(crate) fn built_kernel(&self) -> Option<PathBuf> {
        Some(self.kernel_folder().join("vmlinux")).filter(|kernel| kernel.exists())
    }

    pub(crate) fn store(&self) -> StoreFolder {
        StoreFolder::new(&self.path)
    }

    pub(crate) fn has_store(&self) -> bool {
        self.store().store_file().exists()
    }

    /// The control plane that is kept here. The caller holds the lock.
    pub(crate) fn control(&self) -> Result<ControlBuilder> {
        ensure!(
            Membership::read(&self.path)?.is_none(),
            "{} belongs to a node of a cluster; start its daemon with `--etcd`",
            self.path.display()
        );
        // A new store would know none of these, and they would be erased as orphans.
        let machines = self.join("guests/machines");
        ensure!(
            self.has_store() || !machines.read_dir().is_ok_and(|mut it| it.next().is_some()),
            "{} is missing, though there are guests in {}; put it back, use \
             `pods backup restore`, or run `pods down` and remove them",
            self.store().store_file().display(),
            machines.display()
        );
        self.store().control().map_err(|error| match error {
            ControlError::Store(StoreError::Damaged { .. }) => {
                anyhow!("{:#}; move it away, and use `pods backup restore`", anyhow!(error))
            }
            error => error.into(),
        })
    }
}
