//! Adding a commit to the log, and reading one back.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use prost::Message;

use super::Etcd;
use super::fault::Fault;
use super::layout::{Entry, FORMAT, check_format, encode_writes, read_revision};
use super::parts::Parts;
use super::wire::{Compare, KeyValue, Operation, Txn, TxnReply};
use crate::Write;

/// A larger commit goes in parts.
const INLINE_BYTES: usize = 128 << 10;
/// What a commit weighs beside its writes, so that small ones lead to a snapshot too.
const COMMIT_WEIGHT: u64 = 1 << 10;

impl Etcd {
    /// Marks an unused prefix with the format, or checks the mark.
    pub(super) async fn claim(&self) -> Result<(), Fault> {
        let key = self.keys.format();
        // Read first, as an etcd that is full refuses any transaction with a put in it.
        if let Some(found) = self.client.get(key.clone(), 0).await? {
            return check_format(Some(&found));
        }
        let when = vec![Compare::absent(key.clone())];
        let then = vec![Operation::put(key.clone(), FORMAT)];
        let otherwise = vec![Operation::get(key.clone())];
        let reply = self.client.call(&Txn { when, then, otherwise }).await?;
        if reply.succeeded { Ok(()) } else { check_format(reply.found(&key)) }
    }

    pub(super) async fn revision(&self) -> Result<u64, Fault> {
        read_revision(self.client.get(self.keys.revision(), 0).await?.as_ref())
    }

    /// `None` is a conflict.
    pub(super) async fn commit(&self, base: u64, writes: Vec<Write>) -> Result<Option<u64>, Fault> {
        let Some(revision) = base.checked_add(1) else { return Ok(None) };
        let (keys, body) = (&self.keys, encode_writes(writes));
        // A caller learns its base from a load, a watch or a commit, and each notes the weight.
        let weight =
            self.log_weight.load(Relaxed).saturating_add(COMMIT_WEIGHT + body.len() as u64);
        let mut entry = Entry::new(revision, weight, &body)?;
        let at_base = match base {
            0 => Compare::absent(keys.revision()),
            _ => Compare::holds(keys.revision(), base.to_string()),
        };
        let when = vec![at_base, Compare::holds(keys.format(), FORMAT.into())];

        let fits = body.len() <= INLINE_BYTES;
        if fits {
            entry.inline = body.clone();
        }
        let parts = Parts { folder: keys.commit_parts(revision), entry: &entry };
        if !fits && !parts.write(&self.client, &body, &when).await? {
            return self.claim().await.map(|()| None);
        }
        let mut then = vec![
            Operation::put(keys.revision(), revision.to_string()),
            Operation::put(keys.commit(revision), entry.encode_to_vec()),
            Operation::get(keys.snapshot()),
        ];
        then.extend(parts.sweep_rivals());
        let otherwise = [keys.format(), keys.revision(), keys.commit(revision)].map(Operation::get);
        let txn = Txn { when, then, otherwise: otherwise.into() };
        let (reply, sent) = self.client.call_counting(&txn).await?;
        if !reply.succeeded && !self.went_through_before(&entry, &reply, sent)? {
            return Ok(None);
        }
        self.log_weight.fetch_max(weight, Relaxed);
        if reply.succeeded {
            self.consider_snapshot(reply.found(&keys.snapshot()));
        }
        Ok(Some(revision))
    }

    /// Whether a refused commit lost only to an earlier try of its own, whose answer never came.
    fn went_through_before(
        &self,
        entry: &Entry,
        reply: &TxnReply,
        sent: u32,
    ) -> Result<bool, Fault> {
        check_format(reply.found(&self.keys.format()))?;
        if let Some(winner) = reply.found(&self.keys.commit(entry.revision)) {
            return Ok(Entry::read(winner)?.id == entry.id);
        }
        if sent > 1 && read_revision(reply.found(&self.keys.revision()))? >= entry.revision {
            return Err(Fault::away("the log no longer shows whether the commit went through"));
        }
        Ok(false)
    }

    /// A commit's revision, and its encoded writes unless they have left the log meanwhile.
    pub(super) async fn read_commit(
        &self,
        pair: &KeyValue,
        at: i64,
    ) -> Result<(u64, Option<Bytes>), Fault> {
        let entry = Entry::read(pair)?;
        self.log_weight.fetch_max(entry.log_weight, Relaxed);
        let parts = Parts { folder: self.keys.commit_parts(entry.revision), entry: &entry };
        Ok((entry.revision, parts.read(&self.client, at).await?))
    }
}
