//! Answers the part of the FUSE protocol, version 7.31, that reading takes.
//!
//! Opening is refused as unknown, after which Linux opens files without asking and caches them.

use std::ffi::{CStr, OsStr};
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{OFlags, RawDir, SeekFrom, Stat, readlinkat, seek};
use rustix::io::{Errno, Result};
use vm_memory::ByteValued;

use super::tree::Tree;
use crate::virtio::ring::Chain;
use crate::virtio::{Fault, FromGuest, ToGuest};

pub(super) const LOOKUP: u32 = 1;
pub(super) const FORGET: u32 = 2;
const GETATTR: u32 = 3;
pub(super) const READLINK: u32 = 5;
pub(super) const READ: u32 = 15;
const STATFS: u32 = 17;
const INIT: u32 = 26;
pub(super) const READDIR: u32 = 28;
const DESTROY: u32 = 38;
const BATCH_FORGET: u32 = 42;
/// Those that would change something.
const CHANGES: [u32; 14] = [4, 6, 8, 9, 10, 11, 12, 13, 16, 21, 24, 35, 43, 45];

const REPLY_HEADER: usize = 16;
/// Read ahead, look up in parallel, take a limit on pages, and cache links.
const INIT_FLAGS: u32 = 1 | 1 << 18 | 1 << 22 | 1 << 23;
const MAX_PAGES: u32 = 128;
/// In seconds. The guest keeps what it has seen until it reboots or runs short of memory.
const FOR_EVER: u64 = u32::MAX as u64;
const MAX_LISTING: usize = 8192;
const MAX_FORGETS: u32 = 4096;

pub(super) struct Server {
    pub(super) tree: Tree,
    pub(super) owned_by_root: bool,
}

fn argument<T: ByteValued>(request: &mut FromGuest<'_>) -> Result<T> {
    request.value().map_err(|_| Errno::INVAL)
}

fn reply(mut room: ToGuest<'_>, longs: &[u64], words: &[u32]) -> Result<usize> {
    let longs = longs.iter().flat_map(|it| it.to_le_bytes());
    let bytes: Vec<u8> = longs.chain(words.iter().flat_map(|it| it.to_le_bytes())).collect();
    room.put(&bytes).map(|()| bytes.len()).map_err(|_| Errno::INVAL)
}

/// Keeps apart the inodes of the file systems that are mounted in the folder.
fn inode(device: u64, inode: u64) -> u64 {
    inode ^ (device & 0xffff) << 40
}

impl Server {
    /// Returns the length of the reply.
    pub(super) fn answer(&mut self, mut chain: Chain) -> std::result::Result<usize, Fault> {
        let [_length, operation] = chain.from_guest.value::<[u32; 2]>()?.map(u32::from_le);
        let [unique, node, _ids, _process] =
            chain.from_guest.value::<[u64; 4]>()?.map(u64::from_le);
        let room = chain.to_guest.part(REPLY_HEADER, usize::MAX);
        let (length, error) = match self.carry_out(operation, node, chain.from_guest, room) {
            _ if matches!(operation, FORGET | BATCH_FORGET) => return Ok(0),
            Ok(length) => (REPLY_HEADER + length, 0),
            Err(errno) => (REPLY_HEADER, -errno.raw_os_error()),
        };
        let first = length as u64 | u64::from(error.cast_unsigned()) << 32;
        chain.to_guest.put([first, unique].map(u64::to_le_bytes).as_flattened()).map(|()| length)
    }

    fn carry_out(
        &mut self,
        operation: u32,
        node: u64,
        mut request: FromGuest<'_>,
        mut room: ToGuest<'_>,
    ) -> Result<usize> {
        match operation {
            INIT => {
                let [_major, _minor, readahead, flags] = argument::<[u32; 4]>(&mut request)?;
                let mut words = [0; 16];
                let flags = u32::from_le(flags) & INIT_FLAGS;
                words[..8].copy_from_slice(&[7, 31, readahead, flags, 0, 4096, 1, MAX_PAGES]);
                reply(room, &[], &words)
            }
            LOOKUP => {
                let mut name = [0; 256];
                let length = request.read(&mut name).unwrap_or(0);
                let name =
                    CStr::from_bytes_until_nul(&name[..length]).or(Err(Errno::NAMETOOLONG))?;
                match self.tree.look_up(node, OsStr::from_bytes(name.to_bytes())) {
                    Ok(found) => self.describe(room, &[found, 0, FOR_EVER, FOR_EVER, 0], found),
                    // Node 0 is an absence that the guest may remember.
                    Err(Errno::NOENT) => reply(room, &[0, 0, FOR_EVER], &[0; 26]),
                    Err(errno) => Err(errno),
                }
            }
            GETATTR => self.describe(room, &[FOR_EVER, 0], node),
            READLINK => {
                let target = readlinkat(self.tree.open(node, OFlags::PATH)?, "", Vec::new())?;
                Ok(room.write(target.as_bytes()).unwrap_or(0))
            }
            READ | READDIR => {
                let [_handle, offset] = argument::<[u64; 2]>(&mut request)?.map(u64::from_le);
                let room = room.part(0, u32::from_le(argument(&mut request)?) as usize);
                if operation == READ {
                    self.read(node, offset, &room)
                } else {
                    self.list(node, offset, room)
                }
            }
            STATFS => reply(room, &[0; 5], &[4096, 255, 4096, 0, 0, 0, 0, 0, 0, 0]),
            FORGET => {
                argument(&mut request).map(|it| self.tree.forget(node, u64::from_le(it))).and(Ok(0))
            }
            BATCH_FORGET => {
                let [count, _] = argument::<[u32; 2]>(&mut request)?.map(u32::from_le);
                for _ in 0..count.min(MAX_FORGETS) {
                    let [node, lookups] = argument::<[u64; 2]>(&mut request)?.map(u64::from_le);
                    self.tree.forget(node, lookups);
                }
                Ok(0)
            }
            DESTROY => {
                self.tree.forget_all();
                Ok(0)
            }
            _ if CHANGES.contains(&operation) => Err(Errno::ROFS),
            _ => Err(Errno::NOSYS),
        }
    }

    /// Replies with `head` and then the node's attributes.
    #[expect(clippy::cast_possible_truncation, reason = "FUSE has 32 bits for these")]
    fn describe(&self, room: ToGuest<'_>, head: &[u64], node: u64) -> Result<usize> {
        let it: &Stat = self.tree.stat(node)?;
        let longs = [it.st_size, it.st_blocks, it.st_atime, it.st_mtime, it.st_ctime];
        let longs = [head, &[inode(it.st_dev, it.st_ino)], &longs.map(i64::cast_unsigned)].concat();
        let nanoseconds =
            [it.st_atime_nsec, it.st_mtime_nsec, it.st_ctime_nsec].map(|it| it as u32);
        let [user, group] = if self.owned_by_root { [0, 0] } else { [it.st_uid, it.st_gid] };
        let rest = [it.st_mode, it.st_nlink as u32, user, group, it.st_rdev as u32, 4096, 0];
        reply(room, &longs, &[&nanoseconds[..], &rest].concat())
    }

    fn read(&self, node: u64, offset: u64, room: &ToGuest<'_>) -> Result<usize> {
        let left = self.tree.stat(node)?.st_size.cast_unsigned().saturating_sub(offset);
        let mut room = room.part(0, usize::try_from(left).unwrap_or(usize::MAX));
        let length = room.len();
        self.tree.with_file(node, |file| room.read_exact_at(file, offset).or(Err(Errno::IO)))?;
        Ok(length)
    }

    fn list(&self, node: u64, offset: u64, mut room: ToGuest<'_>) -> Result<usize> {
        let folder = self.tree.open(node, OFlags::DIRECTORY)?;
        seek(&folder, SeekFrom::Start(offset))?;
        let mut buffer = [MaybeUninit::uninit(); MAX_LISTING];
        let (mut entries, mut listing) = (RawDir::new(folder, &mut buffer), Vec::new());
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name().to_bytes();
            let end = listing.len() + 24 + name.len().next_multiple_of(8);
            if end > room.len().min(MAX_LISTING) {
                break;
            }
            let kind = u64::from(entry.file_type().as_raw_mode() >> 12);
            let inode = inode(self.tree.stat(node)?.st_dev, entry.ino());
            let head = [inode, entry.next_entry_cookie(), name.len() as u64 | kind << 32];
            listing.extend(head.map(u64::to_le_bytes).as_flattened());
            listing.extend(name);
            listing.resize(end, 0);
        }
        Ok(room.write(&listing).unwrap_or(0))
    }
}
