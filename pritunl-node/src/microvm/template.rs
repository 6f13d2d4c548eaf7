//! A guest that was saved before it learnt of any unit, and the starting of its clones.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::Duration;

use pritunl_agent::protocol::{Individuality, TEMPLATE};
use pritunl_vmm::Exit;
use pritunl_vmm::monitor::{Net, Restore, exit_of};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::process::Signal;
use rustix::rand::{GetRandomFlags, getrandom};

use super::launch::{meaning, with_berth};
use super::volumes::Volumes;
use super::{Shared, monitor};
use crate::error::Doing;
use crate::host::folder::{AGENT_SOCKET, Folder};
use crate::host::guest::{ProcessGuest, console};
use crate::host::machines::Berth;
use crate::{End, Machine, NodeError, files};

/// For a boot or a restore, on however slow and busy a host.
const PATIENCE: Duration = Duration::from_secs(300);
/// Never on any wire.
const UNPLUGGED_MAC: [u8; 6] = [2, 0, 0, 0, 0, 0];

/// It lasts no longer than this process, and no file of it has a name.
#[derive(Debug)]
pub(super) struct Template {
    snapshot: File,
    disk_size: u64,
    /// What a new disk has in it: a few hundred KiB, in pieces at these offsets.
    disk: Vec<(u64, Vec<u8>)>,
}

impl Template {
    /// Boots a machine like this one. It has an id of its own, so a crash leaves only a machine
    /// without a deployment, which the next daemon removes.
    pub(super) fn make(shared: &Shared, like: &Machine, mtu: u16) -> Result<Self, NodeError> {
        let id = hex::encode(random::<12>()?).parse()?;
        let machine = Machine { id, ..like.clone() };
        let made = with_berth(shared, &machine, |berth| Self::boot(shared, &machine, berth, mtu));
        shared.machines.erase_now(id).and(made)
    }

    fn boot(
        shared: &Shared,
        machine: &Machine,
        berth: &mut Berth,
        mtu: u16,
    ) -> Result<Self, NodeError> {
        const ACT: &str = "make a template";
        super::launch::format_root(machine, berth)?;
        let path = berth.folder.join("snapshot");
        let draft = files::create_private(&path).doing(ACT)?;
        let (listener, (console, console_end)) = (berth.folder.listen(AGENT_SOCKET)?, console()?);
        let mut call = call(&berth.folder)?;
        let card = Net::new(None, UNPLUGGED_MAC, mtu);
        let mut config =
            monitor::describe(shared, machine, berth, (card, &listener), &Volumes::default())?;
        config.command_line += &format!(" {TEMPLATE}=1");
        config.save_fd = Some(draft.as_raw_fd());
        let process = monitor::start(shared, berth, &config, console_end)?;
        drop(listener);

        if call.read(&mut [0]).is_ok() {
            process.signal(Signal::USR1);
            process.wait(Some(PATIENCE));
        }
        let guest = ProcessGuest::new(berth.folder.clone(), process, |status: ExitStatus| {
            match (status.code().and_then(exit_of), meaning(status)) {
                (Some(Exit::Saved), _) => End::PoweredOff,
                (_, died @ End::Died(_)) => died,
                _ => End::Died("it ended by itself".to_owned()),
            }
        });
        if let End::Died(how) = (ProcessGuest { console: Some(console), ..guest }).end() {
            return Err(io::Error::other(how)).doing(ACT);
        }
        let disk = File::open(berth.folder.disk()).doing(ACT)?;
        Ok(Self {
            // For reading only, since every clone's monitor gets it.
            snapshot: File::open(path).doing(ACT)?,
            disk_size: disk.metadata().doing(ACT)?.len(),
            disk: contents(&disk).doing(ACT)?,
        })
    }

    /// The machine must have no disk yet, and has none again if this fails.
    pub(super) fn start(
        &self,
        shared: &Shared,
        machine: &Machine,
        berth: &mut Berth,
        card: Net,
    ) -> Result<ProcessGuest, NodeError> {
        let disk = berth.folder.disk();
        let copy = |draft: &std::path::Path| {
            let draft = File::options().write(true).open(draft)?;
            draft.set_len(self.disk_size)?;
            self.disk.iter().try_for_each(|(offset, bytes)| draft.write_all_at(bytes, *offset))
        };
        files::create_once(&disk, copy).doing("create the root disk")?;
        self.wake(shared, machine, berth, card).inspect_err(|_| _ = fs::remove_file(disk))
    }

    fn wake(
        &self,
        shared: &Shared,
        machine: &Machine,
        berth: &mut Berth,
        card: Net,
    ) -> Result<ProcessGuest, NodeError> {
        const ACT: &str = "start a clone";
        let (listener, (console, console_end)) = (berth.folder.listen(AGENT_SOCKET)?, console()?);
        // It is sent before the monitor starts, so that no crash can leave a clone without it.
        let mut call = call(&berth.folder)?;
        let line =
            serde_json::to_string(&Individuality::new(random()?, card.mac)).doing(ACT)? + "\n";
        call.write_all(line.as_bytes()).doing(ACT)?;

        let mut config =
            monitor::describe(shared, machine, berth, (card, &listener), &Volumes::default())?;
        (config.kernel, config.initramfs, config.command_line) = Default::default();
        config.restore.insert(Restore::new(self.snapshot.as_raw_fd())).trusted = true;
        let process = monitor::start(shared, berth, &config, console_end)?;
        drop(listener);

        let guest = ProcessGuest::new(berth.folder.clone(), process, meaning);
        let guest = ProcessGuest { console: Some(console), ..guest };
        if call.read_exact(&mut [0]).is_ok() {
            return Ok(guest);
        }
        // A monitor that gives up closes its sockets before it has said why.
        guest.process.wait(Some(Duration::from_secs(1)));
        let End::Died(how) = guest.kill() else { return Err(NodeError::NotRunning) };
        Err(io::Error::other(how)).doing(ACT)
    }
}

fn call(folder: &Folder) -> Result<UnixStream, NodeError> {
    let call = UnixStream::connect(files::socket_path(&folder.open()?, AGENT_SOCKET));
    call.and_then(|it| it.set_read_timeout(Some(PATIENCE)).map(|()| it)).doing("call the guest")
}

fn random<const N: usize>() -> Result<[u8; N], NodeError> {
    let mut bytes = [0; N];
    getrandom(&mut bytes[..], GetRandomFlags::empty()).doing("draw random bytes").map(|_| bytes)
}

/// The stretches of a sparse file that are not all zeros.
fn contents(file: &File) -> io::Result<Vec<(u64, Vec<u8>)>> {
    const BLOCK: usize = 4096;
    let (mut pieces, mut end) = (Vec::<(u64, Vec<u8>)>::new(), 0);
    loop {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Ok(pieces),
            found => found?,
        };
        end = seek(file, SeekFrom::Hole(start))?;
        for offset in (start..end).step_by(BLOCK) {
            let mut block = [0; BLOCK];
            file.read_exact_at(&mut block, offset)?;
            match pieces.last_mut() {
                _ if block == [0; BLOCK] => {}
                Some((first, bytes)) if *first + bytes.len() as u64 == offset => {
                    bytes.extend(block)
                }
                _ => pieces.push((offset, block.into())),
            }
        }
    }
}
