//! `pods image`.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use pritunl_api::{Client, ImageFormat};
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::Format;
use super::listings::short;
use super::output::{print, print_json, print_table};

/// IMAGE is a declared NAME[:TAG], or HOST/REPOSITORY[:TAG]
#[derive(Debug, clap::Subcommand)]
pub(super) enum Image {
    /// List the images that have been pulled or imported
    List(Format),
    /// Ask an image's registry or web server for it, whatever its pull policy
    Pull {
        image: String,
        /// Of an image that has both forms, take the disk
        #[arg(long)]
        disk: bool,
    },
    /// Make +/image/NAME mean what a file or a folder holds, for new deployments
    Import {
        name: String,
        path: PathBuf,
        /// What PATH holds
        #[arg(long, default_value = "tar")]
        format: Contents,
    },
    /// Forget an image; deployments that have it keep it
    Rm { image: String },
    /// Delete the images that no name and no deployment holds
    Gc,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Contents {
    /// A root file system; an archive may be plain, gzip or zstd
    Tar,
    /// An OCI image layout
    Oci,
    /// A whole disk, byte for byte
    Raw,
    /// A whole disk in QEMU's format
    Qcow2,
}

impl Image {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        let image = match self {
            Self::List(format) => return list(&client.images().await?, format),
            Self::Rm { image } => return Ok(client.remove_image(&image).await?),
            Self::Gc => {
                return Ok(print(format_args!(
                    "images deleted: {}",
                    client.collect_images().await?
                ))?);
            }
            Self::Pull { image, disk } => {
                let progress = |done, total| {
                    bar.set_length(total);
                    bar.set_position(done);
                };
                match disk {
                    true => client.pull_disk_image(&image, progress).await,
                    false => client.pull_image(&image, progress).await,
                }
            }
            Self::Import { name, path, format } => {
                let file =
                    archive(&path).with_context(|| format!("cannot read {}", path.display()))?;
                bar.set_length(file.metadata()?.len());
                let (chunks, bar) = (
                    ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20),
                    bar.clone(),
                );
                let contents =
                    chunks.inspect(move |it| bar.inc(it.as_ref().map_or(0, |it| it.len() as u64)));
                let format = match format {
                    Contents::Tar => ImageFormat::Tar,
                    Contents::Oci => ImageFormat::Oci,
                    Contents::Raw => ImageFormat::Raw,
                    Contents::Qcow2 => ImageFormat::Qcow2,
                };
                client.import_image(&name, format, contents.boxed()).await
            }
        };
        bar.finish_and_clear();
        let image = image?;
        Ok(print(format_args!("{} is {}", image.name, image.digest))?)
    }
}

/// A folder is packed first, so that one which cannot all be read imports nothing.
fn archive(path: &Path) -> Result<File> {
    if !path.is_dir() {
        return Ok(File::open(path)?);
    }
    let mut archive = tempfile::tempfile()?;
    let options = [
        "--create",
        "--file=-",
        "--numeric-owner",
        "--sort=name",
        "--xattrs",
        "--pax-option=delete=atime,delete=ctime",
    ];
    let mut tar = Command::new("tar");
    tar.args(options).arg("--directory").arg(path).arg(".").stdout(archive.try_clone()?);
    ensure!(tar.status().context("cannot run tar")?.success(), "tar failed");
    archive.rewind()?;
    Ok(archive)
}

fn list(images: &[pritunl_api::Image], format: Format) -> Result<()> {
    if format.json {
        return Ok(print_json(&json!({ "images": images }))?);
    }
    let mut rows = vec![["NAME", "DIGEST", "SIZE", "FETCHED"].map(str::to_owned)];
    rows.extend(images.iter().map(|it| {
        let digest = short(it.digest.trim_start_matches("sha256:")).to_owned();
        [it.name.clone(), digest, HumanBytes(it.bytes).to_string(), format!("{:.0}", it.fetched)]
    }));
    Ok(print_table(&rows)?)
}
