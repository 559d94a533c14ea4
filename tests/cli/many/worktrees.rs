use std::path::Path;

use serde_json::json;

use super::{delegate, launch, named, path, project, run};
use crate::support::{Sandbox, column, wait_until};

/// Makes every kind of change: committed, uncommitted, new, deleted, binary, and to a mode.
const EDITS: &str = r"echo committed >> notes && git commit -qam Second && echo uncommitted >> notes && rm src/old &&
    printf '\0\377' > 'bin ary' && echo new > src/néw && chmod +x src/néw && echo ignored > build.log";
const CHANGED: [&str; 4] = ["bin ary", "notes", "src/néw", "src/old"];

fn clean_up(sandbox: &Sandbox) {
    sandbox.run_argv(&sandbox.run(["data", "cleanup", "--before", "0s", "--plan"]).json["next_actions"][0]["argv"]).success();
}

#[test]
fn the_diff_of_a_worktree_has_every_change_and_applies_whatever_the_users_settings() {
    let sandbox = project();
    sandbox.shell(
        "git config diff.noprefix true; git config color.ui always; git config diff.external false",
    );
    // As inside a Git hook.
    let launched = run(&sandbox, "--worktree", EDITS)
        .env("GIT_DIR", sandbox.path("project/.git"))
        .env("GIT_INDEX_FILE", sandbox.path("project/.git/index"));
    let done = launched.run().result();
    let (id, workspace) = (done["id"].as_str().unwrap(), &done["outcome"]["workspace"]);
    assert_eq!((&workspace["changed_files"], &workspace["dirty"]), (&json!(CHANGED), &json!(true)));
    let commits =
        sandbox.shell(&format!("git rev-parse HEAD {}", workspace["branch"].as_str().unwrap()));
    assert_eq!(
        json!(Vec::from_iter(commits.lines())),
        json!([workspace["base"], workspace["head"]])
    );
    assert_eq!(sandbox.shell("git status --porcelain --ignored"), "");

    let brief = sandbox.run(["result", id, "--output", "brief"]).text();
    let facts = [
        path(&done).to_str().unwrap(),
        workspace["branch"].as_str().unwrap(),
        "4 files",
        "agentctl diff",
    ];
    assert!(facts.iter().all(|fact| brief.contains(fact)), "{brief}");
    assert!(sandbox.run(["tree", id, "--output", "text"]).text().contains("project  4 files"));
    assert_eq!(sandbox.ok(["recent", "--here"])["count"], 1);
    assert!(
        sandbox.ok(["diff", id, "--json"])["text"].as_str().unwrap().contains("\n+uncommitted\n")
    );

    sandbox.run(["diff", id, "--json", "--offset", "100000"]).error(2, "offset_past_end");

    let copy = path(&done).display();
    sandbox.shell(&format!(
        "agentctl diff {id} | git apply && diff -r -x .git -x build.log . {copy} && test -x src/néw"
    ));
    // It is kept in case the worktree goes.
    let patch = sandbox.run(["diff", id]).stdout;
    sandbox.shell(&format!("git worktree remove --force {copy}"));
    assert_eq!(sandbox.run(["diff", id]).stdout, patch);
}

#[test]
fn work_starts_in_the_same_subdirectory_with_the_worktrees_own_program_and_without_uncommitted_changes()
 {
    let sandbox = project();
    sandbox.shell("printf '#!/bin/sh\npwd; cat ../notes' > src/show; chmod +x src/show; git add .; git commit -qm Show");
    sandbox.shell("echo 'echo edited' >> src/show; echo second >> notes");
    let ran =
        sandbox.run(["run", "--worktree", "--branch", "mine", "--cwd", "src", "--", "./show"]);
    let done = ran.result();
    assert_eq!(
        done["outcome"]["content"]["text"],
        format!("{}/src\nfirst\n", path(&done).display())
    );
    assert_eq!(ran.warnings(), ["uncommitted_changes_left_out"]);
}

#[test]
fn only_a_worktree_that_holds_nothing_is_removed_and_retention_leaves_the_rest() {
    let sandbox = project();
    let clean = run(&sandbox, "--worktree", "cat notes").run().result();
    assert!(clean["workspace"]["removed"] == true && !path(&clean).exists());
    assert_eq!(
        (
            sandbox.shell("git branch"),
            sandbox.run(["diff", clean["id"].as_str().unwrap()]).success().text()
        ),
        ("* main\n".into(), "".into())
    );

    let kept = [
        "echo new > file",
        "git commit -q --allow-empty -m Empty",
        "git checkout -q --detach && git commit -q --allow-empty -m Left && git checkout -q -",
        "echo staged >> notes && git add notes && git show HEAD:notes > notes",
        "git update-index --assume-unchanged notes && echo hidden >> notes",
    ];
    let kept = kept.map(|script| run(&sandbox, "--worktree", script).run().result());
    clean_up(&sandbox);
    let inventory = sandbox.ok(["data", "inventory"]);
    let (mut listed, mut paths) = (
        column(&inventory["worktrees"], "path"),
        kept.each_ref().map(|it| path(it).to_str().unwrap()),
    );
    listed.sort();
    paths.sort();
    assert_eq!(listed, paths);
    // The records of the two that changed a file stay, because their changes are pending.
    assert_eq!(inventory["executions"], 2);
    assert_eq!(sandbox.shell("git branch").lines().count(), 6);
}

#[test]
fn a_worktree_stays_while_anything_runs_in_it_and_goes_when_that_ends() {
    let sandbox = project();
    launch(&sandbox, "--max-parallel 1", "gate go");
    let users = [
        "agentctl run --detach --pool default --name child -- cat notes",
        "gate go > /dev/null 2>&1 &",
    ];
    let parents = users.map(|script| run(&sandbox, "--worktree", script).run().result());
    assert!(parents.iter().all(|parent| path(parent).exists()));
    sandbox.open("go");
    assert_eq!(sandbox.run(["await", &named(&sandbox, "child"), "--content"]).text(), "first\n");
    sandbox.ok(["await", parents[1]["uncollected_children"][0]["id"].as_str().unwrap()]);
    let are_gone = || sandbox.ok(["data", "inventory"])["worktrees"] == json!([]);
    crate::support::wait_for("the worktrees are gone", || are_gone().then_some(()));
}

#[test]
fn continue_goes_on_in_the_worktree_and_makes_it_again_if_it_was_empty() {
    let sandbox = project();
    sandbox.claude("echo Read.", "echo more >> notes; echo Edited.");
    let first = sandbox.ok(["await", &delegate(&sandbox, "--worktree")]);
    assert!(!path(&first).exists());
    let id = first["id"].as_str().unwrap();
    sandbox.ok(["continue", id, "Edit."]);
    let third = sandbox.ok(["continue", id, "--latest", "--worktree", "Again."]);
    assert!(sandbox.turns().iter().all(|turn| Path::new(&turn.cwd) == path(&first)));
    assert!(
        sandbox
            .run(["diff", third["id"].as_str().unwrap()])
            .text()
            .ends_with(" first\n+more\n+more\n")
    );
    assert_eq!(sandbox.read("project/notes"), "first\n");
}

#[test]
fn without_a_worktree_the_diff_is_what_changed_during_the_turn_and_the_repository_is_not_written() {
    let sandbox = project();
    sandbox.shell("echo mine > draft; echo mine >> src/old");
    sandbox.claude("echo theirs >> draft; echo new > added; gate end; echo Done.", "");
    let repository = || sandbox.shell("find .git -type f | sort | xargs cksum");
    let before = repository();
    let id = delegate(&sandbox, "");
    wait_until("it has edited", || sandbox.read("project/added") == "new\n");
    let running = sandbox.run(["diff", &id]).success().text();
    sandbox.open("end");
    let workspace = sandbox.ok(["await", &id])["outcome"]["workspace"].take();
    assert_eq!(
        (&workspace["changed_files"], &workspace["branch"]),
        (&json!(["added", "draft"]), &json!("main"))
    );
    sandbox.shell("echo later >> notes");
    assert!(
        running.ends_with(" mine\n+theirs\n") && sandbox.run(["diff", &id]).text() == running,
        "{running}"
    );
    assert_eq!(repository(), before);
    sandbox
        .run(["diff", "--json", &run(&sandbox, "", "true").run().id()])
        .error(5, "diff_unavailable");
}

#[test]
fn a_second_writer_in_one_checkout_is_warned_of_unless_the_first_is_its_ancestor() {
    let sandbox = project();
    sandbox.claude("gate never", "");
    let second = |flags: &str, parent: &str| {
        let words = ["delegate", "--plan", "--harness", "claude", "Go."]
            .into_iter()
            .chain(flags.split_whitespace());
        sandbox.agentctl(words).env("AGENTCTL_EXECUTION_ID", parent).run().success().warnings()
    };
    launch(&sandbox, "", "gate never");
    delegate(&sandbox, "--access read_only");
    delegate(&sandbox, "--worktree");
    assert_eq!(second("", ""), [""; 0]);
    let first = delegate(&sandbox, "");
    assert_eq!(second("--cwd src", ""), ["shared_workspace"]);
    assert_eq!(
        [second("", &first), second("--worktree", ""), second("--access read_only", "")].concat(),
        [""; 0]
    );
}

#[test]
fn a_worktree_that_cannot_be_made_is_refused_before_anything_is_recorded() {
    let sandbox = Sandbox::new();
    let refused = |flags: &str, code, diagnostic| {
        run(&sandbox, &format!("--worktree {flags}"), "true").run().error(code, diagnostic)
    };
    refused("", 2, "not_a_repository");
    sandbox.shell("git init -q -b main");
    refused("", 2, "repository_has_no_commit");
    sandbox.repository();
    refused("--branch main", 8, "branch_exists");
    refused("--branch main/below", 8, "branch_exists");
    refused("--branch a..b", 2, "branch_invalid");
    assert!(!sandbox.path(".local").exists());

    launch(&sandbox, "--max-parallel 1", "gate go");
    let keyed = || {
        launch(
            &sandbox,
            "--max-parallel 1 --worktree --branch queued --request-key k",
            "echo > file",
        )
    };
    let first = keyed();
    refused("--branch queued", 8, "branch_exists");
    refused("--branch queued/below", 8, "branch_exists");
    sandbox.open("go");
    sandbox.wait_for_end(&first);
    assert_eq!(keyed(), first);
}

#[test]
fn many_worktrees_are_made_at_once_and_a_checkout_that_hangs_can_be_cancelled() {
    let sandbox = project();
    launch(&sandbox, "--max-parallel 12", "true");
    let ids = Vec::from_iter((0..12).map(|n| {
        launch(&sandbox, "--worktree --label all", &format!("[ {n} -lt 6 ] || echo > file"))
    }));
    assert_eq!(
        sandbox.ok(["await", "--label", "all", "--max-bytes", "1000000"])["count"],
        ids.len()
    );
    assert_eq!(sandbox.shell("git worktree list").lines().count(), 7);

    sandbox.shell(r#"printf '#!/bin/sh\ntouch $HOME/hooked; gate never' > .git/hooks/post-checkout; chmod +x .git/hooks/*"#);
    let id = launch(&sandbox, "--worktree", "true");
    wait_until("the hook runs", || sandbox.path("hooked").exists());
    assert_eq!(sandbox.ok(["cancel", &id])["state"], "cancelled");
    assert_eq!(sandbox.shell("git branch").lines().count(), 7);
}

#[test]
fn changes_in_submodules_and_nested_repositories_are_kept_and_named() {
    let sandbox = project();
    let allowed = "git -c protocol.file.allow=always";
    sandbox.shell(&format!(
        "git clone -q . ../library && {allowed} submodule -q add $HOME/library sub && git commit -qm Add"
    ));
    for (script, place) in [
        ("echo work > sub/new".into(), "sub"),
        (format!("{allowed} submodule -q update --init && echo work >> sub/notes"), "sub"),
        ("git init -q inner && echo work > inner/new".into(), "inner"),
        ("git clone -q $HOME/library inner".into(), "inner"),
    ] {
        let done = run(&sandbox, "--worktree", &script).run().result();
        assert_eq!(done["workspace"]["not_in_diff"], json!([place]), "{script}");
        assert!(done["workspace"]["dirty"] == true && path(&done).join(place).exists(), "{script}");
        let brief =
            sandbox.run(["result", done["id"].as_str().unwrap(), "--output", "brief"]).text();
        assert!(brief.contains(&format!("lacks the changes in {place}")), "{brief}");
    }
    assert_eq!(run(&sandbox, "--worktree", "true").run().result()["workspace"]["removed"], true);
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_neither_taken_nor_deleted() {
    let sandbox = project();
    sandbox.claude("git commit -q --allow-empty -m Work; echo Done.", "echo Read.");
    let first = sandbox.ok(["await", &delegate(&sandbox, "--worktree --branch feature")]);
    let (id, copy) = (first["id"].as_str().unwrap(), path(&first).display());
    sandbox.shell(&format!("git worktree remove --force {copy} && git checkout -q feature"));
    let refused = sandbox.run(["continue", id, "More."]);
    assert!(refused.code == 11 && refused.text().contains("already"), "{}", refused.text());

    let script = "git checkout -q --detach && git -C $HOME/project checkout -q left";
    run(&sandbox, "--worktree --branch left", script).run().success();
    assert_eq!(sandbox.shell("git branch"), "  feature\n* left\n  main\n");
}

#[test]
fn a_worktree_whose_directory_was_deleted_is_made_again_with_its_commits() {
    let sandbox = project();
    sandbox.claude("echo second >> notes; git commit -qam Second; echo Done.", "tail -n 1 notes");
    let first = sandbox.ok(["await", &delegate(&sandbox, "--worktree")]);
    std::fs::remove_dir_all(path(&first)).unwrap();
    let next = sandbox.run(["continue", first["id"].as_str().unwrap(), "More.", "--content"]);
    assert_eq!(next.success().text().trim(), "second");
}

#[test]
fn the_diff_of_an_automatic_turn_covers_the_turn_before_it() {
    let sandbox = project();
    let first = "echo new > one; agentctl run --detach -- true > /dev/null; echo Later.";
    sandbox.claude(first, "echo new > two; agentctl await --children > /dev/null; echo Done.");
    let last = sandbox.ok(["delegate", "--harness", "claude", "--name", "both", "Go."]);
    assert_eq!(last["workspace"]["changed_files"], json!(["one", "two"]));
    assert_eq!(sandbox.run(["diff", "name:both"]).text().matches("\n+new\n").count(), 2);
    let baselines = sandbox.path(".local/state/agentctl/journal.redb.d/baselines");
    wait_until("the baseline is deleted", || baselines.read_dir().unwrap().next().is_none());
}
