//! Gets one revision of a git repository.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub(super) struct Checkout {
    pub(super) folder: TempDir,
    /// The URL without any login, and the commit.
    pub(super) origin: String,
}

/// `SCHEME://...`, or `USER@HOST:PATH`.
pub(crate) fn is_url(text: &str) -> bool {
    text.contains("://")
        || text.split_once(':').is_some_and(|it| it.0.contains('@') && !it.0.contains('/'))
}

impl Checkout {
    pub(super) fn of(url: &str, revision: Option<&str>) -> Result<Self> {
        let (folder, shown) = (tempfile::tempdir()?, without_login(url));
        // A link in somebody's repository must not lead to this user's files.
        let options = ["--quiet", "--no-checkout", "--config=core.symlinks=false", "--", url];
        git(Command::new("git").arg("clone").args(options).arg(folder.path()))
            .with_context(|| format!("cannot clone {shown}"))?;
        let revision = revision.unwrap_or("HEAD");
        let find = |name: String| {
            let name = format!("{name}^{{commit}}");
            git(inside(folder.path()).args(["rev-parse", "--verify", "--end-of-options", &name]))
        };
        let commit = find(format!("origin/{revision}")).or_else(|_| find(revision.to_owned())).ok();
        let commit =
            commit.with_context(|| format!("{shown} has no branch, tag or commit `{revision}`"))?;
        git(inside(folder.path()).args(["checkout", "--quiet", "--detach", &commit]))?;
        Ok(Self { folder, origin: format!("{shown} at {commit:.12}") })
    }
}

fn inside(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder);
    command
}

fn git(command: &mut Command) -> Result<String> {
    // A hook of git's, for one, has these set for its own repository.
    let command =
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = command.output().context("cannot run `git`; install it")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(crate) fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

#[test]
fn a_login_is_left_out_of_the_origin() {
    assert_eq!(without_login("https://me:p@ss@git.example/a@b.git"), "https://git.example/a@b.git");
    assert!(is_url("git@git.example:a.git") && is_url("file:///a") && !is_url("./a@b:c"));
}
