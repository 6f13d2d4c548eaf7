//! A kernel that reports as soon as it is entered, which shows the monitor's share of a boot.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use object::LittleEndian as Le;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};

/// `XEN_ELFNOTE_PHYS32_ENTRY`.
const PVH_NOTE: u32 = 18;
/// `mov dx, 0x3f8`.
const AIM_AT_CONSOLE: [u8; 4] = [0x66, 0xba, 0xf8, 0x03];
/// `hlt`.
const HALT: u8 = 0xf4;

/// Copies a kernel, with code at its PVH entry that prints what init would.
pub(super) fn write_reporting_copy(kernel: &Path, copy: &Path) -> Result<()> {
    let mut image = fs::read(kernel)?;
    let entry = entry_offset(&image)?.context("the kernel has no PVH entry")?;
    // `mov al, BYTE; out dx, al`
    let prints = b"@ init 0\n".iter().flat_map(|byte| [0xb0, *byte, 0xee]);
    let code = AIM_AT_CONSOLE.into_iter().chain(prints).chain([HALT]);
    image[entry.try_into()?..].iter_mut().zip(code).for_each(|(old, new)| *old = new);
    Ok(fs::write(copy, image)?)
}

fn entry_offset(image: &[u8]) -> Result<Option<u64>> {
    let segments = FileHeader64::<Le>::parse(image)?.program_headers(Le, image)?;
    let notes = segments.iter().filter_map(|it| it.notes(Le, image).ok()?).flatten().flatten();
    let mut notes = notes.filter(|it| it.name() == b"Xen" && it.n_type(Le) == PVH_NOTE);
    let address = notes.find_map(|it| Some(u32::from_le_bytes(*it.desc().first_chunk()?)));
    Ok(segments.iter().find_map(|it| {
        let within = u64::from(address?).checked_sub(it.p_paddr(Le))?;
        (within < it.p_filesz(Le)).then(|| it.p_offset(Le) + within)
    }))
}
