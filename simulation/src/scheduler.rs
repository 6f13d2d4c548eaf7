//! A tokio runtime on which a seed always goes the same way.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once};

use tokio::runtime::Runtime;

use crate::fate::{Fate, Plant, Story};
use crate::scenario;

thread_local! {
    /// Later panics are only the first one's wake.
    static FIRST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(crate) fn has_panicked() -> bool {
    FIRST_PANIC.with_borrow(Option::is_some)
}

/// Fails with what went wrong first.
pub(crate) fn run(seed: u64, plant: Option<Plant>, is_traced: bool) -> Result<Story, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        panic::set_hook(Box::new(|info| {
            FIRST_PANIC
                .with_borrow_mut(|it| _ = it.get_or_insert(info.to_string().replace('\n', " ")));
        }));
    });
    // In memory, as a disk's flushes would take most of the time.
    let folder = tempfile::tempdir_in("/dev/shm").map_err(|it| it.to_string())?;
    let play = async {
        let fate = Arc::new(Fate::new(seed, plant, is_traced));
        scenario::play(&fate, folder.path()).await;
        fate.story()
    };
    let is_parked = Arc::new(AtomicBool::new(false));
    let runtime = runtime(seed, Arc::clone(&is_parked))?;
    let story = panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(play)));
    is_parked.store(true, SeqCst);
    drop(runtime);
    match FIRST_PANIC.take() {
        Some(why) => Err(why).inspect_err(|why| {
            if is_traced {
                println!("{why}")
            }
        }),
        None => story.map_err(|_| "it panicked".to_owned()),
    }
}

#[cfg(not(tokio_unstable))]
fn runtime(_seed: u64, _is_parked: Arc<AtomicBool>) -> Result<Runtime, String> {
    Err("tokio cannot be seeded in this build; use `cargo xtask simulate`".to_owned())
}

/// Blocking work runs on one thread, and only while all tasks wait.
#[cfg(tokio_unstable)]
fn runtime(seed: u64, is_parked: Arc<AtomicBool>) -> Result<Runtime, String> {
    use std::thread::yield_now;

    use tokio::runtime::{Builder, Handle, RngSeed};

    let seen = Arc::clone(&is_parked);
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()))
        .max_blocking_threads(1)
        .thread_keep_alive(std::time::Duration::ZERO)
        .on_thread_start(move || {
            while !seen.load(SeqCst) {
                yield_now();
            }
        })
        .on_thread_park(move || {
            is_parked.store(true, SeqCst);
            while Handle::current().metrics().num_blocking_threads() > 0 {
                yield_now();
            }
            is_parked.store(false, SeqCst);
        })
        .build();
    runtime.map_err(|it| it.to_string())
}
