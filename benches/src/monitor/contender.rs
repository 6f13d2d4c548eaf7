//! How each monitor is told to boot the same machine.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::process::Command;

use super::files::{MEMORY_MIB, Machine};
use super::guest::Guest;
use super::network::{self, GUEST, HOST, TAP};
use crate::host;
use crate::programs::{self, Program};

/// What `pods-monitor` puts on the kernel's command line by itself. The peers get it too.
const MONITOR_ARGUMENTS: &str = "panic=-1 pci=off swiotlb=noforce cryptomgr.notests noreplace-smp \
    8250.nr_uarts=1 console=ttyS0 quiet";

const QEMU_OPTIONS: &str = "-M microvm,pit=off,pic=off,rtc=off -accel kvm -cpu host -smp 1 \
    -global virtio-mmio.force-legacy=false -nodefaults -no-user-config -no-reboot \
    -display none -serial stdio";
const QEMU_FIRMWARE: [&str; 4] =
    ["bios-microvm.bin", "kvmvapic.bin", "linuxboot_dma.bin", "pvh.bin"];

const NOBODY: u32 = 65534;

#[derive(Debug)]
pub(super) struct Contender {
    pub(super) name: String,
    pub(super) kind: Kind,
    program: Program,
    folder: PathBuf,
}

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    Pods,
    Firecracker,
    Qemu,
}

/// What saving and restoring add.
#[derive(Debug, Default)]
pub(super) struct Extras<'a> {
    /// Fields of the configuration.
    pub(super) config: Value,
    /// Firecracker's socket.
    pub(super) api: Option<&'a Path>,
}

impl Contender {
    pub(super) async fn pods(program: &Path, folder: &Path) -> Result<Self> {
        let program = Program::install(program, folder).await?;
        Ok(Self { name: "Pods".to_owned(), kind: Kind::Pods, program, folder: folder.to_owned() })
    }

    pub(super) async fn firecracker(program: &Path, folder: &Path) -> Result<Self> {
        Self::peer(Kind::Firecracker, program, folder).await
    }

    pub(super) async fn qemu(folder: &Path) -> Result<Self> {
        let qemu = Self::peer(Kind::Qemu, Path::new("qemu-system-x86_64"), folder).await?;
        for name in QEMU_FIRMWARE {
            programs::copy(&Path::new("/usr/share/qemu").join(name), &folder.join(name))?;
        }
        Ok(qemu)
    }

    async fn peer(kind: Kind, program: &Path, folder: &Path) -> Result<Self> {
        let program = Program::install(program, folder).await?;
        let version = host::output_of(program.command().arg("--version")).await?;
        let name = version.split(['\n', '(']).next().unwrap_or_default().trim();
        let name = name.replace("emulator version", "microvm");
        Ok(Self { name, kind, program, folder: folder.to_owned() })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Firecracker with no machine yet.
    pub(super) fn start_empty(&self, api: &Path) -> Result<Guest> {
        let mut command = self.program.command();
        command.stdin(Stdio::null()).args(["--level", "Error", "--api-sock"]).arg(api);
        Guest::start(&self.name, command)
    }

    /// `job` goes to the guest's init.
    pub(super) fn start(&self, machine: &Machine, job: &str) -> Result<Guest> {
        self.start_with(machine, job, &Extras::default())
    }

    pub(super) fn start_with(
        &self,
        machine: &Machine,
        job: &str,
        extras: &Extras<'_>,
    ) -> Result<Guest> {
        let arguments =
            format!("loglevel=1 root=/dev/vda ro init=/init host={HOST} guest={GUEST} {job}");
        let in_full = format!("{MONITOR_ARGUMENTS} {arguments}");
        let mut command = self.program.command();
        command.current_dir(&self.folder).stdin(Stdio::null());
        let _tap = match self.kind {
            Kind::Pods => Some(self.configure_pods(&mut command, machine, &arguments, extras)?),
            Kind::Firecracker => {
                self.configure_firecracker(&mut command, machine, &in_full, extras)?;
                None
            }
            Kind::Qemu => {
                configure_qemu(&mut command, machine, &in_full);
                None
            }
        };
        Guest::start(&self.name, command)
    }

    /// Returns the tap, which must stay open until the monitor has inherited it.
    fn configure_pods(
        &self,
        command: &mut Command,
        machine: &Machine,
        arguments: &str,
        extras: &Extras<'_>,
    ) -> Result<OwnedFd> {
        let tap = network::open_tap()?;
        let config = json!({
            "kernel": machine.kernel,
            "command_line": arguments,
            "vcpus": 1,
            "memory_mib": MEMORY_MIB,
            "console": true,
            "disks": [{ "path": machine.root, "read_only": true }, { "path": machine.scratch }],
            "nets": [{ "tap_fd": tap.as_raw_fd(), "mac": network::MAC, "mtu": 1500 }],
            "user": host::is_root().then_some(NOBODY),
        });
        command.stdin(File::open(self.write_config(config, extras)?)?);
        Ok(tap)
    }

    fn configure_firecracker(
        &self,
        command: &mut Command,
        machine: &Machine,
        arguments: &str,
        extras: &Extras<'_>,
    ) -> Result<()> {
        // Only `Writeback` honours the guest's flushes.
        let drive = |id, path, read_only| {
            json!({
                "drive_id": id,
                "path_on_host": path,
                "is_root_device": false,
                "is_read_only": read_only,
                "cache_type": "Writeback",
            })
        };
        let config = json!({
            "boot-source": { "kernel_image_path": machine.kernel, "boot_args": arguments },
            "machine-config": { "vcpu_count": 1, "mem_size_mib": MEMORY_MIB },
            "drives": [drive("root", &machine.root, true), drive("scratch", &machine.scratch, false)],
            "network-interfaces": [
                { "iface_id": "eth0", "host_dev_name": TAP, "guest_mac": network::mac_text() },
            ],
        });
        match extras.api {
            Some(socket) => command.arg("--api-sock").arg(socket),
            None => command.arg("--no-api"),
        };
        command.args(["--level", "Error", "--config-file"]);
        command.arg(self.write_config(config, extras)?);
        Ok(())
    }

    fn write_config(&self, mut config: Value, extras: &Extras<'_>) -> Result<PathBuf> {
        for (key, value) in extras.config.as_object().into_iter().flatten() {
            config[key] = value.clone();
        }
        let path = self.folder.join("config.json");
        fs::write(&path, config.to_string())?;
        Ok(path)
    }
}

fn configure_qemu(command: &mut Command, machine: &Machine, arguments: &str) {
    command.args(QEMU_OPTIONS.split_whitespace()).args(["-L", ".", "-m", &MEMORY_MIB.to_string()]);
    command.arg("-kernel").arg(&machine.kernel).args(["-append", arguments]);
    for (id, path, read_only) in [("root", &machine.root, "on"), ("data", &machine.scratch, "off")]
    {
        let path = path.display().to_string().replace(',', ",,");
        let drive = format!("id={id},if=none,format=raw,readonly={read_only},file={path}");
        command.args(["-drive", &drive, "-device", &format!("virtio-blk-device,drive={id}")]);
    }
    let tap = format!("tap,id=net,ifname={TAP},script=no,downscript=no,vnet_hdr=on");
    let card = format!("virtio-net-device,netdev=net,mac={}", network::mac_text());
    command.args(["-netdev", &tap, "-device", &card]);
}
