//! `pods backup`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use pritunl_api::{Backup as Document, ClientError};
use pritunl_control::SealingKey;

use super::Context;
use super::output::{save, tell};

const WITHOUT_DISKS: &str =
    "Disks and guests' roots are not in it; `pods disk export` copies a disk.";

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(super) struct Backup {
    /// A new file to write
    #[arg(required = true)]
    file: Option<PathBuf>,
    #[command(subcommand)]
    restore: Option<Restore>,
}

#[derive(Debug, clap::Subcommand)]
enum Restore {
    /// Fill a state folder that has no store; no daemon may be running
    Restore {
        file: PathBuf,
        /// The sealing.key of the state folder that was backed up [default: this folder's]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
}

impl Backup {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        match (self.restore, self.file) {
            (Some(Restore::Restore { file, key }), _) => {
                restore(context, &file, key.as_deref()).await
            }
            (None, file) => take(context, &file.unwrap_or_default()).await,
        }
    }
}

async fn take(context: &Context, file: &Path) -> Result<()> {
    let backup = match async { context.client()?.backup().await }.await {
        Err(ClientError::NoDaemon) if context.home.has_store() => {
            let _lock = context.home.lock()?;
            context.home.control()?.open().await?.backup().await?
        }
        reply => reply?,
    };
    save(file, |mut it| it.write_all(&serde_json::to_vec(&backup)?))?;
    tell(format_args!("Saved the control state to {}. {WITHOUT_DISKS}", file.display()));
    let key = if context.remote.is_some() {
        "sealing.key".into()
    } else {
        context.home.store().key_file()
    };
    tell(format_args!(
        "Its secrets are sealed. A restore needs the key {} ({}), which is not in it either.",
        key.display(),
        backup.key_fingerprint()
    ));
    Ok(())
}

async fn restore(context: &Context, file: &Path, key: Option<&Path>) -> Result<()> {
    context.require_local("backup restore")?;
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let backup: Document = serde_json::from_slice(&bytes)
        .with_context(|| format!("{} is not a backup of Pods", file.display()))?;
    let store = context.home.store();
    let file = key.map_or(store.key_file(), Path::to_owned);
    let key = SealingKey::load(&file).with_context(|| {
        let (needed, file) = (backup.key_fingerprint(), file.display());
        format!("the backup needs the key {needed}; give it with `--key`: cannot read {file}")
    })?;
    context.home.create()?;
    let _lock = context.home.lock()?;
    store.restore(&backup, &key).await?;
    tell(format_args!("Restored the control state. {WITHOUT_DISKS}"));
    tell(
        "A deployment whose root is missing starts on a new one; one whose disk is missing waits for it.",
    );
    Ok(())
}
