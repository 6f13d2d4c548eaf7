//! The `pci` command line.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use super::client::{Client, Reply, Request};
use super::{capture, init, probe, signals};
use crate::status::MAX_OUTPUT_BYTES;
use crate::{Exit, Format, Metadata, MetadataError};

const USAGE: &str = "\
Usage: pci COMMAND

  get [--strict] [--json] QUERY  print a value, such as +/unit/web/private_ips
  service list                   show this guest's services
  service restart NAME           stop a service gracefully and start it again
  service signal NAME [SIGNAL]   send its server a signal, HUP by default
  output [--json] NAME [VALUE]   set an output of the pod, or read it from standard input
  set-primary                    make this deployment its unit's primary
  probe PORT [PATH]              try a server in this guest, by TCP or with a path by HTTP
  image                          do nothing, as builds are captured without it
  reboot, poweroff               stop this guest gracefully
  version, help
";

enum Error {
    Usage(String),
    Failed(String),
    Output(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// The whole `pci` program: takes its arguments, its own name first, and returns its exit status.
///
/// `pci init` takes over the process, and refuses to unless that is PID 1.
///
/// ```
/// let (mut out, mut err) = (Vec::new(), Vec::new());
/// assert_eq!(pritunl_agent::guest::pci(["pci", "version"], &mut out, &mut err), 0);
/// assert!(out.starts_with(b"pci v"));
/// ```
pub fn pci(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    out: &mut dyn Write,
    err: &mut dyn Write,
) -> u8 {
    let arguments: Vec<_> =
        arguments.into_iter().map(|it| it.into().to_string_lossy().into_owned()).collect();
    let mut words: Vec<_> = arguments.iter().skip(1).map(String::as_str).collect();
    let name = arguments.first().and_then(|name| Path::new(name).file_name()?.to_str());
    if let Some(name @ ("reboot" | "poweroff" | "halt")) = name {
        words.insert(0, name);
    }
    // The kernel starts an initramfs by this name, with any arguments that it did not know itself.
    if arguments.first().is_some_and(|name| name == "/init") {
        words = vec!["init", "--virtual-machine"];
    }
    let (status, message) = match run(&words, out, err).and_then(|()| Ok(out.flush()?)) {
        Ok(()) => return 0,
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => return 1,
        Err(Error::Output(error)) => (1, format!("cannot print: {error}\n")),
        Err(Error::Failed(reason)) => (1, format!("{reason}\n")),
        Err(Error::Usage(reason)) => (2, format!("{reason}\n\n{USAGE}")),
    };
    let _ = write!(err, "pci: {message}");
    status
}

fn run(words: &[&str], out: &mut dyn Write, err: &mut dyn Write) -> Result<(), Error> {
    let request = match *words {
        ["help"] | [.., "--help"] | ["-h"] => return Ok(out.write_all(USAGE.as_bytes())?),
        ["version" | "--version"] => {
            return Ok(writeln!(out, "pci v{}", env!("CARGO_PKG_VERSION"))?);
        }
        ["get", ref rest @ ..] => return get(&Client, rest, out, err),
        ["output", "--json", name, ref value @ ..] if value.len() <= 1 => {
            output(name, value.first(), true)?
        }
        ["output", name, ref value @ ..] if value.len() <= 1 => output(name, value.first(), false)?,
        ["set-primary"] => Request::SetPrimary,
        ["probe", port, ref path @ ..] if path.len() <= 1 => {
            let port = port.parse().map_err(|_| Error::Usage(format!("`{port}` is no port")))?;
            return probe::run(port, path.first().copied())
                .map_err(|it| Error::Failed(it.to_string()));
        }
        ["service", "list"] => Request::Services,
        ["service", "restart", name] => Request::Restart(name.to_owned()),
        ["service", "signal", name] => Request::Signal(name.to_owned(), libc::SIGHUP),
        ["service", "signal", name, signal] => {
            let unknown = || Error::Usage(format!("no signal is named `{signal}`"));
            Request::Signal(name.to_owned(), signals::parse(signal).ok_or_else(unknown)?)
        }
        ["reboot"] | ["reboot", "now" | "-f"] => Request::Exit(Exit::Reboot),
        ["poweroff" | "halt"] | ["poweroff" | "halt", "now" | "-f" | "-p"] => {
            Request::Exit(Exit::PowerOff)
        }
        ["init", "--listen-fd", fd, ref init @ ..] if matches!(init, [] | ["--systemd"]) => {
            let fd = fd.parse().ok().filter(|fd| *fd > 2);
            let fd = fd.ok_or_else(|| Error::Usage("--listen-fd takes a number above 2".into()))?;
            return init::run(fd, !init.is_empty())
                .map_err(|it| Error::Failed(format!("cannot be init: {it}")));
        }
        ["init", "--virtual-machine"] => {
            let failed = |error| Error::Failed(format!("cannot be init: {error}"));
            return init::run_virtual_machine().map_err(failed);
        }
        ["agent", kind @ ("sandbox" | "virtual-machine"), holder] => {
            let holder = super::process::parse_pid(holder);
            let holder = holder.ok_or_else(|| Error::Usage("`agent` takes a process id".into()))?;
            return init::systemd::serve(holder, kind != "sandbox")
                .map_err(|it| Error::Failed(it.to_string()));
        }
        ["install"] => return init::systemd::install().map_err(|it| Error::Failed(it.to_string())),
        ["agent", "cloud"] => {
            return init::systemd::serve_cloud().map_err(|it| Error::Failed(it.to_string()));
        }
        ["wind-down"] => return init::systemd::wind_down().map_err(unavailable),
        ["capture"] => return capture::run(out).map_err(|it| Error::Failed(it.to_string())),
        ["image"] => {
            return Ok(writeln!(
                out,
                "An image unit's root is captured once its blocks have run."
            )?);
        }
        ["hold"] => loop {
            std::thread::park();
        },
        [] => return Err(Error::Usage("a command is needed".to_owned())),
        _ => return Err(Error::Usage(format!("cannot understand `{}`", words.join(" ")))),
    };
    match Client.ask(&request).map_err(unavailable)? {
        Reply::Text(text) => Ok(out.write_all(text.as_bytes())?),
        Reply::Nothing(reason) => Ok(writeln!(err, "pci: {reason}")?),
        Reply::Refused(reason) => Err(Error::Failed(reason)),
    }
}

fn get(
    metadata: &dyn Metadata,
    words: &[&str],
    out: &mut dyn Write,
    err: &mut dyn Write,
) -> Result<(), Error> {
    let (flags, queries): (Vec<&str>, Vec<&str>) = words.iter().partition(|it| it.starts_with('-'));
    if let Some(flag) = flags.iter().find(|flag| !["--strict", "--json"].contains(flag)) {
        return Err(Error::Usage(format!("`get` has no option {flag}")));
    }
    let [query] = queries[..] else { return Err(Error::Usage("`get` takes one query".into())) };
    let (format, ending) =
        if flags.contains(&"--json") { (Format::Json, "\n") } else { (Format::Raw, "") };
    match metadata.lookup(query, format) {
        Ok(value) => Ok(write!(out, "{value}{ending}")?),
        Err(MetadataError::Unavailable(error)) => Err(unavailable(error)),
        Err(missing) if flags.contains(&"--strict") => Err(Error::Failed(missing.to_string())),
        Err(missing) => Ok(writeln!(err, "pci: {missing}")?),
    }
}

fn output(name: &str, value: Option<&&str>, is_json: bool) -> Result<Request, Error> {
    let text = match value {
        Some(value) => (*value).to_owned(),
        None => {
            let text = io::read_to_string(io::stdin().take(2 * MAX_OUTPUT_BYTES as u64));
            let text = text.map_err(|it| Error::Failed(format!("cannot read the value: {it}")))?;
            text.strip_suffix('\n').unwrap_or(&text).to_owned()
        }
    };
    let json = if is_json { text.parse() } else { Ok(serde_json::Value::String(text)) };
    let json = json.map_err(|_| Error::Failed("the value is not JSON".to_owned()))?;
    Ok(Request::Output(name.to_owned(), json.to_string()))
}

fn unavailable(error: io::Error) -> Error {
    Error::Failed(format!("cannot ask the guest agent: {error}"))
}
