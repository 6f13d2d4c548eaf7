//! Puts the kernel, and all that it is handed, into guest memory.

use std::ops::Range;

use linux_loader::bootparam::{boot_e820_entry, boot_params, setup_header};
use linux_loader::start_info::{
    XEN_HVM_START_MAGIC_VALUE, hvm_memmap_table_entry, hvm_modlist_entry, hvm_start_info,
};
use vm_memory::{ByteValued, GuestMemoryMmap};

use super::image::{Protocol, SETUP_MAGIC};
use super::layout::{self, LOADABLE};
use super::registers::{Entry, Mode};
use super::{Hardware, acpi};
use crate::error::During;
use crate::memory::{copy_file, write};
use crate::{Initramfs, Kernel, MIB, VmError};

/// Linux's `COMMAND_LINE_SIZE`, less the terminator. It silently cuts what is longer.
const MAX_COMMAND_LINE: usize = 2047;
const PAGE: u64 = 4096;
const E820_RAM: u32 = 1;

/// A panic resets the machine at once, and marks the reset as warm: see `ports`.
const EXIT_ARGUMENTS: &str = "panic=-1 reboot=acpi,panic_warm";
/// No PCI bus to probe, no bounce buffers, no self-tests, no patching for one processor.
const SPEED_ARGUMENTS: &str = "pci=off swiotlb=noforce cryptomgr.notests noreplace-smp";
/// Each character costs two exits, so only trouble is printed.
const CONSOLE_ARGUMENTS: &str = "8250.nr_uarts=1 console=ttyS0 quiet";
const NO_CONSOLE_ARGUMENTS: &str = "8250.nr_uarts=0";

/// A boot that has been checked to fit.
#[derive(Debug)]
pub(crate) struct Boot<'a> {
    kernel: &'a Kernel,
    initramfs: Option<&'a Initramfs>,
    /// Empty if there is none.
    initramfs_place: Range<u64>,
    command_line: String,
    hardware: Hardware,
}

impl<'a> Boot<'a> {
    pub(crate) fn plan(
        kernel: &'a Kernel,
        initramfs: Option<&'a Initramfs>,
        arguments: &str,
        hardware: Hardware,
    ) -> Result<Self, VmError> {
        let initramfs_size = initramfs.map_or(Ok(0), Initramfs::size)?;
        Ok(Self {
            kernel,
            initramfs,
            initramfs_place: place_initramfs(kernel.image.end(), initramfs_size, hardware.memory)?,
            command_line: command_line(arguments, hardware.console)?,
            hardware,
        })
    }

    /// Fills fresh memory, which nothing else may be using yet.
    pub(crate) fn load(&self, memory: &mut GuestMemoryMmap) -> Result<Entry, VmError> {
        let Kernel { file, image } = self.kernel;
        for part in &image.segments {
            let place = part.address..part.address + part.file_size;
            copy_file(memory, place, file, part.file_offset).during("load the kernel")?;
        }
        if let Some(initramfs) = self.initramfs {
            copy_file(memory, self.initramfs_place.clone(), &initramfs.file, 0)
                .during("load the initramfs")?;
        }
        write(memory, layout::COMMAND_LINE, self.command_line.as_bytes())?;
        write(memory, layout::ACPI_TABLES, &acpi::tables(self.hardware))?;
        write(memory, layout::MP_POINTER, &mp_pointer())?;
        let mode = match image.protocol {
            Protocol::Pvh => {
                self.write_start_info(memory)?;
                Mode::Protected
            }
            Protocol::Linux(header) => {
                write(memory, layout::BOOT_INFO, self.zero_page(header).as_slice())?;
                Mode::Long
            }
        };
        mode.write_tables(memory)?;
        Ok(Entry { address: image.entry, mode })
    }

    fn write_start_info(&self, memory: &GuestMemoryMmap) -> Result<(), VmError> {
        let mut info = hvm_start_info {
            magic: XEN_HVM_START_MAGIC_VALUE,
            version: 1,
            nr_modules: (!self.initramfs_place.is_empty()).into(),
            modlist_paddr: layout::PVH_MODULES,
            cmdline_paddr: layout::COMMAND_LINE,
            rsdp_paddr: layout::ACPI_TABLES,
            memmap_paddr: layout::PVH_MEMORY_MAP,
            ..Default::default()
        };
        let mut map = Vec::new();
        for range in layout::usable_ram(self.hardware.memory) {
            let entry = hvm_memmap_table_entry {
                addr: range.start,
                size: range.end - range.start,
                type_: E820_RAM,
                reserved: 0,
            };
            map.extend_from_slice(entry.as_slice());
            info.memmap_entries += 1;
        }
        let module = hvm_modlist_entry {
            paddr: self.initramfs_place.start,
            size: self.initramfs_place.end - self.initramfs_place.start,
            ..Default::default()
        };
        write(memory, layout::PVH_MEMORY_MAP, &map)?;
        write(memory, layout::PVH_MODULES, module.as_slice())?;
        write(memory, layout::BOOT_INFO, info.as_slice())
    }

    #[expect(clippy::cast_possible_truncation, reason = "all of it lies below 2 GiB")]
    fn zero_page(&self, header: setup_header) -> boot_params {
        let initramfs = &self.initramfs_place;
        let mut page = boot_params {
            hdr: setup_header {
                header: SETUP_MAGIC,
                type_of_loader: 0xff,
                cmd_line_ptr: layout::COMMAND_LINE as u32,
                ramdisk_image: initramfs.start as u32,
                ramdisk_size: (initramfs.end - initramfs.start) as u32,
                ..header
            },
            acpi_rsdp_addr: layout::ACPI_TABLES,
            ..Default::default()
        };
        for range in layout::usable_ram(self.hardware.memory) {
            page.e820_table[usize::from(page.e820_entries)] = boot_e820_entry {
                addr: range.start,
                size: range.end - range.start,
                r#type: E820_RAM,
            };
            page.e820_entries += 1;
        }
        page
    }
}

/// Linux looks for the multiprocessor specification's pointer 16 bytes at a time, through 66 KiB.
/// Finding one ends that search, and it then goes by ACPI all the same.
fn mp_pointer() -> [u8; 16] {
    // No table; one paragraph; revision 1.4; a checksum; the default layout with integrated APICs.
    let mut pointer = *b"_MP_\0\0\0\0\x01\x04\0\x05\0\0\0\0";
    pointer[10] = pointer.iter().fold(0, |sum: u8, byte| sum.wrapping_sub(*byte));
    pointer
}

/// As high as it may go, clear of the kernel.
fn place_initramfs(kernel_end: u64, size: u64, memory: u64) -> Result<Range<u64>, VmError> {
    let floor = kernel_end.next_multiple_of(PAGE);
    VmError::check_limit("bytes of initramfs", size, 0..=LOADABLE.end - floor)?;
    let room = size.next_multiple_of(PAGE);
    if floor + room > memory {
        let needed_mib = (floor + room).div_ceil(MIB);
        return Err(VmError::MemoryTooSmall { needed_mib });
    }
    let start = memory.min(LOADABLE.end) - room;
    Ok(start..start + size)
}

/// The user's arguments come last, so they win, and may end in `-- ARGUMENTS FOR INIT`.
fn command_line(arguments: &str, console: bool) -> Result<String, VmError> {
    if let Some(refused) = arguments.chars().find(|c| !matches!(c, ' '..='~')) {
        return Err(VmError::CommandLine(refused));
    }
    let console = if console { CONSOLE_ARGUMENTS } else { NO_CONSOLE_ARGUMENTS };
    let ours = format!("{EXIT_ARGUMENTS} {SPEED_ARGUMENTS} {console} ");
    let room = (MAX_COMMAND_LINE - ours.len()) as u64;
    VmError::check_limit("bytes of command line", arguments.len() as u64, 0..=room)?;
    Ok(ours + arguments)
}
