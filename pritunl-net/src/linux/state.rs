//! What an instance remembers in its state directory.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ipnet::{Ipv4Net, Ipv6Net};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::keeper::Identity;
use super::system::Context;
use crate::NetError;

const VERSION: u32 = 1;
const HOST_NETWORK: &str = "host-network.json";
const KEEPERS: &str = "keepers-";

/// A VPC whose namespace outlives this process.
#[derive(Serialize, Deserialize)]
pub(super) struct Kept {
    pub(super) vpc: String,
    pub(super) network: Ipv4Net,
    pub(super) network6: Ipv6Net,
    pub(super) slot: u8,
    pub(super) keeper: Identity,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

/// A state directory, locked for one instance.
pub(super) struct StateDir {
    path: PathBuf,
    lock: File,
    /// Named after the boot, so it needs no fsync: what a power cut tears is never read.
    keepers: String,
}

impl StateDir {
    pub(super) fn open(path: &Path) -> Result<Self, NetError> {
        let action = format!("open the network's state in {}", path.display());
        let path = fs::create_dir_all(path).and_then(|()| path.canonicalize()).context(&action)?;
        let lock = File::create(path.join("network.lock")).context(&action)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(NetError::Unavailable(format!(
                    "another network is using {}",
                    path.display()
                )));
            }
            other => other.context(&action)?,
        }
        let boot =
            fs::read_to_string("/proc/sys/kernel/random/boot_id").context("read the boot id")?;
        let keepers = format!("{KEEPERS}{}.json", boot.trim());
        for entry in fs::read_dir(&path).context(&action)?.flatten() {
            let name = entry.file_name();
            if name.as_bytes().starts_with(KEEPERS.as_bytes()) && name != *keepers {
                fs::remove_file(entry.path()).context(&action)?;
            }
        }
        Ok(Self { path, lock, keepers })
    }

    /// Stands for this directory in its claim on the host.
    pub(super) fn owner(&self) -> [u8; 5] {
        let digest = Sha256::digest(self.path.as_os_str().as_bytes());
        [digest[0], digest[1], digest[2], digest[3], digest[4]]
    }

    pub(super) fn host_network(&self) -> Result<Option<Ipv4Net>, NetError> {
        self.read(HOST_NETWORK)
    }

    pub(super) fn save_host_network(&self, network: Ipv4Net) -> Result<(), NetError> {
        self.write(HOST_NETWORK, network, File::sync_all)
    }

    pub(super) fn kept(&self) -> Result<Vec<Kept>, NetError> {
        Ok(self.read(&self.keepers)?.unwrap_or_default())
    }

    pub(super) fn save_kept(&self, kept: &[Kept]) -> Result<(), NetError> {
        if !kept.is_empty() {
            return self.write(&self.keepers, kept, |_| Ok(()));
        }
        let path = self.path.join(&self.keepers);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.context(format_args!("remove {}", path.display())),
        }
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, NetError> {
        let path = self.path.join(name);
        let action = format!("read {}", path.display());
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.context(&action)?,
        };
        let file: Versioned<serde_json::Value> = serde_json::from_slice(&bytes).context(&action)?;
        if file.version != VERSION {
            let why =
                format!("it has version {}, and this build reads version {VERSION}", file.version);
            return Err(io::Error::other(why)).context(&action);
        }
        serde_json::from_value(file.content).context(&action)
    }

    fn write(
        &self,
        name: &str,
        content: impl Serialize,
        settle: fn(&File) -> io::Result<()>,
    ) -> Result<(), NetError> {
        let path = self.path.join(name);
        let draft = path.with_extension("new");
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&Versioned { version: VERSION, content })?)?;
            settle(&file)?;
            fs::rename(&draft, &path)
        };
        write().context(format_args!("write {}", path.display()))
    }
}

impl Drop for StateDir {
    fn drop(&mut self) {
        // Closing is not enough while a child that has yet to exec shares the descriptor.
        let _ = self.lock.unlock();
    }
}
