//! Runs the tests that need KVM, in as many rigs as there are processors.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::rig;

/// Each rig may come to use several GiB.
const MAX_RIGS: usize = 4;

/// `target` names a test program, and `options` are libtest's, to choose among its tests.
pub(crate) struct Suite<'a> {
    pub(crate) target: &'a str,
    pub(crate) options: &'a [&'a str],
}

pub(crate) fn run(shell: &Shell, suites: &[Suite<'_>]) -> Result<()> {
    rig::prepare(shell)?;
    let rigs = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_RIGS);
    let mut shares = Vec::new();
    for &Suite { target, options } in suites {
        let program = build(shell, target)?;
        let listing = cmd!(shell, "{program} --list {options...}").read()?;
        let tests: Vec<_> = listing.lines().filter_map(|it| it.strip_suffix(": test")).collect();
        ensure!(!tests.is_empty(), "{target} has no such tests");
        for first in 0..rigs.min(tests.len()) {
            let names = tests.iter().skip(first).step_by(rigs).map(|it| (*it).to_owned());
            shares.push((program.clone(), names.collect::<Vec<_>>()));
        }
    }

    let (shares, xtask) = (Mutex::new(shares.into_iter()), env::current_exe()?);
    let work = |shell: Shell| -> Result<bool> {
        let mut passed = true;
        let next = || shares.lock().ok()?.next();
        while let Some((program, names)) = next() {
            let options = ["--test-threads=1", "--include-ignored", "--exact"];
            let run = cmd!(shell, "{xtask} rig -- {program} {options...} {names...}");
            let output = run.ignore_status().output()?;
            io::stdout().write_all(&[output.stderr, output.stdout].concat())?;
            passed &= output.status.success();
        }
        Ok(passed)
    };
    thread::scope(|scope| {
        let workers = (0..rigs).map(|_| shell.clone()).map(|shell| scope.spawn(|| work(shell)));
        Vec::from_iter(workers).into_iter().try_for_each(|worker| {
            ensure!(worker.join().ok().context("a worker panicked")??, "tests failed in the rig");
            Ok(())
        })
    })
}

fn build(shell: &Shell, target: &str) -> Result<PathBuf> {
    let format = "--message-format=json-render-diagnostics";
    let messages = cmd!(shell, "cargo test --locked --workspace --no-run {format} --test {target}");
    let messages = messages.read()?;
    let mut messages = messages.lines().flat_map(serde_json::from_str::<serde_json::Value>);
    let program = messages.find_map(|it| {
        it["executable"].as_str().filter(|_| it["target"]["name"] == target).map(PathBuf::from)
    });
    program.with_context(|| format!("cargo built no {target}"))
}
