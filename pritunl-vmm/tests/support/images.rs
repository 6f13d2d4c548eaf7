//! The smallest files that pass for kernels, and a few programs to put in them.

/// Where the programs are loaded.
const ADDRESS: u64 = 0x10_0000;

/// `ud2`, with no interrupt table.
pub(crate) const TRIPLE_FAULT: &[u8] = &[0x0f, 0x0b];
/// `mov dx, 0x600; mov al, 0x34; out dx, al`.
pub(crate) const POWER_OFF: &[u8] = &[0x66, 0xba, 0x00, 0x06, 0xb0, 0x34, 0xee];
/// `mov dx, 0xcf9; mov al, 6; out dx, al`.
pub(crate) const RESET: &[u8] = &[0x66, 0xba, 0xf9, 0x0c, 0xb0, 0x06, 0xee];
/// `mov dx, 0x3f8; mov al, '\n'; again: out dx, al; jmp again`.
pub(crate) const FLOOD: &[u8] = &[0x66, 0xba, 0xf8, 0x03, 0xb0, 0x0a, 0xee, 0xeb, 0xfd];
/// `mov dx, 0x3f8; mov al, '\n'; out dx, al; jmp $`: after one line it never exits again.
pub(crate) const SPIN: &[u8] = &[0x66, 0xba, 0xf8, 0x03, 0xb0, 0x0a, 0xee, 0xeb, 0xfe];

pub(crate) fn put(image: &mut [u8], offset: usize, value: u64, width: usize) {
    image[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
}

/// An ELF kernel that runs `code` in 64-bit mode.
pub(crate) fn elf(code: &[u8]) -> Vec<u8> {
    let mut image = vec![0; 200];
    image[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    let size = code.len() as u64;
    // The file header: type, machine, entry, and the place, size and number of program headers.
    let header = [(16, 2, 2), (18, 62, 2), (24, ADDRESS, 8), (32, 64, 8), (54, 56, 2), (56, 1, 2)];
    // One loaded segment: type, offset, virtual and physical address, sizes in file and memory.
    let load = [
        (64, 1, 4),
        (72, 200, 8),
        (80, 1 << 63, 8),
        (88, ADDRESS, 8),
        (96, size, 8),
        (104, size, 8),
    ];
    for (offset, value, width) in header.into_iter().chain(load) {
        put(&mut image, offset, value, width);
    }
    image.extend(code);
    image
}

/// An ELF kernel that runs `code` in 32-bit mode, through a PVH note.
pub(crate) fn pvh(code: &[u8]) -> Vec<u8> {
    let mut image = elf(code);
    // A second program header, then its note: the sizes of name and value, its type, its value.
    let notes = [(56, 2, 2), (120, 4, 4), (128, 176, 8), (152, 20, 8)];
    let note = [(176, 4, 4), (180, 4, 4), (184, 18, 4), (192, ADDRESS, 4)];
    for (offset, value, width) in notes.into_iter().chain(note) {
        put(&mut image, offset, value, width);
    }
    image[188..192].copy_from_slice(b"Xen\0");
    image
}

/// A bzImage that runs `code` in 64-bit mode.
pub(crate) fn bzimage(code: &[u8]) -> Vec<u8> {
    let mut image = vec![0; 1024 + 512];
    image.extend(code);
    image.resize(image.len().next_multiple_of(16), 0);
    let paragraphs = (image.len() as u64 - 1024) / 16;
    image[0x202..0x206].copy_from_slice(b"HdrS");
    // Setup sectors, size, protocol, "loaded high", "64-bit", preferred address, memory needed.
    let header = [
        (0x1f1, 1, 1),
        (0x1f4, paragraphs, 4),
        (0x206, 0x20f, 2),
        (0x211, 1, 1),
        (0x236, 1, 2),
        (0x258, ADDRESS, 8),
        (0x260, 1 << 20, 4),
    ];
    for (offset, value, width) in header {
        put(&mut image, offset, value, width);
    }
    image
}
