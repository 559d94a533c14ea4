//! `apply` and `discard`, killed before each call that another process could notice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::*;
use crate::support::tracer::{Fate, Kind, Syscall};

const SCRIPT: &str = "sed s/^9$/nine/ list > new; mv new list; rm -r src; echo file > src
rm notes; mkdir notes; echo inside > notes/a; git add notes; git commit -qm Part";
const FILES: &str = "find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort
git log --format=%T; git ls-files --stage; ls .git | grep agentctl; true";

/// The names in the checkout, in its Git directory and beside the worktree, down to `depth`.
fn names_under(directory: &Path, depth: usize) -> BTreeSet<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let with_children = |path: PathBuf| {
        let is_of_interest = depth > 1 && !path.ends_with("objects") && !path.ends_with("hooks");
        let children = if is_of_interest { names_under(&path, depth - 1) } else { BTreeSet::new() };
        children.into_iter().chain([path])
    };
    entries.flat_map(with_children).collect()
}

/// Runs `command` again and again from the same start. Each run meets its `fate` one step later,
/// until one gets to its end. A step is whatever adds, moves or removes one of the names above.
fn at_each_step(
    sandbox: &Sandbox,
    command: &[&str],
    fate: impl Fn(&Syscall, bool) -> Fate,
    mut afterwards: impl FnMut(),
) {
    let worktrees = side_directory(sandbox, "worktrees");
    let names = || [names_under(&sandbox.path("project"), 3), names_under(&worktrees, 2)];
    sandbox.shell("cd; mkdir start; cp -a project .local start");
    for fatal in 1.. {
        let mut latest = names();
        let mut steps = 0;
        sandbox.agentctl(command).trace(|call| {
            if steps >= fatal {
                return fate(call, false);
            }
            if call.process == 0 && call.kind == Kind::Link {
                let now = names();
                steps += usize::from(now != latest);
                latest = now;
            }
            if steps == fatal { fate(call, true) } else { Fate::Proceed }
        });
        afterwards();
        if steps < fatal {
            return assert!(fatal > 5, "only {fatal} steps were found");
        }
        sandbox.shell("cd; rm -rf project .local; cp -a start/project start/.local .");
    }
}

/// The second argument of a fate says whether this is the first call to meet it.
fn kill_the_command(_: &Syscall, is_first: bool) -> Fate {
    if is_first { Fate::Kill } else { Fate::Proceed }
}

fn kill_its_watchdog_too(_: &Syscall, _: bool) -> Fate {
    Fate::Kill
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

fn is_whole_after_each_kill(flags: &[&str], kills_watchdog: bool) {
    let sandbox = listed();
    let (id, [before, after]) = prepare(&sandbox, flags);
    let apply = [&["apply", &id], flags].concat();
    let mut seen = [0, 0];
    let fate = if kills_watchdog { kill_its_watchdog_too } else { kill_the_command };
    at_each_step(&sandbox, &apply, fate, || {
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
        at_each_step(&sandbox, &command, kill_the_command, || {
            sandbox.ok(["reconcile"]);
            sandbox.ok(["data", "restore", &id]);
            assert_eq!(sandbox.shell(&describe), before);
        });
    }
}

/// Stops at the moment when `list` has been replaced and other files have not.
fn halfway(
    sandbox: &Sandbox,
    id: &str,
    mut fate: impl FnMut(&Syscall) -> Fate,
) -> crate::support::Ran {
    let mut is_halfway = false;
    sandbox.agentctl(["apply", id]).trace(|call| {
        let list = std::fs::read_to_string(sandbox.path("project/list")).unwrap_or_default();
        is_halfway |= call.process == 0 && list.contains("nine");
        if is_halfway { fate(call) } else { Fate::Proceed }
    })
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_file_that_cannot_be_replaced_undoes_the_others() {
    let sandbox = listed();
    let (id, [before, _]) = prepare(&sandbox, &[]);
    let mut error = Some(Fate::Return(-nix::libc::EACCES as isize));
    halfway(&sandbox, &id, |_| error.take().unwrap_or(Fate::Proceed)).error(70, "system_error");
    assert_eq!(sandbox.shell(FILES), before);
}

#[test]
fn a_late_recovery_keeps_what_the_user_has_edited_meanwhile() {
    let sandbox = listed();
    let (id, _) = prepare(&sandbox, &[]);
    halfway(&sandbox, &id, |_| Fate::Kill);
    sandbox.shell("echo later >> list");
    sandbox.ok(["reconcile"]);
    assert_eq!(sandbox.shell("tail -1 list; head -1 list.before-apply"), "later\nmine\n");
    assert_eq!(status(&sandbox), " M list\n?? list.before-apply\n");
}
