//! Who asked this node for what.
//!
//! The trail is numbered segments, `N.v1.jsonl`, with one entry a line. The oldest segment goes when
//! there are too many.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Json;
use axum::extract::Request;
use axum::response::Response;
use jiff::Timestamp;

use super::connections::{Door, Entrance};
use super::paging::Pager;
use super::reply::{Code, Refusal, blocking};
use super::route::FORWARDED;
use super::{Context, Shared, requests};
use crate::bodies::AuditList;
use crate::{AuditEntry, Caller, Page};

const SUFFIX: &str = ".v1.jsonl";
const SEGMENT_BYTES: u64 = 4 << 20;
const SEGMENTS: u64 = 16;
const MAX_PATH: usize = 512;

pub(super) struct Trail {
    folder: PathBuf,
    /// The newest segment, and its number.
    newest: Mutex<(File, u64)>,
}

impl Trail {
    pub(super) fn open(folder: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let names = folder.read_dir()?.flatten().map(|it| it.file_name());
        let number = names
            .filter_map(|it| it.to_str()?.strip_suffix(SUFFIX)?.parse().ok())
            .max()
            .unwrap_or(0);
        let mut file = append_to(segment(&folder, number))?;
        // A crash may have left half a line.
        if fs::read(segment(&folder, number))?.last().is_some_and(|it| *it != b'\n') {
            file.write_all(b"\n")?;
        }
        Ok(Self { folder, newest: Mutex::new((file, number)) })
    }

    fn append(&self, entry: &AuditEntry) -> io::Result<()> {
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        if newest.0.metadata()?.len() >= SEGMENT_BYTES {
            let number = newest.1 + 1;
            *newest = (append_to(segment(&self.folder, number))?, number);
            let _ =
                number.checked_sub(SEGMENTS).map(|it| fs::remove_file(segment(&self.folder, it)));
        }
        newest.0.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
    }

    /// A cursor is an entry's segment, and then its line in 32 bits.
    fn read(&self, paging: &Pager, before: u64) -> Page<AuditEntry> {
        let newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner).1.min(before >> 32);
        let segments = (0..=newest)
            .rev()
            .map_while(|it| Some((it, fs::read(segment(&self.folder, it)).ok()?)));
        let entries = segments.flat_map(|(number, bytes)| newest_first(number, &bytes, before));
        paging.cut(entries, |it| it.0.to_string()).filter_map(|it| Some(it.1))
    }
}

/// A segment's entries with their cursors. A line that a crash cut is passed over.
pub(super) fn newest_first(
    number: u64,
    segment: &[u8],
    before: u64,
) -> impl Iterator<Item = (u64, AuditEntry)> + use<> {
    let lines = (number << 32..).zip(segment.split(|it| *it == b'\n').map(<[u8]>::to_vec));
    let lines = Vec::from_iter(lines.filter(|it| it.0 < before)).into_iter().rev();
    lines.filter_map(|(place, line)| Some((place, serde_json::from_slice(&line).ok()?)))
}

fn segment(folder: &std::path::Path, number: u64) -> PathBuf {
    folder.join(format!("{number}{SUFFIX}"))
}

fn append_to(path: PathBuf) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

impl Shared {
    pub(super) fn record(&self, entry: &AuditEntry) {
        let AuditEntry { caller, method, path, status, error, .. } = entry;
        let from = entry.from.map(tracing::field::display);
        tracing::info!(target: "audit", caller, from, method, path, status, error, "a request");
        if let Some(Err(error)) = self.trail.get().map(|it| it.append(entry)) {
            tracing::error!(%error, "cannot write the audit trail");
        }
    }
}

/// A dry run is no act, and a request that a node passes on is in that node's trail.
pub(super) fn is_own_act(request: &Request, door: &Door) -> bool {
    let is_passed_on = door.entrance == Entrance::Node && request.headers().contains_key(FORWARDED);
    !is_passed_on && !requests::is_dry_run(request.uri())
}

pub(super) fn entry(caller: &Caller, door: &Door, method: &str, path: &str) -> AuditEntry {
    let [method, path] = [method, path].map(|it| it[..it.floor_char_boundary(MAX_PATH)].to_owned());
    let (time, caller) = (Timestamp::now(), caller.name.clone());
    AuditEntry { time, caller, from: door.from, method, path, status: None, error: None }
}

/// Recorded when it is dropped, so that hanging up leaves a trace too.
pub(super) struct Pending<'a>(&'a Shared, AuditEntry);

impl<'a> Pending<'a> {
    pub(super) fn new(shared: &'a Shared, caller: &Caller, door: &Door, request: &Request) -> Self {
        Self(shared, entry(caller, door, request.method().as_str(), request.uri().path()))
    }

    pub(super) fn answered(mut self, response: &Response) {
        self.1.status = Some(response.status().as_u16());
        self.1.error = response.extensions().get::<Code>().map(|it| it.0.clone());
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.1.time = Timestamp::now();
        self.0.record(&self.1);
    }
}

pub(super) async fn list(shared: Context, paging: Pager) -> Result<Json<AuditList>, Refusal> {
    let (shared, before) = (Arc::clone(&shared), paging.number()?.unwrap_or(u64::MAX));
    let page = blocking(move || shared.trail.get().map(|it| it.read(&paging, before))).await?;
    Ok(Json(page.unwrap_or(Page { items: Vec::new(), next: None }).into()))
}

#[test]
fn the_oldest_entries_go_and_pages_cross_segments() {
    let folder = tempfile::tempdir().unwrap();
    let (trail, total) = (Trail::open(folder.path().into()).unwrap(), 2 * SEGMENTS + 4);
    let mut entry: AuditEntry = serde_json::from_str(
        r#"{"time": "2030-01-01T00:00:00Z", "caller": "", "method": "", "path": ""}"#,
    )
    .unwrap();
    for number in 0..total {
        entry.path = number.to_string();
        trail.append(&entry).unwrap();
        if number % 2 == 1 {
            trail.newest.lock().unwrap().0.set_len(SEGMENT_BYTES).unwrap();
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count() as u64, SEGMENTS);
    let paths = |page: &Page<AuditEntry>| {
        Vec::from_iter(page.items.iter().map(|it| it.path.parse::<u64>().unwrap()))
    };
    let first = trail.read(&Pager(crate::Paging::first(3)), u64::MAX);
    assert_eq!(paths(&first), [total - 1, total - 2, total - 3]);
    assert_eq!(
        paths(&trail.read(&Pager(crate::Paging::first(1)), first.next.unwrap().parse().unwrap())),
        [total - 4]
    );
}
