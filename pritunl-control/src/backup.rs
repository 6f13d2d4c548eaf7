//! The whole control state in one document.

use pritunl_spec::Content;
use serde::{Deserialize, Serialize};

use crate::{Control, ControlError, SealingKey, Store, Write, codec};

const FORMAT: u32 = 1;

/// Everything in the store, with secrets still sealed. Disks and guests' roots are not in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Backup {
    pods_backup: u32,
    key: String,
    records: Vec<(String, Content)>,
}

impl Control {
    /// The state at one revision.
    pub async fn backup(&self) -> Result<Backup, ControlError> {
        let (store, key) = self.storage();
        let writes = store.load().await?.writes.into_iter();
        let records = writes.filter_map(|it| Some((it.key, it.value?.into()))).collect();
        Ok(Backup { pods_backup: FORMAT, key: key.fingerprint(), records })
    }
}

impl Backup {
    /// The [fingerprint](SealingKey::fingerprint) of the key that restoring it needs.
    pub fn key_fingerprint(&self) -> &str {
        &self.key
    }

    /// Fills an empty store, once every record has been found readable with this key.
    pub async fn restore(&self, store: &dyn Store, key: &SealingKey) -> Result<(), ControlError> {
        if self.pods_backup != FORMAT {
            let message = format!(
                "the backup is in format {}, and this version reads format {FORMAT}",
                self.pods_backup
            );
            return Err(ControlError::refused("backup_format", message));
        }
        if key.fingerprint() != self.key {
            let message = format!(
                "the backup needs the key {}, and this one is {}",
                self.key,
                key.fingerprint()
            );
            return Err(ControlError::refused("backup_key", message));
        }
        let writes: Vec<_> =
            self.records.iter().map(|(key, it)| Write::put(key, it.as_bytes())).collect();
        codec::decode(key, &writes)?;
        Ok(store.commit(0, writes).await.map(drop)?)
    }
}
