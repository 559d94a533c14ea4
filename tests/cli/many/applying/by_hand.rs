//! Changes that the person has taken with Git alone.

use super::*;

const COMMIT: &str = "git add -A; git commit -qm Work";

#[test]
fn reconcile_and_apply_notice_a_merge_or_a_squash_even_after_later_edits() {
    for command in ["reconcile", "apply"] {
        for take in [
            "git merge -q fix",
            "git commit -q --allow-empty -m Other; git merge -q --squash fix; git commit -qm Squash",
            "git cherry-pick fix; sed s/nine/neun/ list > new; mv new list; git rm added; git commit -qam Edit",
        ] {
            let sandbox = listed();
            let id = work(&sandbox, "--branch fix", &format!("{EDIT}; {COMMIT}"));
            sandbox.shell(take);
            let before = fingerprint(&sandbox);
            if command == "apply" {
                assert_eq!(statuses(&sandbox.ok(["apply", &id])), ["already_applied"], "{take}");
            } else {
                assert_eq!(sandbox.ok(["reconcile", "--plan"])["merged"], json!([id]), "{take}");
                assert_eq!(sandbox.shell("git worktree list").lines().count(), 2);
                assert_eq!(sandbox.ok(["reconcile"])["merged"], json!([id]), "{take}");
            }
            assert_eq!(fingerprint(&sandbox), before);
            assert_nothing_is_left(&sandbox);
        }
    }
}

#[test]
fn changes_that_are_merged_only_in_part_or_reverted_stay_pending() {
    for (uncommitted, take) in [
        ("echo more > more", "git merge -q fix"),
        ("", "git checkout fix -- list; git commit -qm Part"),
        ("", "git merge -q fix; git revert --no-edit HEAD"),
    ] {
        let sandbox = listed();
        let id = work(&sandbox, "--branch fix", &format!("{EDIT}; {COMMIT}; {uncommitted}"));
        sandbox.shell(take);
        assert_eq!(sandbox.ok(["reconcile"])["merged"], Value::Null, "{take}");
        assert_eq!(statuses(&sandbox.ok(["apply", &id])), ["applied"], "{take}");
        assert_eq!(sandbox.shell("cat added; tail -1 list"), "new\nnine\n");
    }
}
