//! An engine on the in-memory executor, and a clock that the test turns.

use std::time::{Duration, Instant};

use pritunl_agent::{Assignment, Engine, MemoryExecutor, Outcome, Progress, Status};
use pritunl_spec::Phase::Reboot;
use pritunl_spec::{Block, Language, Phase};

use crate::view;

pub(crate) fn block(phase: Phase, line: u32) -> Block {
    Block::new(Language::Shell, phase, format!("block {line}")).with_line(line)
}

pub(crate) fn service(line: u32) -> Block {
    block(Reboot, line).with_service("web")
}

pub(crate) struct Sim {
    pub(crate) engine: Engine<MemoryExecutor>,
    pub(crate) given: Assignment,
    pub(crate) now: Instant,
}

impl Sim {
    pub(crate) fn new(blocks: &[Block]) -> Self {
        Self::boot(Assignment::new(1, "a", blocks.to_vec(), view(0)), None)
    }

    pub(crate) fn boot(given: Assignment, saved: Option<Progress>) -> Self {
        let now = Instant::now();
        let engine = Engine::boot(MemoryExecutor::default(), saved.clone(), given.clone(), now);
        let mut sim = Self { engine, given, now };
        sim.engine.executor_mut().saved = sim.engine.executor().saved.clone().or(saved);
        sim
    }

    pub(crate) fn reboot(&mut self) {
        *self = Self::boot(self.given.clone(), self.engine.executor().saved.clone());
    }

    pub(crate) fn assign(&mut self, change: impl FnOnce(&mut Assignment)) {
        self.given.generation += 1;
        change(&mut self.given);
        self.engine.assign(self.given.clone(), self.now);
    }

    pub(crate) fn change_view(&mut self) {
        self.assign(|it| it.view = view(it.generation));
    }

    pub(crate) fn migrate(&mut self, blocks: &[Block]) {
        self.assign(|it| (it.commit, it.blocks) = (it.generation.to_string(), blocks.to_vec()));
    }

    pub(crate) fn end(&mut self, line: u32, outcome: Outcome) {
        let running = &self.engine.executor().running;
        let (job, _) = *running.iter().find(|(_, block)| block.line == line).expect("not running");
        self.engine.executor_mut().end(job, outcome);
        self.engine.advance(self.now);
    }

    /// Runs everything that is due, failing the given lines, and returns the lines that ran.
    pub(crate) fn finish(&mut self, failing: &[u32]) -> Vec<u32> {
        std::iter::from_fn(|| {
            let (_, line) = self.status().running?;
            self.end(line, if failing.contains(&line) { Err("no".into()) } else { Ok(()) });
            Some(line)
        })
        .collect()
    }

    pub(crate) fn pass(&mut self, millis: u64) {
        let until = self.now + Duration::from_millis(millis);
        while let Some(deadline) = self.engine.deadline().filter(|at| *at <= until) {
            self.now = self.now.max(deadline);
            self.engine.advance(self.now);
        }
        self.now = until;
    }

    pub(crate) fn status(&self) -> Status {
        self.engine.status()
    }

    pub(crate) fn starts(&self) -> usize {
        self.engine.executor().started.len()
    }
}
