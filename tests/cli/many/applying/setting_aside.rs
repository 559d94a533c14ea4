//! What becomes of a worktree after `apply` or `discard`, and how it comes back.

use super::*;

/// Leaves something in each place where Git keeps work: a branch, a reflog, the index and the disk.
const EVERYWHERE: &str =
    "echo left > left; git add .; git commit -qm Left; git reset -q --hard HEAD~
echo one > one; git add .; git commit -qm One; echo staged > notes; git add notes
echo unstaged > notes; echo ignored > build.log";
const DESCRIBE: &str =
    "git branch --show-current; git log --format=%s; git show :notes HEAD@{2}:left
cat notes build.log; git status -s; git fsck --no-dangling";

#[test]
fn a_discarded_worktree_comes_back_whole_even_after_git_has_pruned() {
    // Where there is one, the state is on another file system than the repository.
    let other_disk = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let sandbox = listed();
    sandbox.shell(&format!("mkdir ~/.local; ln -s {} ~/.local/state", other_disk.path().display()));
    let id = work(&sandbox, "--label junk", EVERYWHERE);
    let worktree = path(&sandbox.ok(["status", &id])).to_owned();
    let describe = || sandbox.shell(&format!("set -e; cd {}; {DESCRIBE}", worktree.display()));
    let before = describe();
    assert_eq!(statuses(&sandbox.ok(["discard", "--label", "junk", "--plan"])), ["discarded"]);
    assert_eq!(describe(), before);

    let discarded = sandbox.run(["discard", "--label", "junk"]);
    assert_nothing_is_left(&sandbox);
    assert_eq!(status(&sandbox), "");
    sandbox.run(["apply", &id]).error(8, "changes_discarded");
    sandbox.shell("git reflog expire --expire=now --all; git gc -q --prune=now");

    sandbox.run_argv(&discarded.json["next_actions"][0]["argv"]).success();
    assert_eq!(describe(), before);
    sandbox.ok(["apply", "--label", "junk"]);
    assert_eq!(status(&sandbox), " M notes\n?? one\n");
}

#[test]
fn a_branch_that_is_the_users_is_neither_deleted_nor_replaced() {
    let sandbox = listed();
    let detached = work(&sandbox, "--branch taken", "git checkout -q --detach; echo one > one");
    sandbox.shell("git worktree add -q ~/mine taken");
    sandbox.ok(["discard", &detached]);
    sandbox.shell("git rev-parse --verify taken");

    let id = work(&sandbox, "--branch fix", EVERYWHERE);
    sandbox.ok(["discard", &id]);
    sandbox.shell("git branch fix");
    sandbox.run(["data", "restore", &id]).error(8, "branch_exists");
    sandbox.ok(["reconcile"]);
    sandbox.shell("git branch -m fix mine");
    sandbox.ok(["data", "restore", &id]);
}

#[test]
fn a_locked_worktree_stays_until_it_is_unlocked() {
    let sandbox = listed();
    let id = work(&sandbox, "", "echo one > one; git worktree lock .");
    assert_eq!(sandbox.run(["apply", &id]).success().warnings(), ["worktree_not_set_aside"]);
    sandbox.shell(&format!("git worktree unlock {id}"));
    sandbox.ok(["reconcile"]);
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_worktree_is_kept_for_seven_days_or_until_a_cleanup() {
    let sandbox = listed();
    let [old, young, later] = [(); 3].map(|()| work(&sandbox, "", EDIT));
    sandbox.ok(["discard", &old, &young]);
    let backdate = |id: &str, hours: u64| {
        let note = side_directory(&sandbox, "worktrees").join(format!("{id}.aside/note"));
        let mut content: Value = serde_json::from_slice(&std::fs::read(&note).unwrap()).unwrap();
        let age = std::time::Duration::from_hours(hours);
        content["set_aside_at"] = json!(agentctl_journal::internal::now().before(age));
        std::fs::write(note, content.to_string()).unwrap();
    };
    backdate(&old, 7 * 24 + 1);
    backdate(&young, 7 * 24 - 1);
    sandbox.ok(["reconcile"]);
    let kept = || column(&sandbox.ok(["data", "inventory"])["set_aside"], "execution_id");
    assert_eq!(kept(), [young.as_str()]);
    sandbox.run(["data", "restore", &old]).error(3, "not_set_aside");

    // A cleanup deletes only what its plan has shown.
    let plan = sandbox.ok(["data", "cleanup", "--before", "0s", "--plan"]);
    assert_eq!(column(&plan["set_aside"], "execution_id"), [young.as_str()]);
    sandbox.ok(["discard", &later]);
    let clean = |plan: &Value| {
        let digest = plan["plan_digest"].as_str().unwrap();
        sandbox.ok(["data", "cleanup", "--before", "0s", "--apply", "--plan-digest", digest])
    };
    assert_eq!(clean(&plan)["removed_worktrees"], 1);
    assert_eq!(kept(), [later.as_str()]);
    clean(&sandbox.ok(["data", "cleanup", "--before", "0s", "--plan"]));
    assert!(is_empty(&side_directory(&sandbox, "worktrees")));
}

#[test]
fn a_worktree_with_only_ignored_new_files_is_set_aside_by_itself() {
    let sandbox = listed();
    let ran = run(&sandbox, "--worktree", "echo built > build.log").run();
    assert_eq!(ran.warnings(), ["worktree_set_aside"]);
    assert_nothing_is_left(&sandbox);
    sandbox.ok(["data", "restore", &ran.id()]);
    assert_eq!(std::fs::read(path(&ran.result()).join("build.log")).unwrap(), b"built\n");
}

#[test]
fn a_later_turn_gets_its_worktree_back_and_only_its_own_changes_are_applied() {
    for flags in [&[][..], &["--commit"]] {
        let sandbox = listed();
        let first = turn(&sandbox, "--worktree", &format!("{EDIT}; echo cached > build.log"));
        let id = first["id"].as_str().unwrap();
        let apply = [&["apply", id], flags].concat();
        sandbox.ok(&apply);
        sandbox.claude(
            "false",
            "grep cached build.log && rm added && sed s/nine/neun/ list > new && mv new list",
        );
        sandbox.ok(["continue", id, "Again."]);
        assert_eq!(sandbox.ok(&apply)["tasks"][0]["files"], json!(["added", "list"]));
        assert_eq!(sandbox.shell("test ! -e added && tail -1 list"), "neun\n");
        assert_nothing_is_left(&sandbox);
    }
}

#[test]
fn it_can_be_applied_from_inside_its_own_worktree() {
    let sandbox = listed();
    let id = work(&sandbox, "", EDIT);
    let worktree = path(&sandbox.ok(["status", &id])).to_owned();
    sandbox.shell(&format!("cd {}; agentctl apply {id}", worktree.display()));
    assert_nothing_is_left(&sandbox);
}
