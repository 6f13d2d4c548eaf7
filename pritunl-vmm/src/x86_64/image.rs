//! Reads a kernel's headers into a plan for loading it. Every number in the file is distrusted.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use linux_loader::bootparam::{LOADED_HIGH, XLF_KERNEL_64, setup_header};
use linux_loader::elf::{self, Elf64_Ehdr, Elf64_Nhdr, Elf64_Phdr};
use vm_memory::ByteValued;

use super::layout::LOADABLE;
use crate::KernelFault::{self, Damaged};

const CUT_SHORT: KernelFault = Damaged("the file is cut short");
const MAX_SEGMENTS: u16 = 64;
const MAX_NOTES: usize = 256;
/// `XEN_ELFNOTE_PHYS32_ENTRY`.
const PVH_NOTE: u32 = 18;
/// Kernels are linked in the upper half of the address space, and programs in the lower.
const KERNEL_HALF: u64 = 1 << 63;

const SETUP_HEADER_OFFSET: u64 = 0x1f1;
pub(super) const SETUP_MAGIC: u32 = u32::from_le_bytes(*b"HdrS");
/// The first boot protocol that tells of a 64-bit entry.
const OLDEST_PROTOCOL: u16 = 0x020c;
const BZIMAGE_ENTRY_OFFSET: u64 = 0x200;

/// How to load and enter a kernel. Every part lies in the file and in [`LOADABLE`].
#[derive(Debug)]
pub(crate) struct Image {
    pub(super) segments: Vec<Segment>,
    pub(super) entry: u64,
    pub(super) protocol: Protocol,
}

#[derive(Debug)]
pub(super) struct Segment {
    pub(super) file_offset: u64,
    pub(super) file_size: u64,
    pub(super) address: u64,
    pub(super) memory_size: u64,
}

#[derive(Debug)]
pub(super) enum Protocol {
    /// Entered in 32-bit mode, with Xen's start info.
    Pvh,
    /// Entered in 64-bit mode, with a zero page that holds this header.
    Linux(setup_header),
}

impl Image {
    pub(crate) fn read(file: &File) -> Result<Self, KernelFault> {
        let size = file.metadata().map_err(KernelFault::Read)?.len();
        let image = if has_magic(file, 0, *elf::ELFMAG)? {
            read_elf(file)?
        } else if has_magic(file, 0x202, SETUP_MAGIC.to_le_bytes())? {
            read_bzimage(file, size)?
        } else {
            return Err(KernelFault::UnknownFormat);
        };
        for segment in &image.segments {
            segment.check(size)?;
        }
        if !image.segments.iter().any(|part| part.holds(image.entry)) {
            return Err(Damaged("its entry point lies outside its code"));
        }
        Ok(image)
    }

    /// The first address past the memory that the kernel needs for itself.
    pub(super) fn end(&self) -> u64 {
        let ends = self.segments.iter();
        ends.map(|part| part.address + part.memory_size).fold(LOADABLE.start, u64::max)
    }
}

impl Segment {
    fn check(&self, file_size: u64) -> Result<(), KernelFault> {
        if self.file_offset.saturating_add(self.file_size) > file_size {
            return Err(CUT_SHORT);
        }
        if self.file_size > self.memory_size {
            return Err(Damaged("a part is larger than its place in memory"));
        }
        let end = self.address.saturating_add(self.memory_size);
        if self.address < LOADABLE.start || end > LOADABLE.end {
            return Err(Damaged("a part lies below 1 MiB or above 2 GiB"));
        }
        Ok(())
    }

    fn holds(&self, address: u64) -> bool {
        (self.address..self.address + self.file_size).contains(&address)
    }
}

fn read_elf(file: &File) -> Result<Image, KernelFault> {
    let header: Elf64_Ehdr = read_at(file, 0)?;
    if header.e_ident[elf::EI_CLASS] != elf::ELFCLASS64 || header.e_machine != elf::EM_X86_64 {
        return Err(KernelFault::WrongArchitecture);
    }
    if header.e_phnum == 0 {
        return Err(KernelFault::NotAKernel);
    }
    let stride = u64::from(header.e_phentsize);
    if stride != size_of::<Elf64_Phdr>() as u64 || header.e_phnum > MAX_SEGMENTS {
        return Err(Damaged("its program headers make no sense"));
    }

    let mut segments = Vec::new();
    let mut pvh_entry = None;
    let mut linked_high = false;
    for index in 0..u64::from(header.e_phnum) {
        let part: Elf64_Phdr = read_at(file, header.e_phoff.saturating_add(index * stride))?;
        if part.p_type == elf::PT_NOTE && pvh_entry.is_none() {
            pvh_entry = find_pvh_entry(file, &part)?;
        } else if part.p_type == elf::PT_LOAD && part.p_memsz > 0 {
            linked_high |= part.p_vaddr >= KERNEL_HALF;
            segments.push(Segment {
                file_offset: part.p_offset,
                file_size: part.p_filesz,
                address: part.p_paddr,
                memory_size: part.p_memsz,
            });
        }
    }

    let (entry, protocol) = match pvh_entry {
        Some(entry) => (entry.into(), Protocol::Pvh),
        None if linked_high => (header.e_entry, Protocol::Linux(setup_header::default())),
        None => return Err(KernelFault::NotAKernel),
    };
    Ok(Image { segments, entry, protocol })
}

fn find_pvh_entry(file: &File, notes: &Elf64_Phdr) -> Result<Option<u32>, KernelFault> {
    let padded = |size: u32| u64::from(size).next_multiple_of(4);
    let mut offset = notes.p_offset;
    for _ in 0..MAX_NOTES {
        if offset - notes.p_offset + size_of::<Elf64_Nhdr>() as u64 > notes.p_filesz {
            break;
        }
        // A read that succeeds bounds the offset by the file's size, so the sums cannot overflow.
        let note: Elf64_Nhdr = read_at(file, offset)?;
        let name = offset + size_of::<Elf64_Nhdr>() as u64;
        let value = name + padded(note.n_namesz);
        if note.n_type == PVH_NOTE && note.n_namesz == 4 && has_magic(file, name, *b"Xen\0")? {
            return read_at(file, value).map(Some);
        }
        offset = value + padded(note.n_descsz);
    }
    Ok(None)
}

fn read_bzimage(file: &File, size: u64) -> Result<Image, KernelFault> {
    let header: setup_header = read_at(file, SETUP_HEADER_OFFSET)?;
    if header.version < OLDEST_PROTOCOL
        || header.loadflags & LOADED_HIGH == 0
        || header.xloadflags & XLF_KERNEL_64 == 0
    {
        return Err(KernelFault::WrongArchitecture);
    }
    let setup_sectors = match header.setup_sects {
        0 => 4,
        sectors => u64::from(sectors),
    };
    let file_offset = (setup_sectors + 1) * 512;
    // The header counts 16-byte paragraphs, of which the last may be partial.
    let stated = u64::from(header.syssize) * 16;
    let file_size = stated.min(size.saturating_sub(file_offset));
    if stated - file_size >= 16 {
        return Err(CUT_SHORT);
    }
    Ok(Image {
        segments: vec![Segment {
            file_offset,
            file_size,
            address: header.pref_address,
            memory_size: header.init_size.into(),
        }],
        entry: header.pref_address.saturating_add(BZIMAGE_ENTRY_OFFSET),
        protocol: Protocol::Linux(header),
    })
}

fn has_magic(file: &File, offset: u64, magic: [u8; 4]) -> Result<bool, KernelFault> {
    match read_at::<[u8; 4]>(file, offset) {
        Ok(found) => Ok(found == magic),
        Err(Damaged(_)) => Ok(false),
        Err(fault) => Err(fault),
    }
}

fn read_at<T: ByteValued>(file: &File, offset: u64) -> Result<T, KernelFault> {
    let mut value = T::zeroed();
    match file.read_exact_at(value.as_mut_slice(), offset) {
        Ok(()) => Ok(value),
        // The second is an offset that no file can have.
        Err(error)
            if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput) =>
        {
            Err(CUT_SHORT)
        }
        Err(error) => Err(KernelFault::Read(error)),
    }
}
