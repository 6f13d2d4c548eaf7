//! The executor that runs real shells and Python.

pub(crate) mod carried;
pub(crate) mod exports;
mod memory_file;
mod output;
mod provisions;
pub(crate) mod python;
pub(crate) mod server;
pub(crate) mod shell;
mod store;
mod task;
mod upkeep;

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use pritunl_resolve::Provisions;
use pritunl_spec::{Block, GuestFile, Input, Language, Probe};
use rustix::process::{Pid, Signal};

pub(super) use self::carried::Carried;
use self::output::Output;
use self::task::{Program, Task};
use super::poll::{Ready, Watch};
use super::process::describe;
use crate::{Executor, Job, LogLine, Outcome, Progress};

/// Runs blocks as child processes of this one, which needs `/proc` and need not be init.
///
/// Dropping it kills the jobs that still run.
///
/// ```
/// use std::time::Instant;
///
/// use pritunl_agent::guest::ProcessExecutor;
/// use pritunl_agent::{Assignment, Engine};
/// use pritunl_spec::{Block, Language, Phase};
///
/// let state = tempfile::tempdir()?;
/// let blocks = vec![Block::new(Language::Shell, Phase::Initial, "echo hello")];
/// let assignment = Assignment::new(1, "c0ffee", blocks, Default::default());
/// let executor = ProcessExecutor::new(state.path());
/// let mut engine = Engine::boot(executor, None, assignment, Instant::now());
/// let mut lines = Vec::new();
/// while engine.status().busy {
///     let deadline = engine.deadline();
///     lines.extend(engine.executor_mut().wait(deadline));
///     engine.advance(Instant::now());
/// }
/// assert_eq!(lines[0].text, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct ProcessExecutor {
    state_directory: PathBuf,
    pub(super) carried: Carried,
    pub(super) output: Output,
    /// What each service first started with. Only provisions change that.
    surroundings: HashMap<String, Carried>,
    provided: Provisions,
    tasks: Vec<Task>,
    ended: VecDeque<(Job, Outcome)>,
}

impl ProcessExecutor {
    /// An executor that saves progress in `state_directory`, whose parent must exist.
    pub fn new(state_directory: impl Into<PathBuf>) -> Self {
        Self {
            state_directory: state_directory.into(),
            carried: Carried::default(),
            output: Output::default(),
            surroundings: HashMap::new(),
            provided: Provisions::default(),
            tasks: Vec::new(),
            ended: VecDeque::new(),
        }
    }

    /// The progress that an earlier boot saved, if there was one.
    pub fn load(&self) -> io::Result<Option<Progress>> {
        store::load(&self.state_directory)
    }

    /// Waits until a job ends, something is printed or `deadline` comes, and returns the new
    /// log lines. It may return early, with none.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Vec<LogLine> {
        self.output.backlog.set_reader(true);
        let mut lines = self.take_lines();
        if lines.is_empty() && self.ended.is_empty() {
            let mut watch = Watch::default();
            watch.until(deadline);
            self.watch(&mut watch);
            let ready = watch.wait();
            self.advance(&ready);
            lines = self.take_lines();
        }
        lines
    }

    fn take_lines(&mut self) -> Vec<LogLine> {
        std::iter::from_fn(|| self.output.backlog.pop()).flat_map(|batch| batch.lines()).collect()
    }

    pub(super) fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.output.watch(watch);
        self.tasks.iter().for_each(|task| task.watch(watch));
    }

    pub(super) fn advance(&mut self, ready: &Ready) {
        self.output.advance(ready);
        for mut task in std::mem::take(&mut self.tasks) {
            self.collect_reply(&mut task, ready);
            match task.advance(ready) {
                Some(status) => self.collect_exit(&task, status),
                None => self.tasks.push(task),
            }
        }
    }

    /// Whether this executor has yet to collect that child's status.
    pub(super) fn owns(&self, pid: Pid) -> bool {
        self.tasks.iter().any(|task| task.is_unreaped(pid))
    }

    pub(super) fn service_groups(&self) -> Vec<Pid> {
        let services = self.tasks.iter().filter(|task| task.service.is_some());
        services.map(|task| task.child.pid()).collect()
    }

    fn collect_reply(&mut self, task: &mut Task, ready: &Ready) {
        let job = task.job;
        if let Some(driver) = task.shared_driver()
            && driver.channel.as_ref().is_some_and(|channel| ready.has(channel))
            && driver.has_replied()
            && let Some(job) = job
        {
            let outcome = driver.collect(&mut self.carried).unwrap_or_else(not_carried);
            task.job = None;
            self.finish(job, outcome);
        }
    }

    fn collect_exit(&mut self, task: &Task, status: ExitStatus) {
        let mut outcome = if status.success() { Ok(()) } else { Err(describe(status)) };
        if let (Program::Shell(script), None) = (&task.program, &task.service) {
            outcome = outcome.and(script.collect(&mut self.carried).or_else(not_carried));
        }
        if let Program::Probe(printed) = &task.program {
            outcome = upkeep::probe_outcome(printed, status);
        }
        if let Some(job) = task.job {
            self.finish(job, outcome);
        }
        if let (Program::Python(_), None, Some(_)) = (&task.program, &task.service, task.job) {
            self.note("the Python interpreter ended, and its globals with it");
        }
    }

    fn finish(&mut self, job: Job, outcome: Outcome) {
        self.output.catch_up(job);
        self.ended.push_back((job, outcome));
    }

    fn launch(&mut self, job: Job, block: &Block) -> io::Result<()> {
        let (source, carried) = match &block.service {
            Some(name) => {
                let first = self.surroundings.entry(name.clone());
                (name.clone(), &*first.or_insert_with(|| self.carried.clone()))
            }
            None => (format!("{}:{}", block.phase, block.line), &self.carried),
        };
        for (name, _) in carried.split().1 {
            let name = String::from_utf8_lossy(name);
            self.output.note(&format!("{name} is too large for the programs that {source} starts"));
        }
        let output = self.output.open(job, source)?;
        let mut task = match block.language {
            Language::Shell => {
                let (child, script) = shell::spawn(block, carried, output)?;
                Task::new(child, Program::Shell(script))
            }
            Language::Python => {
                let is_block = block.service.is_none();
                for task in self.tasks.iter_mut().filter(|task| is_block && task.job.is_none()) {
                    if let Some(driver) = task.shared_driver().filter(|it| it.channel.is_some()) {
                        driver.run(block, carried, Some(output))?;
                        task.job = Some(job);
                        return Ok(());
                    }
                }
                let (child, mut driver) = python::spawn(carried, &output)?;
                driver.run(block, carried, is_block.then_some(output))?;
                Task::new(child, Program::Python(driver))
            }
            other => return Err(not_installed(other.as_str())),
        };
        task.job = Some(job);
        task.service = block.service.as_ref().map(|_| block.code.clone());
        self.tasks.push(task);
        Ok(())
    }

    fn task(&mut self, job: Job) -> Option<&mut Task> {
        self.tasks.iter_mut().find(|task| task.job == Some(job))
    }
}

impl Executor for ProcessExecutor {
    fn start(&mut self, job: Job, block: &Block) -> Result<(), String> {
        self.launch(job, block).map_err(not_started)
    }

    fn probe(&mut self, job: Job, probe: &Probe) -> Result<(), String> {
        self.start_probe(job, probe).map_err(not_started)
    }

    fn follow(&mut self, job: Job, input: &Input) -> Result<(), String> {
        self.start_following(job, input).map_err(not_started)
    }

    fn write_file(&mut self, file: &GuestFile) -> io::Result<()> {
        upkeep::write_file(file)
    }

    fn remove_file(&mut self, path: &str) -> io::Result<()> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn provide(&mut self, new: &Provisions) -> io::Result<()> {
        let old = std::mem::replace(&mut self.provided, new.clone());
        for carried in self.surroundings.values_mut().chain([&mut self.carried]) {
            carried.provide(&old.environment, &new.environment);
        }
        provisions::place_files(&old, new)
    }

    fn terminate(&mut self, job: Job) {
        if let Some(task) = self.task(job) {
            task.end(Signal::TERM);
        }
    }

    fn kill(&mut self, job: Job) {
        if let Some(task) = self.task(job) {
            task.end(Signal::KILL);
        }
    }

    fn signal(&mut self, job: Job, signal: i32) {
        if let Some(Task { child, service: Some(code), .. }) = self.task(job) {
            server::signal(child.pid(), code, signal);
        }
    }

    fn next_ended(&mut self) -> Option<(Job, Outcome)> {
        self.ended.pop_front()
    }

    fn save(&mut self, progress: &Progress) -> io::Result<()> {
        if progress.has_results_beyond(&self.load().ok().flatten().unwrap_or_default()) {
            store::flush_work()?;
        }
        store::save(&self.state_directory, progress)
    }

    fn note(&mut self, text: &str) {
        self.output.note(text);
    }
}

impl Drop for ProcessExecutor {
    fn drop(&mut self) {
        self.tasks.iter_mut().for_each(|task| task.end(Signal::KILL));
        let until = Instant::now() + std::time::Duration::from_secs(1);
        while !self.tasks.is_empty() && Instant::now() < until {
            self.ended.clear();
            self.wait(Some(until));
        }
    }
}

/// A block's code, moved down so that its line numbers are those of the Markdown file.
fn numbered(block: &Block) -> String {
    // No unit file has more lines than this.
    "\n".repeat(block.line.clamp(1, 256 << 10) as usize) + &block.code
}

fn not_installed(program: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, format!("{program} is not installed"))
}

fn not_started(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::Unsupported => error.to_string(),
        _ => format!("cannot start: {error}"),
    }
}

fn not_carried(error: io::Error) -> Outcome {
    Err(format!("cannot carry its exports: {error}"))
}
