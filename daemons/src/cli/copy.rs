//! `pods cp`. A tar archive goes over `exec`.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use pritunl_api::{Client, ExecInput, ExecOutput, ExecRequest};
use tokio_util::io::ReaderStream;

use super::listings::one_deployment;

/// `$1` is where to put it, and `$2` its name in the archive.
const UNPACK: &str = r#"set -e
if [ -d "$1" ]; then exec tar -xof - -C "$1"; fi
draft=$(mktemp -d "$(dirname "$1")/.pods-cp.XXXXXX"); trap 'rm -rf "$draft"' EXIT
tar -xof - -C "$draft"; mv "$draft/$2" "$1""#;
const MAX_COMPLAINT: usize = 1000;

#[derive(Debug, clap::Args)]
pub(super) struct Copy {
    /// A local file or folder, or UNIT[/N]:/PATH
    source: String,
    /// The other of those. If it is a folder, the copy goes into it
    destination: String,
}

/// The target and the path of `TARGET:/PATH`.
fn remote(text: &str) -> Option<(&str, &str)> {
    let colon = text.find(":/").filter(|_| !text.starts_with(['/', '.']))?;
    Some((&text[..colon], &text[colon + 1..]))
}

fn name_of(path: &Path) -> Result<&str> {
    path.file_name()
        .and_then(|it| it.to_str())
        .with_context(|| format!("{} has no name to copy", path.display()))
}

impl Copy {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match (remote(&self.source), remote(&self.destination)) {
            (None, Some((target, path))) => {
                upload(client, Path::new(&self.source), target, path).await
            }
            (Some((target, path)), None) => {
                download(client, target, Path::new(path), Path::new(&self.destination)).await
            }
            _ => bail!("write exactly one of the two as UNIT[/N]:/PATH"),
        }
    }
}

async fn upload(client: &Client, source: &Path, target: &str, path: &str) -> Result<()> {
    let cannot_read = || format!("cannot read {}", source.display());
    let real = source.canonicalize().with_context(cannot_read)?;
    let name = name_of(source).or_else(|_| name_of(&real))?;
    let mut archive = tar::Builder::new(tempfile::tempfile()?);
    archive.follow_symlinks(false);
    let packed = if real.is_dir() {
        archive.append_dir_all(name, &real)
    } else {
        archive.append_path_with_name(&real, name)
    };
    let mut archive = packed.and_then(|()| archive.into_inner()).with_context(cannot_read)?;
    archive.rewind()?;
    let chunks = ReaderStream::new(tokio::fs::File::from_std(archive));
    let input = chunks.filter_map(|chunk| future::ready(chunk.ok().map(ExecInput::Stdin)));
    exchange(client, target, &["sh", "-c", UNPACK, "cp", path, name], input.boxed(), None).await
}

/// The guest wrote the archive, so only the one name that was asked for is taken out of it.
async fn download(client: &Client, target: &str, path: &Path, destination: &Path) -> Result<()> {
    let (name, parent) = (name_of(path)?, path.parent().unwrap_or(path).display().to_string());
    let destination = if destination.is_dir() {
        destination.join(name)
    } else {
        Path::new(".").join(destination)
    };
    let cannot_write = || format!("cannot write {}", destination.display());
    let draft = tempfile::tempdir_in(destination.parent().unwrap_or(&destination))
        .with_context(cannot_write)?;
    let mut archive = tempfile::tempfile_in(&draft)?;
    let command = ["tar", "-cf", "-", "-C", &parent, &format!("./{name}")];
    exchange(client, target, &command, stream::empty().boxed(), Some(&mut archive)).await?;
    archive.rewind()?;
    tar::Archive::new(archive).unpack(&draft).context("cannot unpack what the guest sent")?;
    fs::rename(draft.path().join(name), &destination).with_context(cannot_write)
}

async fn exchange(
    client: &Client,
    target: &str,
    command: &[&str],
    input: BoxStream<'static, ExecInput>,
    mut out: Option<&mut File>,
) -> Result<()> {
    let deployment = one_deployment(client, target).await?;
    let request = ExecRequest::new(command.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>());
    let input = input.chain(stream::iter([ExecInput::Close])).boxed();
    let (mut output, mut complaint) =
        (client.exec(&deployment.id, &request, input).await?, Vec::new());
    while let Some(event) = output.next().await {
        match event {
            ExecOutput::Stdout(data) => out.iter_mut().try_for_each(|out| out.write_all(&data))?,
            ExecOutput::Stderr(data) if complaint.len() < MAX_COMPLAINT => complaint.extend(data),
            ExecOutput::Exited(0) => return Ok(()),
            ExecOutput::Exited(_) => {
                let complaint = String::from_utf8_lossy(&complaint);
                bail!(
                    "in {}: {}",
                    deployment.name,
                    complaint.lines().next().unwrap_or("tar failed").replace(char::is_control, " ")
                )
            }
            _ => {}
        }
    }
    bail!("{} went away before the copy ended", deployment.name)
}
