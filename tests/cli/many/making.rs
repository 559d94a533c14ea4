//! A worktree is made as `git worktree add` makes it, and is not whole until Git has finished.

use serde_json::json;

use super::{is_empty, launch, patch, path, project, run, side_directory};
use crate::support::{Sandbox, wait_until};

/// Makes every checkout stop at the file `notes`, until the gate `checkout` opens.
fn stall_checkouts(sandbox: &Sandbox) {
    sandbox.shell(
        "echo 'notes filter=slow' > .gitattributes && git add . && git commit -qm Filter &&
        git config filter.slow.smudge 'touch $HOME/smudging; gate checkout; cat'",
    );
}

fn hook(sandbox: &Sandbox, repository: &str, body: &str) {
    let script = sandbox.script("hook", body);
    std::fs::rename(script, sandbox.path(&format!("{repository}/.git/hooks/post-checkout")))
        .unwrap();
}

#[test]
fn a_worktree_that_is_being_checked_out_has_no_diff() {
    let sandbox = project();
    stall_checkouts(&sandbox);
    let id = launch(&sandbox, "--worktree", "echo new > file");
    wait_until("the checkout has begun", || sandbox.path("smudging").exists());
    sandbox.run(["diff", "--json", &id]).error(5, "diff_unavailable");
    assert_eq!(sandbox.run(["diff", &id]).exits(5).text(), "");
    sandbox.open("checkout");
    assert_eq!(sandbox.ok(["await", &id])["workspace"]["changed_files"], json!(["file"]));
}

#[test]
fn a_worktree_whose_maker_was_killed_has_no_diff_and_is_cleared_away() {
    let sandbox = project();
    stall_checkouts(&sandbox);
    let id = launch(&sandbox, "--worktree", "echo new > file");
    wait_until("the checkout has begun", || sandbox.path("smudging").exists());
    sandbox.kill_owner(&id);
    sandbox.run(["diff", "--json", &id]).error(5, "diff_unavailable");
    assert_eq!(sandbox.run(["await", &id]).json["ok"], false);
    sandbox.run(["diff", "--json", &id]).error(5, "diff_unavailable");

    sandbox.open("checkout");
    wait_until("a later owner has cleared it away", || {
        run(&sandbox, "", "true").run().success();
        is_empty(&side_directory(&sandbox, "worktrees"))
    });
    assert_eq!(
        sandbox.shell("git branch; git worktree list | wc -l").replace(' ', ""),
        "*main\n1\n"
    );
}

#[test]
fn a_shared_core_worktree_leads_neither_agentctl_nor_the_work_to_the_users_checkout() {
    let sandbox = project();
    sandbox.shell("git config core.worktree \"$PWD\" && git config extensions.worktreeConfig true");
    sandbox.shell("echo mine >> notes");
    let done = run(&sandbox, "--worktree", "git reset -q --hard && echo new > file").run().result();
    assert_eq!(sandbox.read("project/notes"), "first\nmine\n");
    assert_eq!(done["workspace"]["changed_files"], json!(["file"]));
}

#[test]
fn settings_and_branches_that_git_copes_with_do_not_stop_a_worktree() {
    for setting in [
        "git clone -q . ../library && git -c protocol.file.allow=always submodule -q add $HOME/library sub &&
            git commit -qm Add && git config submodule.recurse true",
        "git branch agentctl",
        "git config core.splitIndex true && git update-index --split-index",
        "git config --global safe.bareRepository explicit",
        "git config core.logAllRefUpdates false",
    ] {
        let sandbox = project();
        sandbox.shell(setting);
        let done = run(&sandbox, "--worktree", "echo more >> notes").run().result();
        assert_eq!(done["workspace"]["changed_files"], json!(["notes"]), "{setting}");
    }
}

#[test]
fn a_repository_that_only_safe_directory_trusts_gets_a_worktree() {
    let sandbox = project();
    // Git's own switch for tests. agentctl's private Git directory is never asked who owns it.
    let as_stranger =
        |script| run(&sandbox, "--worktree", script).env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    assert_eq!(as_stranger("true").run().json["ok"], false);
    sandbox.shell("git config --global safe.directory \"$PWD\"");
    assert_eq!(
        as_stranger("echo > file").run().result()["workspace"]["changed_files"],
        json!(["file"])
    );
    assert_eq!(as_stranger("true").run().result()["workspace"]["removed"], true);
}

#[test]
fn the_post_checkout_hook_gets_gits_arguments_and_what_it_makes_is_no_change() {
    let sandbox = project();
    hook(&sandbox, "project", "echo \"$@\" > $HOME/arguments; echo made > by-hook");
    let done = run(&sandbox, "--worktree", "cat by-hook > file").run().result();
    let head = sandbox.shell("git rev-parse HEAD");
    assert_eq!(sandbox.read("arguments"), format!("{} {} 1\n", "0".repeat(40), head.trim()));
    assert_eq!(done["workspace"]["changed_files"], json!(["file"]));
    assert_eq!(run(&sandbox, "--worktree", "true").run().result()["workspace"]["removed"], true);
}

#[test]
fn a_post_checkout_hook_that_fails_is_a_warning() {
    let sandbox = project();
    hook(&sandbox, "project", "echo 'cannot find node_modules' >&2; exit 127");
    let ran = run(&sandbox, "--worktree", "echo new > file").run();
    assert_eq!(ran.result()["workspace"]["changed_files"], json!(["file"]));
    assert_eq!(ran.warnings(), ["checkout_hook_failed"]);
    assert!(ran.text().contains("127: cannot find node_modules"), "{ran:?}");
}

#[test]
fn a_checkout_that_fails_leaves_nothing_and_spares_a_branch_that_is_not_ours() {
    let sandbox = project();
    launch(&sandbox, "--max-parallel 1", "gate go");
    let id = launch(&sandbox, "--max-parallel 1 --worktree --branch taken", "true");
    sandbox.shell("git branch taken");
    sandbox.open("go");
    assert!(sandbox.run(["await", &id]).exits(11).text().contains("the branch taken exists"));

    stall_checkouts(&sandbox);
    sandbox.shell("git config filter.slow.smudge false; git config filter.slow.clean cat; git config filter.slow.required true");
    run(&sandbox, "--worktree", "true").run().exits(11);
    assert_eq!(sandbox.shell("git branch"), "* main\n  taken\n");
    wait_until("nothing is left", || is_empty(&side_directory(&sandbox, "worktrees")));
}

#[test]
fn a_sparse_worktree_is_sparse_and_goes_if_nothing_was_done() {
    for flag in ["--no-sparse-index", "--sparse-index"] {
        let sandbox = project();
        sandbox.shell(&format!("git sparse-checkout set {flag} docs"));
        let done = run(&sandbox, "--worktree", "ls").run().result();
        assert_eq!(done["outcome"]["content"]["text"], "notes\n");
        assert!(done["workspace"]["removed"] == true && !path(&done).exists(), "{done:#}");
        assert_eq!(sandbox.shell("git branch"), "* main\n");
        wait_until("its files are deleted", || is_empty(&side_directory(&sandbox, "worktrees")));
    }
}

#[test]
fn a_slow_hook_holds_up_no_other_launch_and_not_its_own_deadline() {
    let sandbox = project();
    sandbox.shell("git clone -q . ../other");
    hook(&sandbox, "project", "mkdir $HOME/hooked || exit 0; gate never");
    launch(&sandbox, "--worktree", "true");
    wait_until("the hook runs", || sandbox.path("hooked").exists());
    run(&sandbox, "--worktree --cwd ../other", "true").run().success();
    run(&sandbox, "--worktree", "true").run().success();

    // Git runs this one while it makes the branch, before agentctl lets the repository go.
    let script = sandbox.script("hook", "touch $HOME/branching; gate never");
    std::fs::rename(script, sandbox.path("project/.git/hooks/reference-transaction")).unwrap();
    let stalled = launch(&sandbox, "--worktree", "true");
    wait_until("that hook runs", || sandbox.path("branching").exists());
    run(&sandbox, "--worktree --cwd ../other", "true").run().success();
    for flags in ["--worktree --timeout 1s", "--worktree --timeout 1s --max-parallel 1"] {
        let id = launch(&sandbox, flags, "true");
        assert_eq!(sandbox.wait_for_end(&id)["started_at"], json!(null));
    }
    assert_eq!(sandbox.ok(["status", &stalled])["terminal_at"], json!(null));
}

#[test]
fn what_a_filter_strips_keeps_its_worktree_and_is_named() {
    let sandbox = project();
    sandbox.shell(
        "git config filter.strip.clean 'grep -v ^output' && echo 'book filter=strip' > .gitattributes &&
        echo cell > book && git add . && git commit -qm Book",
    );
    assert_eq!(run(&sandbox, "--worktree", "true").run().result()["workspace"]["removed"], true);
    for (script, changed) in [
        ("echo output >> book && git add -A", json!([])),
        ("echo output >> book && echo more >> book", json!(["book"])),
    ] {
        let done = run(&sandbox, "--worktree", script).run().result();
        assert!(std::fs::read_to_string(path(&done).join("book")).unwrap().contains("output"));
        assert_eq!(done["workspace"]["changed_files"], changed);
        assert_eq!(done["workspace"]["not_in_diff"], json!(["book"]));
        assert!(!patch(&sandbox, &done).contains("output"));
    }
}

#[test]
fn a_worktree_without_a_baseline_still_has_an_exact_diff() {
    let sandbox = project();
    let done = run(
        &sandbox,
        "--worktree",
        "echo more >> notes; git commit -qam More; rm src/old; echo > new",
    );
    let done = done.run().result();
    let with_baseline = patch(&sandbox, &done);
    // So it is with the worktrees of an earlier release.
    std::fs::remove_dir_all(path(&done).with_extension("baseline")).unwrap();
    std::fs::write(path(&done).join("new"), "later\n").unwrap();
    let without = patch(&sandbox, &done);
    assert_eq!(with_baseline.matches("diff --git").count(), 3);
    assert!(without.matches("diff --git").count() == 3 && without.contains("+later"), "{without}");

    // That release made the directory first, and checked the files out afterwards.
    sandbox.shell(&format!(
        "cd {} && rm -r notes $(git rev-parse --git-path index)",
        path(&done).display()
    ));
    assert_eq!(patch(&sandbox, &done), with_baseline);
}
