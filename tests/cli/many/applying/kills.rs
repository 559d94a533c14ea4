//! `apply` and `discard`, killed before each call that another process could notice.

use super::*;
use crate::support::tracer::{Fate, Kind, Syscall};

const SCRIPT: &str = "sed s/^9$/nine/ list > new; mv new list; rm -r src; echo file > src
rm notes; mkdir notes; echo inside > notes/a; git add notes; git commit -qm Part";
const FILES: &str = "find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort
git log --format=%T; git ls-files --stage; ls .git | grep agentctl; true";

/// Runs `command` again and again from the same start. Each run is killed one step later, until
/// one gets to its end. Only the steps that `counts` accepts are numbered.
fn at_each_step(
    sandbox: &Sandbox,
    command: &[&str],
    kills_watchdog: bool,
    counts: impl Fn(&Syscall) -> bool,
    mut afterwards: impl FnMut(),
) {
    sandbox.shell("cd; mkdir start; cp -a project .local start");
    for fatal in 0.. {
        let mut steps = 0;
        let ran = sandbox.agentctl(command).trace(|call| {
            if call.process == 0 && counts(call) {
                steps += 1;
            }
            let is_victim = call.process == 0 || kills_watchdog;
            if steps > fatal && is_victim { Fate::Kill } else { Fate::Proceed }
        });
        afterwards();
        if ran.code == 0 {
            return assert!(fatal > 5, "only {fatal} steps were found");
        }
        sandbox.shell("cd; rm -rf project .local; cp -a start/project start/.local .");
    }
}

/// Returns the work, and the files before and after it is applied.
fn prepare(sandbox: &Sandbox, flags: &[&str]) -> (String, [String; 2]) {
    let id = work(sandbox, "", SCRIPT);
    sandbox.shell(&replace(1, "mine"));
    crate::support::wait_for("its owner has gone", || (!sandbox.has_owner(&id)).then_some(()));
    let before = sandbox.shell(FILES);
    sandbox.shell("cd; mkdir spare; cp -a project .local spare");
    sandbox.ok([&["apply", &id], flags].concat());
    let after = sandbox.shell(FILES);
    sandbox.shell("cd; rm -rf project .local; mv spare/project spare/.local .");
    (id, [before, after])
}

/// Counts the renames and the like from the first sync on, which is that of the first note.
fn once_writing() -> impl Fn(&Syscall) -> bool {
    let has_begun = std::cell::Cell::new(false);
    move |call| {
        has_begun.set(call.kind == Kind::Sync || (has_begun.get() && call.ordinal > 0));
        has_begun.get() && call.kind == Kind::Link
    }
}

fn is_whole_after_each_kill(flags: &[&str], kills_watchdog: bool) {
    let sandbox = listed();
    let (id, [before, after]) = prepare(&sandbox, flags);
    let apply = [&["apply", &id], flags].concat();
    let mut seen = [0, 0];
    at_each_step(&sandbox, &apply, kills_watchdog, once_writing(), || {
        if kills_watchdog {
            sandbox.ok(["reconcile"]);
        }
        let files = sandbox.shell(FILES);
        assert!(files == before || files == after, "half applied:\n{files}");
        seen[usize::from(files == after)] += 1;
        if files == before {
            sandbox.ok(&apply);
            assert_eq!(sandbox.shell(FILES), after);
        }
        assert_nothing_is_left(&sandbox);
    });
    assert!(seen[0] > 5 && seen[1] > 5, "{seen:?}");
}

#[test]
fn a_killed_apply_leaves_all_of_the_changes_or_none_without_another_command() {
    is_whole_after_each_kill(&[], false);
}

#[test]
#[ignore = "takes a minute"]
fn exhaustive_reconcile_makes_a_commit_whole_when_the_watchdog_is_killed_too() {
    is_whole_after_each_kill(&["--commit"], true);
}

#[test]
fn a_killed_discard_or_restore_loses_nothing() {
    for command in [&["discard"][..], &["data", "restore"]] {
        let sandbox = listed();
        let id = work(&sandbox, "", SCRIPT);
        crate::support::wait_for("its owner has gone", || (!sandbox.has_owner(&id)).then_some(()));
        let worktree = path(&sandbox.ok(["status", &id])).to_owned();
        let describe =
            format!("cd {}; git status -sb; git log --format=%T; cat list", worktree.display());
        let before = sandbox.shell(&describe);
        if command != ["discard"] {
            sandbox.ok(["discard", &id]);
        }
        let command = [command, &[&id]].concat();
        at_each_step(
            &sandbox,
            &command,
            true,
            |call| call.kind == Kind::Link,
            || {
                sandbox.ok(["reconcile"]);
                sandbox.ok(["data", "restore", &id]);
                assert_eq!(sandbox.shell(&describe), before);
            },
        );
    }
}
