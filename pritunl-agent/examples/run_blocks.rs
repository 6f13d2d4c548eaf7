//! Runs a shell block and a Python block on this machine, with no guest and no host.

use std::io::{self, Write};
use std::time::Instant;

use pritunl_agent::guest::ProcessExecutor;
use pritunl_agent::{Assignment, Engine};
use pritunl_spec::{Block, Language, Phase};

fn main() -> io::Result<()> {
    let blocks = vec![
        Block::new(Language::Shell, Phase::Initial, "export kernel=$(uname -r)").with_line(3),
        Block::new(Language::Python, Phase::Reload, "print(os.environ['kernel'])").with_line(7),
    ];
    let state = tempfile::tempdir()?;
    let executor = ProcessExecutor::new(state.path());
    let saved = executor.load()?;
    let assignment = Assignment::new(1, "first", blocks, Default::default());

    let mut engine = Engine::boot(executor, saved, assignment, Instant::now());
    while engine.status().busy {
        let deadline = engine.deadline();
        for line in engine.executor_mut().wait(deadline) {
            writeln!(io::stdout(), "{}: {}", line.source, line.text)?;
        }
        engine.advance(Instant::now());
    }
    writeln!(io::stdout(), "healthy: {}", engine.status().is_healthy())
}
