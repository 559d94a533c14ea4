//! What becomes of a worktree's patch and branch when the work, or the user, moves commits about.

use serde_json::{Value, json};

use super::{patch, path, project, run, turn};
use crate::support::Sandbox;

const UPSTREAM_MOVES: &str =
    "(cd $HOME/project && echo theirs > upstream && git add . && git commit -qm Upstream)";
const OWN_COMMIT: &str = "echo own > own && git add . && git commit -qm Own";

#[test]
fn the_patch_of_work_that_took_in_upstream_has_only_its_own_changes() {
    for taking in
        ["git rebase -q main", "git merge -q --no-edit main", "git pull -q --rebase . main"]
    {
        let sandbox = project();
        let script = format!("{OWN_COMMIT} && {UPSTREAM_MOVES} && {taking} && echo more >> notes");
        let done = run(&sandbox, "--worktree", &script).run().result();
        let workspace = &done["workspace"];
        assert_eq!(workspace["changed_files"], json!(["notes", "own"]), "{taking}");
        assert_eq!(workspace["base"], sandbox.shell("git rev-parse main").trim());
        let (id, copy) = (done["id"].as_str().unwrap(), path(&done).display());
        sandbox.shell(&format!("agentctl diff {id} | git apply && diff -r -x .git . {copy}"));
    }
}

#[test]
fn its_own_commits_stay_in_the_patch_once_merged_and_so_do_its_helpers() {
    let sandbox = project();
    let helper = "git branch helper $(git commit-tree -p HEAD -m Help \
        $(printf '100644 blob %s\\thelp\\n' $(echo help | git hash-object -w --stdin) | { git ls-tree HEAD; cat; } | git mktree))";
    let script = format!("{helper} && git merge -q helper && {OWN_COMMIT}");
    let done = run(&sandbox, "--worktree --branch feature", &script).run().result();
    assert_eq!(done["workspace"]["changed_files"], json!(["help", "own"]));

    let before = patch(&sandbox, &done);
    sandbox.shell("git merge -q feature");
    assert!(before.contains("+own") && patch(&sandbox, &done) == before);
}

#[test]
fn the_result_names_the_branch_that_has_the_work() {
    let sandbox = project();
    for (moving, branch) in
        [("git checkout -qb fix", json!("fix")), ("git checkout -q --detach", json!(null))]
    {
        let done = run(&sandbox, "--worktree", &format!("{moving} && {OWN_COMMIT}")).run().result();
        assert_eq!(done["workspace"]["branch"], branch);
        assert_eq!(done["workspace"]["changed_files"], json!(["own"]));
    }
}

/// Runs `script` as a first turn, lets the user do `then` in the checkout, and continues.
fn continued_after(script: &str, then: &str) -> (Sandbox, Value) {
    let sandbox = project();
    let first = turn(&sandbox, "--worktree --branch feature", script);
    sandbox.shell(&format!("copy={}; {then}", path(&first).display()));
    sandbox.script("resumed-turn", "cat own; echo more >> notes");
    let next = sandbox.run(["continue", first["id"].as_str().unwrap(), "More."]).json;
    (sandbox, next)
}

#[test]
fn a_turn_whose_worktree_was_merged_and_removed_starts_with_its_own_work() {
    let remove = "git worktree remove --force $copy && git branch -qD feature";
    let commit_for_it = "git -C $copy add . && git -C $copy commit -qm Own";
    for (script, merge, changed) in [
        (OWN_COMMIT, "git merge -q feature".into(), json!(["notes"])),
        (
            OWN_COMMIT,
            "git merge -q --squash feature && git commit -qm Squashed".into(),
            json!(["notes", "own"]),
        ),
        ("echo own > own", format!("{commit_for_it} && git merge -q feature"), json!(["notes"])),
    ] {
        let (_sandbox, next) = continued_after(script, &format!("{merge} && {remove}"));
        assert_eq!(next["result"]["outcome"]["content"]["text"], "own", "{merge}: {next:#}");
        assert_eq!(next["result"]["workspace"]["changed_files"], changed, "{merge}");
    }
}

#[test]
fn a_turn_whose_uncommitted_work_went_with_its_worktree_is_refused() {
    for then in [
        "git worktree remove --force $copy",
        "rm -rf $copy && git worktree prune && git branch -qD feature",
    ] {
        let (sandbox, next) = continued_after("echo own > own", then);
        assert!(
            next["ok"] == false && next.to_string().contains("no commit is known to have"),
            "{next:#}"
        );
        assert_eq!(sandbox.turns().len(), 1);
    }
}

#[test]
fn a_commit_that_no_branch_has_keeps_its_worktree_although_the_user_keeps_no_reflogs() {
    let sandbox = project();
    sandbox.shell("git config core.logAllRefUpdates false");
    let script = format!("git checkout -q --detach && {OWN_COMMIT} && git checkout -q feature");
    let done = run(&sandbox, "--worktree --branch feature", &script).run().result();
    assert!(path(&done).exists());
    assert!(sandbox.shell(&format!("git -C {} reflog", path(&done).display())).contains("Own"));
}
