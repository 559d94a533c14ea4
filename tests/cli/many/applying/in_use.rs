//! A checkout in which the person is working.

use super::*;

#[test]
fn staged_and_unstaged_edits_are_kept_and_the_index_is_not_written() {
    let sandbox = listed();
    let id = work(&sandbox, "", EDIT);
    sandbox.shell(&format!("{}; git add list; {}", replace(1, "staged"), replace(5, "unstaged")));
    let index = sandbox.shell("cksum .git/index");
    sandbox.ok(["apply", &id]);
    assert_eq!(sandbox.read("project/list"), "staged\n2\n3\n4\nunstaged\n6\n7\n8\nnine\n");
    assert_eq!(sandbox.shell("cksum .git/index"), index);
}

#[test]
fn a_commit_has_only_the_works_changes_and_what_was_staged_stays_staged() {
    let sandbox = listed();
    let id = work(&sandbox, "--name nines", EDIT);
    sandbox.shell(&format!(
        "echo mine > mine; {}; git add .; {}; echo later > later; git add -N later",
        replace(1, "staged"),
        replace(5, "unstaged")
    ));
    let commit = sandbox.ok(["apply", &id, "--commit"])["tasks"][0]["commit"].clone();
    let shown = sandbox.shell("git show --name-status --format='%H %an %s'");
    let commit = commit.as_str().unwrap();
    assert_eq!(shown, format!("{commit} Test nines\n\nA\tadded\nM\tlist\nD\tsrc/old\n"));
    let changed = |diff: &str| sandbox.shell(&format!("git {diff} | grep '^+[a-z]'"));
    assert_eq!(changed("show"), "+new\n+nine\n");
    assert_eq!(changed("diff --cached"), "+staged\n+mine\n");
    assert_eq!(changed("diff"), "+later\n+unstaged\n");
    sandbox.shell("git fsck --no-dangling");
}

#[test]
fn a_commit_that_cannot_be_made_changes_nothing() {
    let sandbox = listed();
    let id = work(&sandbox, "", EDIT);
    sandbox.shell("git config commit.gpgSign true; git config gpg.program false");
    let before = fingerprint(&sandbox);
    sandbox.run(["apply", &id, "--commit"]).error(6, "git_failed");
    assert_eq!(fingerprint(&sandbox), before);
}

#[test]
fn whatever_is_in_the_way_stays_and_nothing_is_applied() {
    let sandbox = listed();
    sandbox.shell(
        "git config filter.strip.clean 'sed /^output/d'; echo '*.nb filter=strip' > .gitattributes
        seq 9 > book.nb; git add .; git commit -qm Book",
    );
    let script = format!(
        "{EDIT}; mkdir dir; echo new > dir/file; echo new > kept.log; git add -f kept.log; echo 10 >> book.nb"
    );
    let id = work(&sandbox, "", &script);
    for (obstacle, undo, named) in [
        ("echo mine > added", "rm added", "added"),
        ("echo mine > kept.log", "rm kept.log", "kept.log"),
        ("mkdir added; echo mine > added/ignored.log", "rm -r added", "added"),
        ("echo mine > dir", "rm dir", "dir/file"),
        ("mkdir ~/outside; ln -s ~/outside dir", "rm dir; rmdir ~/outside", "dir/file"),
        ("git init -q dir", "rm -rf dir", "dir/file"),
        ("echo more >> src/old", "git checkout -q src/old", "src/old"),
        ("git sparse-checkout set dir", "git sparse-checkout disable", "src/old"),
        ("echo output >> book.nb", "seq 9 > book.nb", "book.nb"),
    ] {
        sandbox.shell(obstacle);
        let before = fingerprint(&sandbox);
        let refused = sandbox.run(["apply", &id, "--force"]).error(8, "apply_conflict");
        assert_eq!(refused["details"]["files"], json!([named]), "{obstacle}");
        assert_eq!(fingerprint(&sandbox), before, "{obstacle}");
        sandbox.shell(undo);
    }
    sandbox.shell("echo new > added; mkdir -p dir/file/empty");
    sandbox.ok(["apply", &id]);
    assert_eq!(sandbox.shell("cat added dir/file kept.log"), "new\nnew\nnew\n");
}

#[test]
fn an_edit_that_git_is_told_to_overlook_is_kept_too() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let sandbox = listed();
        let id = work(&sandbox, "", EDIT);
        sandbox.shell(&format!("git update-index {flag} list; {}", replace(1, "hidden")));
        sandbox.ok(["apply", &id]);
        assert_eq!(sandbox.shell("sed -n '1p;9p' list"), "hidden\nnine\n");
    }
}

#[test]
fn a_checkout_in_the_middle_of_a_git_operation_is_left_alone() {
    let sandbox = listed();
    let id = work(&sandbox, "", "echo new > added");
    sandbox.shell(
        "git checkout -qb other; echo other > notes; git commit -qam Other
        git checkout -q main; echo main > notes; git commit -qam Main",
    );
    for (begin, end) in [
        ("git rebase other", "git rebase --abort"),
        ("git rebase --exec false HEAD~", "git rebase --abort"),
        ("git merge --no-commit -s ours other", "git merge --abort"),
        ("git cherry-pick other", "git cherry-pick --abort"),
        ("git merge --squash other", "git reset --hard"),
        ("git bisect start", "git bisect reset"),
        ("touch .git/index.lock", "rm .git/index.lock"),
    ] {
        sandbox.shell(&format!("{begin}; true"));
        let before = fingerprint(&sandbox);
        sandbox.run(["apply", &id, "--force"]).error(8, "checkout_busy");
        assert_eq!(fingerprint(&sandbox), before, "{begin}");
        sandbox.shell(end);
    }
    sandbox.ok(["apply", &id]);
}

#[test]
fn applies_at_the_same_time_take_turns_and_each_task_is_applied_once() {
    let sandbox = listed();
    let ids = [(1, "one"), (4, "four"), (7, "seven")]
        .map(|(n, word)| work(&sandbox, "", &replace(n, word)));
    let start = |id: &String| sandbox.agentctl(["apply", id, "--commit"]).spawn();
    let running = Vec::from_iter(ids.iter().chain(&ids).map(start));
    let replies = running.into_iter().flat_map(|it| statuses(&it.finish().result()));
    assert_eq!(replies.filter(|status| status == "applied").count(), 3);
    assert_eq!(sandbox.read("project/list"), "one\n2\n3\nfour\n5\n6\nseven\n8\n9\n");
    assert_eq!(sandbox.shell("git rev-list --count HEAD; git status -s"), "5\n");
    assert_nothing_is_left(&sandbox);
}
