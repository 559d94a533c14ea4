//! Pools, retries, close policy and worktrees.

mod applying;
mod cancelling;
mod closing;
mod exact_patches;
mod following;
mod hostile_checkouts;
mod including;
mod lending;
mod limits;
mod making;
mod pending_changes;
mod pools;
mod retries;
mod worktree_history;
mod worktrees;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Call, Sandbox};

/// The launch of a shell script with these flags, which are parted by spaces.
fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Call {
    sandbox.agentctl(
        ["run"].into_iter().chain(flags.split_whitespace()).chain(["--", "sh", "-c", script]),
    )
}

#[track_caller]
fn launch(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    run(sandbox, &format!("--detach {flags}"), script).run().id()
}

#[track_caller]
fn delegate(sandbox: &Sandbox, flags: &str) -> String {
    sandbox
        .run(
            ["delegate", "--detach", "--harness", "claude", "Go."]
                .into_iter()
                .chain(flags.split_whitespace()),
        )
        .id()
}

/// The ID of the execution with this name, once there is one.
#[track_caller]
fn named(sandbox: &Sandbox, name: &str) -> String {
    let find =
        || sandbox.ok(["recent", "--name", name])["executions"][0]["id"].as_str().map(String::from);
    crate::support::wait_for(&format!("{name} is launched"), find)
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    choose_git(&sandbox);
    sandbox.repository();
    sandbox
}

/// `TEST_GIT` may name another `git` than the system's, such as the oldest that agentctl supports.
fn choose_git(sandbox: &Sandbox) {
    if let Some(git) = std::env::var_os("TEST_GIT") {
        std::fs::create_dir(sandbox.path("later")).unwrap();
        std::os::unix::fs::symlink(git, sandbox.path("later/git")).unwrap();
    }
}

/// The top of the checkout in which an execution ran.
fn path(execution: &Value) -> &Path {
    execution["workspace"]["path"].as_str().unwrap().as_ref()
}

/// Runs a script as an agent's turn, and returns the execution once it has been collected.
#[track_caller]
fn turn(sandbox: &Sandbox, flags: &str, script: &str) -> Value {
    sandbox.claude(&format!("set -e\n{script}\necho Done."), "echo Done.");
    sandbox.ok(["await", &delegate(sandbox, flags)])
}

#[track_caller]
fn patch(sandbox: &Sandbox, execution: &Value) -> String {
    sandbox.run(["diff", execution["id"].as_str().unwrap()]).success().text()
}

fn side_directory(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.journal().side_files().root().join(name)
}

fn is_empty(directory: &Path) -> bool {
    directory.read_dir().into_iter().flatten().next().is_none()
}
