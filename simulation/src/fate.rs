//! The one source of chance, and the story of a run.

use std::fmt::Arguments;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A fault in a simulated part, which breaks a promise that the product relies on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Plant {
    /// A guest's root does not keep its progress.
    ForgetfulRoot,
    /// A guest that has been killed runs on.
    UndeadGuest,
    /// The store takes a commit that was planned on an old world.
    CarelessStore,
    /// The store acknowledges a commit, and drops it.
    LyingStore,
    /// A daemon is given the channel to another guest.
    CrossedChannels,
}

impl Plant {
    /// What the referee should say.
    pub(crate) fn symptom(self) -> &'static str {
        match self {
            Self::ForgetfulRoot => "finished twice",
            Self::UndeadGuest => "two running guests",
            Self::CarelessStore => "is held twice",
            Self::LyingStore => "never settled",
            Self::CrossedChannels => "was sent a secret",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Story {
    pub(crate) events: u64,
    digest: u64,
}

pub(crate) struct Fate {
    pub(crate) seed: u64,
    pub(crate) plant: Option<Plant>,
    is_traced: bool,
    start: Instant,
    dice: Mutex<fastrand::Rng>,
    story: Mutex<Story>,
}

impl Fate {
    pub(crate) fn new(seed: u64, plant: Option<Plant>, is_traced: bool) -> Self {
        let dice = fastrand::Rng::with_seed(seed).into();
        Self { seed, plant, is_traced, start: Instant::now(), dice, story: Mutex::default() }
    }

    pub(crate) fn age(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn roll(&self, range: Range<u32>) -> u32 {
        lock(&self.dice).u32(range)
    }

    pub(crate) fn percent(&self, chance: u32) -> bool {
        self.roll(0..100) < chance
    }

    pub(crate) fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[lock(&self.dice).usize(..choices.len())]
    }

    pub(crate) fn millis(&self, range: Range<u32>) -> Duration {
        Duration::from_millis(self.roll(range).into())
    }

    pub(crate) async fn delay(&self, millis: Range<u32>) {
        sleep(self.millis(millis)).await;
    }

    pub(crate) fn tell(&self, event: Arguments<'_>) {
        let (line, mut story) =
            (format!("{:9.3} {event}", self.age().as_secs_f64()), lock(&self.story));
        let mut hasher = DefaultHasher::new();
        (story.digest, &line).hash(&mut hasher);
        *story = Story { events: story.events + 1, digest: hasher.finish() };
        if self.is_traced && !crate::scheduler::has_panicked() {
            println!("{line}");
        }
    }

    pub(crate) fn story(&self) -> Story {
        *lock(&self.story)
    }
}
