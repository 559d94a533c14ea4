//! Changes that come after a worktree's first turn has ended: from a later turn, or from a child.

use super::*;
use crate::support::wait_for;

/// Applies a first turn, and returns its ID.
fn applied(sandbox: &Sandbox, script: &str) -> String {
    let id = turn(sandbox, "--worktree", script)["id"].as_str().unwrap().to_owned();
    sandbox.ok(["apply", &id]);
    id
}

fn go_on(sandbox: &Sandbox, id: &str, script: &str) {
    sandbox.claude("false", &format!("{script}; echo Done."));
    sandbox.ok(["continue", id, "Again."]);
}

fn pending(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.ok(["inbox"])["changes"], "name")
}

#[test]
fn what_the_user_made_of_an_applied_turn_is_kept_when_the_next_is_applied() {
    for (edit, left) in
        [("rm added", "nine\n"), ("sed s/nine/neun/ list > a; mv a list", "neun\nnew\n")]
    {
        let sandbox = listed();
        let id = applied(&sandbox, EDIT);
        sandbox.shell(edit);
        go_on(&sandbox, &id, "echo two > two");
        assert_eq!(sandbox.ok(["apply", &id])["tasks"][0]["files"], json!(["two"]), "{edit}");
        assert_eq!(sandbox.shell("tail -1 list; cat added 2> /dev/null; true"), left);
    }
}

#[test]
fn everything_is_applied_again_after_a_whole_revert_or_a_restore() {
    let sandbox = listed();
    let id = applied(&sandbox, EDIT);
    sandbox.shell("git checkout -q .");
    sandbox.ok(["data", "restore", &id]);
    assert_eq!(sandbox.ok(["apply", &id])["tasks"][0]["files"], json!(["list", "src/old"]));

    sandbox.shell("git checkout -q .; git clean -qf");
    go_on(&sandbox, &id, "echo two > two");
    sandbox.ok(["apply", &id]);
    assert_eq!(status(&sandbox), " M list\n D src/old\n?? added\n?? two\n");
}

#[test]
fn a_turn_that_takes_an_applied_one_back_is_listed_and_applied() {
    let sandbox = listed();
    let id = applied(&sandbox, "echo junk > junk");
    go_on(&sandbox, &id, "rm junk");
    sandbox.ok(["reconcile"]);
    assert_eq!(pending(&sandbox).len(), 1);
    sandbox.ok(["apply", &id]);
    assert_eq!(status(&sandbox), "");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_turn_does_not_conflict_with_the_one_that_was_squashed_by_hand() {
    let sandbox = listed();
    let first = turn(&sandbox, "--worktree --branch fix", &format!("{EDIT}; git commit -qam Work"));
    let id = first["id"].as_str().unwrap();
    sandbox.shell("git merge -q --squash fix; echo new > added; git add .; git commit -qm Squash");
    assert_eq!(sandbox.ok(["reconcile"])["merged"], json!([id]));
    go_on(&sandbox, id, "sed s/nine/neun/ list > new; mv new list");
    sandbox.ok(["apply", id]);
    assert_eq!(sandbox.shell("tail -1 list"), "neun\n");
}

#[test]
fn what_a_child_writes_after_its_parent_has_ended_is_listed_and_applied() {
    let sandbox = listed();
    for (name, script) in [("writes", "echo late > late"), ("idles", "true")] {
        let child =
            format!("agentctl run --detach --name {name}-child -- sh -c 'gate go; {script}'");
        work(&sandbox, &format!("--label night --name {name}"), &child);
    }
    sandbox.open("go");
    sandbox.ok(["await", "name:writes-child"]);
    sandbox.ok(["await", "name:idles-child"]);
    sandbox.ok(["await", "name:idles"]);
    wait_for("only one has changes", || (pending(&sandbox) == ["writes"]).then_some(()));
    assert_eq!(sandbox.ok(["inbox"])["changes"][0]["changed_count"], Value::Null);
    sandbox.ok(["apply", "--label", "night"]);
    assert_eq!(status(&sandbox), "?? late\n");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_childs_worktree_is_applied_where_its_parents_came_from_once_that_is_gone() {
    for (own, expected) in [("true", "?? nested\n"), ("echo own > own", "?? nested\n?? own\n")] {
        let sandbox = listed();
        let child = "agentctl run --worktree --name child -- sh -c 'echo new > nested'";
        let parent = work(&sandbox, "", &format!("{child}; {own}"));
        sandbox.ok(["apply", &parent, "name:child"]);
        assert_eq!(status(&sandbox), expected);
        assert_nothing_is_left(&sandbox);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_adopted_child_is_shown_in_its_repository_and_its_changes_are_applied() {
    let sandbox = listed();
    let parent = work(&sandbox, "", "(gate go; echo late > late) > /dev/null 2>&1 &");
    let refused = sandbox.run(["apply", &parent]).error(8, "execution_not_terminal");
    sandbox.open("go");
    let child = refused["details"]["execution_id"].as_str().unwrap();
    sandbox.wait_for_end(child);
    let inbox = sandbox.screen(200, &["inbox"]);
    let row = inbox.lines().find(|line| line.contains("adopted")).unwrap();
    assert!(row.contains(" project "), "{inbox}");
    sandbox.ok(["apply", &parent]);
    assert_eq!(status(&sandbox), "?? late\n");
}
