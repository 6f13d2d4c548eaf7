//! `pods exec`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use pritunl_api::{Client, ExecInput, ExecOutput, ExecRequest, Terminal};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::listings::one_deployment;

const READ_BYTES: usize = 64 << 10;

#[derive(Debug, clap::Args)]
pub(super) struct Exec {
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// A deployment, or a unit's first
    #[arg(value_name = "UNIT[/N]")]
    target: String,
    /// The program and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Exec {
    pub(super) async fn run(self, client: &Client) -> Result<ExitCode> {
        let deployment = one_deployment(client, &self.target).await?;
        let mut request = ExecRequest::new(self.command);
        let mut input = standard_input();
        let mut _raw_mode = None;
        if self.tty {
            let ((rows, columns), term) = (window_size(), std::env::var("TERM"));
            request.terminal = Some(Terminal::new(rows, columns, term.unwrap_or("xterm".into())));
            input = stream::select(input, resizes()?).boxed();
            _raw_mode = io::stdin().is_terminal().then(RawMode::enter).transpose()?;
        }
        let mut output = client.exec(&deployment.id, &request, input).await?;
        while let Some(event) = output.next().await {
            match event {
                ExecOutput::Stdout(data) => {
                    io::stdout().write_all(&data).and(io::stdout().flush())?
                }
                ExecOutput::Stderr(data) => io::stderr().write_all(&data)?,
                ExecOutput::Exited(status) => {
                    return Ok(u8::try_from(status).unwrap_or(u8::MAX).into());
                }
                _ => {}
            }
        }
        bail!("{} went away before the command ended", deployment.name)
    }
}

fn standard_input() -> BoxStream<'static, ExecInput> {
    let chunks = stream::unfold(tokio::io::stdin(), |mut stdin| async {
        let mut chunk = Vec::with_capacity(READ_BYTES);
        stdin.read_buf(&mut chunk).await.ok().filter(|length| *length > 0)?;
        Some((ExecInput::Stdin(chunk.into()), stdin))
    });
    chunks.chain(stream::iter([ExecInput::Close])).boxed()
}

fn window_size() -> (u16, u16) {
    let size = tcgetwinsize(io::stdin()).or_else(|_| tcgetwinsize(io::stdout())).ok();
    size.filter(|size| size.ws_row > 0).map_or((24, 80), |size| (size.ws_row, size.ws_col))
}

fn resizes() -> io::Result<BoxStream<'static, ExecInput>> {
    let changes = stream::unfold(signal(SignalKind::window_change())?, |mut changes| async {
        changes.recv().await?;
        let (rows, columns) = window_size();
        Some((ExecInput::Resize(rows, columns), changes))
    });
    Ok(changes.boxed())
}

/// Passes every key to the guest's terminal, until it is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
