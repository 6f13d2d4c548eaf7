//! The templates that a node keeps: one for each image and size of machine.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Doing, chain};
use crate::host::ext4;
use crate::{Machine, NodeError};

/// The one that has gone unused for longest makes room.
const MAX_TEMPLATES: usize = 16;
/// Saving reads all of a guest's memory, and beyond this that costs more than several boots.
const MAX_MEMORY_MIB: u32 = 16 << 10;
/// How long machines boot cold after a template of theirs has failed.
const RESPITE: Duration = Duration::from_mins(10);

/// All that a guest has learnt of its machine by the time that it is saved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Mould {
    /// With the inode and time of its disk, whose blocks may lie otherwise if it is made again.
    image: Option<(PathBuf, u64, i64, i64)>,
    processors: u32,
    memory: u32,
    disk_size: Option<u32>,
    mtu: u16,
}

impl Mould {
    /// `None` if the machine cannot be a clone.
    pub(super) fn of(machine: &Machine, mtu: u16) -> Result<Option<Self>, NodeError> {
        let &Machine { processors, memory, disk_size, .. } = machine;
        if !machine.volumes.is_empty() || memory > MAX_MEMORY_MIB {
            return Ok(None);
        }
        let identify = |path: PathBuf| {
            let disk = path.metadata().doing("look at the image's disk");
            disk.map(|it| (path, it.ino(), it.mtime(), it.mtime_nsec()))
        };
        let image = machine.image.as_ref().map(|it| ext4::of_image(it).and_then(identify));
        Ok(Some(Self { image: image.transpose()?, processors, memory, disk_size, mtu }))
    }
}

#[derive(Debug)]
struct Slot<T> {
    /// `None` if it could not be made.
    template: OnceLock<Option<T>>,
    has_worked: OnceLock<()>,
    failed: OnceLock<Instant>,
}

/// The most recently used comes first.
#[derive(Debug)]
pub(super) struct Templates<T>(Mutex<Slots<T>>);

type Slots<T> = VecDeque<(Mould, Arc<Slot<T>>)>;

impl<T> Templates<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Clones the mould's template, which the first to ask makes while the others wait.
    /// `None` means that the machine must boot cold.
    pub(super) fn clone_with<G>(
        &self,
        mould: &Mould,
        make: impl FnOnce() -> Result<T, NodeError>,
        clone: impl FnOnce(&T) -> Result<G, NodeError>,
    ) -> Option<G> {
        let slot = Some(self.slot(mould)).filter(|it| it.failed.get().is_none())?;
        let give_up = |error: NodeError| {
            tracing::warn!("such machines boot cold for now: {}", chain(&error));
            let _ = slot.failed.set(Instant::now());
        };
        match clone(slot.template.get_or_init(|| make().map_err(give_up).ok()).as_ref()?) {
            Ok(guest) => return Some(guest).inspect(|_| _ = slot.has_worked.set(())),
            // Most likely the host's files have changed under it.
            Err(error) if slot.has_worked.get().is_some() => {
                tracing::info!("a template will be made anew: {}", chain(&error));
                self.slots().retain(|(_, other)| !Arc::ptr_eq(other, &slot));
            }
            Err(error) => give_up(error),
        }
        None
    }

    fn slot(&self, mould: &Mould) -> Arc<Slot<T>> {
        let mut slots = self.slots();
        slots.retain(|(_, slot)| slot.failed.get().is_none_or(|at| at.elapsed() < RESPITE));
        let place = slots.iter().position(|(other, _)| other == mould);
        let (mould, slot) = place.and_then(|it| slots.remove(it)).unwrap_or_else(|| {
            let (template, has_worked, failed) = Default::default();
            (mould.clone(), Arc::new(Slot { template, has_worked, failed }))
        });
        slots.push_front((mould, Arc::clone(&slot)));
        slots.truncate(MAX_TEMPLATES);
        slot
    }

    fn slots(&self) -> MutexGuard<'_, Slots<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Templates are numbered as they are made, and a clone is its template's number.
    struct Bench(Templates<u32>, Cell<u32>);

    impl Bench {
        fn start(&self, memory: u32, can_make: bool, can_clone: bool) -> Option<u32> {
            let mould = Mould::of(&Machine::new(Default::default(), 1, memory), 1500).unwrap()?;
            let make = || {
                self.1.update(|made| made + 1);
                can_make.then_some(self.1.get()).ok_or(NodeError::NotRunning)
            };
            self.0.clone_with(&mould, make, |it| {
                can_clone.then_some(*it).ok_or(NodeError::NotRunning)
            })
        }
    }

    #[test]
    fn a_stale_template_is_replaced_and_one_that_never_worked_is_not_tried_again() {
        let bench = Bench(Templates::new(), Cell::new(0));
        let starts = [true, true, false, true].map(|can_clone| bench.start(64, true, can_clone));
        assert_eq!(starts, [Some(1), Some(1), None, Some(2)]);
        assert_eq!([bench.start(65, false, true), bench.start(65, true, true)], [None; 2]);
        assert_eq!([bench.start(66, true, false), bench.start(66, true, true)], [None; 2]);
        assert_eq!((bench.start(MAX_MEMORY_MIB + 1, true, true), bench.1.get()), (None, 4));
    }

    #[test]
    fn the_one_unused_for_longest_makes_room() {
        let bench = Bench(Templates::new(), Cell::new(0));
        (1..=16).chain([1, 17]).for_each(|memory| _ = bench.start(memory, true, true));
        assert_eq!([1, 2].map(|memory| bench.start(memory, true, true)), [Some(1), Some(18)]);
    }
}
