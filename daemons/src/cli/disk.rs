//! `pods disk`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use pritunl_api::{Client, DiskForm, DiskStatus};
use serde_json::json;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::output::{print, print_json, print_table, save};
use super::{Format, changes};

/// DISK is NAME/N, or a bare NAME where there is only one, or either after POD:
#[derive(Debug, clap::Subcommand)]
pub(super) enum Disk {
    /// List persistent disks
    List(Format),
    /// List a disk's snapshots
    Snapshots {
        disk: String,
        #[command(flatten)]
        format: Format,
    },
    /// Copy a disk that no deployment holds
    Snapshot {
        disk: String,
        name: String,
        /// Delete that snapshot instead
        #[arg(long)]
        delete: bool,
    },
    /// Replace a disk's contents with a snapshot's
    Restore { disk: String, snapshot: String },
    /// Write a disk's raw image to a new file; for a plain folder, a tar archive
    Export { disk: String, file: PathBuf },
    /// Replace a disk's contents with an exported file
    Import { disk: String, file: PathBuf },
    /// Refuse to destroy a disk, as is the default
    Protect { disk: String },
    /// Allow a disk to be destroyed
    Unprotect { disk: String },
    /// Erase a disk and its snapshots
    Destroy { disk: String },
}

impl Disk {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let show = |outcome| changes::show(&outcome, Format { json: false });
        match self {
            Self::List(format) => list(&client.disks().await?, format)?,
            Self::Snapshots { disk, format } => {
                let snapshots = client.snapshots(&disk).await?;
                if format.json {
                    return Ok(print_json(&json!({ "snapshots": snapshots }))?);
                }
                let rows = snapshots.into_iter().map(|it| [it.name, it.created.to_string()]);
                print_table(&Vec::from_iter(
                    [["NAME", "TAKEN"].map(str::to_owned)].into_iter().chain(rows),
                ))?;
            }
            Self::Snapshot { disk, name, delete: true } => {
                client.delete_snapshot(&disk, &name).await?
            }
            Self::Snapshot { disk, name, .. } => client.take_snapshot(&disk, &name).await?,
            Self::Restore { disk, snapshot } => client.restore_snapshot(&disk, &snapshot).await?,
            Self::Export { disk, file } => {
                let contents =
                    SyncIoBridge::new(StreamReader::new(client.export_disk(&disk).await?));
                let write =
                    move || save(&file, |it| pritunl_node::write_sparse(it, contents).map(drop));
                tokio::task::spawn_blocking(write).await??;
            }
            Self::Import { disk, file } => import(client, &disk, &file).await?,
            Self::Protect { disk } => show(client.protect_disk(&disk, true).await?)?,
            Self::Unprotect { disk } => show(client.protect_disk(&disk, false).await?)?,
            Self::Destroy { disk } => show(client.destroy_disk(&disk).await?)?,
        }
        Ok(())
    }
}

async fn import(client: &Client, disk: &str, path: &Path) -> Result<()> {
    let file = tokio::fs::File::open(path)
        .await
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(client.import_disk(disk, ReaderStream::with_capacity(file, 1 << 20).boxed()).await?)
}

fn list(disks: &[DiskStatus], format: Format) -> std::io::Result<()> {
    if format.json {
        return print_json(&json!({ "disks": disks }));
    } else if disks.is_empty() {
        return print("no disks; declare some in a pod's resources.yaml");
    }
    let mut rows =
        vec![["POD", "DISK", "SIZE", "FILESYSTEM", "CLASS", "HOLDER", "DETAIL"].map(str::to_owned)];
    rows.extend(disks.iter().map(|disk| {
        let remarks = [
            (disk.destroying, "being destroyed"),
            (disk.form.is_none(), "never used"),
            (disk.form == Some(DiskForm::Folder), "a plain folder"),
            (disk.encrypted, "encrypted"),
            (!disk.declared, "no longer declared"),
            (!disk.protected, "not protected"),
        ];
        [
            disk.pod.clone(),
            disk.name.clone(),
            format!("{} GiB", disk.size),
            disk.filesystem.to_string(),
            disk.class.clone(),
            disk.holder.clone().unwrap_or("-".to_owned()),
            Vec::from_iter(remarks.into_iter().filter(|it| it.0).map(|it| it.1)).join(", "),
        ]
    }));
    print_table(&rows)
}
