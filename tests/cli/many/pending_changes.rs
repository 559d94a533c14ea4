//! `inbox.changes`: worktrees stay listed after their results have been read.

use std::fs;

use serde_json::{Value, json};

use super::{launch, path, project, run, side_directory, turn};
use crate::support::release::SECOND_RELEASE;
use crate::support::{Sandbox, column};

/// Runs a script in a worktree and collects it.
fn change(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    run(sandbox, &format!("--worktree {flags}"), script).run().id()
}

fn listed(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    column(&sandbox.ok([&["inbox"], flags].concat())["changes"], "name")
}

fn clean_up(sandbox: &Sandbox) {
    let plan = sandbox.run(["data", "cleanup", "--before", "0s", "--plan"]);
    if let Some(action) = plan.json["next_actions"].get(0) {
        sandbox.run_argv(&action["argv"]).success();
    }
}

#[test]
fn collected_changes_stay_in_the_inbox_and_outlast_retention_until_they_are_decided_on() {
    let sandbox = project();
    let one = change(&sandbox, "--name one", "echo 1 >> notes; echo 1 > own");
    let two = change(&sandbox, "--name two", "echo 2 >> notes; git commit -qam Two");
    change(&sandbox, "--name apart", "echo 3 >> src/old");
    change(&sandbox, "--name nothing", "true");
    clean_up(&sandbox);

    sandbox.script("git", "touch ~/git-was-run; exit 1");
    let inbox = sandbox.ok(["inbox"]);
    assert_eq!(inbox["total"], 0);
    assert_eq!(inbox["complete"], true);
    assert_eq!(inbox["changes_total"], 3);
    let summary = |row: &Value| {
        json!([row["name"], row["changed_count"], row["verified"], column(&row["overlaps"], "id")])
    };
    assert_eq!(
        Value::from_iter(inbox["changes"].as_array().unwrap().iter().map(summary)),
        json!([["one", 2, false, [two]], ["two", 1, false, [one]], ["apart", 1, false, []]])
    );
    assert_eq!(sandbox.run(["inbox", "--count"]).text(), "3 to review\n");
    for output in ["text", "brief"] {
        let text = sandbox.run(["inbox", "--output", output]).text();
        let apply = format!("apply {one}");
        for part in ["3 to review", "project  2 files, unverified", "same files as two", &apply] {
            assert!(text.contains(part), "{part}:\n{text}");
        }
    }
    assert!(!sandbox.path("git-was-run").exists());

    fs::remove_file(sandbox.path("bin/git")).unwrap();
    sandbox.ok(["apply", &two]);
    assert_eq!(listed(&sandbox, &[]), ["one", "apart"]);
    assert_eq!(sandbox.ok(["inbox"])["changes"][0]["overlaps"], json!([]));
}

#[test]
fn changes_follow_the_filters_and_the_caller_but_overlap_with_anybodys() {
    let sandbox = project();
    let parent = sandbox.launch("gate never");
    let as_parent = |call: crate::support::Call| call.env("AGENTCTL_EXECUTION_ID", &parent).run();
    as_parent(run(&sandbox, "--worktree --name mine", "echo 1 >> notes")).success();
    change(&sandbox, "--name labelled --label fixes", "echo 2 >> notes");
    sandbox.shell("git clone -q . ../other");
    change(&sandbox, "--name elsewhere --cwd ../other", "echo 3 >> notes");

    assert_eq!(listed(&sandbox, &["--label", "fixes"]), ["labelled"]);
    assert_eq!(listed(&sandbox, &["--here"]), ["mine", "labelled"]);
    assert_eq!(listed(&sandbox, &["--adapter", "claude"]), [""; 0]);
    let mine = &as_parent(sandbox.agentctl(["inbox", "--mine"])).result()["changes"];
    assert_eq!(column(mine, "name"), ["mine"]);
    assert_eq!(column(&mine[0]["overlaps"], "name"), ["labelled"]);
}

#[test]
fn a_worktree_is_listed_once_under_its_latest_turn() {
    let sandbox = project();
    let first = turn(&sandbox, "--worktree", "echo 1 >> notes");
    sandbox.script("resumed-turn", "gate go; echo 2 > more; echo Done.");
    let second = sandbox.run(["continue", "--detach", first["id"].as_str().unwrap(), "More."]).id();
    let only = || {
        let changes = sandbox.ok(["inbox"])["changes"].clone();
        assert_eq!(column(&changes, "id"), [second.as_str()]);
        (changes[0]["changed_count"].clone(), changes[0]["next_actions"][0]["label"].clone())
    };
    assert_eq!(only(), (json!(1), json!("Wait for it")));
    sandbox.open("go");
    sandbox.wait_for_end(&second);
    assert_eq!(only(), (json!(2), json!("Apply its changes")));
    assert_eq!(sandbox.screen(200, &["inbox"]).matches("2 files, unverified").count(), 1);

    // An `apply` that is killed as it sets up a check can leave the worktree under this name.
    let parked = path(&first).with_extension("parked");
    fs::rename(path(&first), &parked).unwrap();
    assert_eq!(only().0, 2);
    fs::remove_dir_all(parked).unwrap();
    assert_eq!(listed(&sandbox, &[]), [""; 0]);
}

#[test]
fn running_work_is_listed_only_once_its_owner_is_lost() {
    let sandbox = project();
    let id = launch(&sandbox, "--worktree --name lost", "echo 1 >> notes; gate never");
    sandbox.wait_for_state(&id, "running");
    assert_eq!(listed(&sandbox, &[]), [""; 0]);
    sandbox.kill_owner(&id);
    assert_eq!(listed(&sandbox, &[]), ["lost"]);
    sandbox.run(["await", &id]);
    let changes = &sandbox.ok(["inbox"])["changes"];
    assert_eq!(column(changes, "state"), ["orphaned"]);
    assert_eq!(changes[0]["changed_count"], Value::Null);
}

#[test]
fn overlaps_that_may_be_missing_are_said_to_be() {
    let sandbox = project();
    change(&sandbox, "", "echo 1 > z");
    assert_eq!(sandbox.ok(["inbox"])["changes"][0]["overlaps_complete"], true);
    change(&sandbox, "", "touch $(seq 100) z");
    assert_eq!(sandbox.ok(["inbox"])["changes"][0]["overlaps_complete"], false);
}

#[test]
fn a_list_of_changes_that_is_cut_or_cannot_be_read_never_looks_whole() {
    let sandbox = project();
    sandbox.ok(["run", "--", "true"]);
    let worktrees = side_directory(&sandbox, "worktrees");
    fs::write(&worktrees, "").unwrap();
    let inbox = sandbox.run(["inbox"]);
    assert_eq!(inbox.result()["complete"], false);
    assert_eq!(inbox.warnings(), ["changes_query_incomplete"]);
    assert_eq!(sandbox.run(["inbox", "--count"]).text(), "check incomplete\n");

    fs::remove_file(&worktrees).unwrap();
    for _ in 0..201 {
        let site = worktrees.join(agentctl_journal::ExecutionId::generate().unwrap().to_string());
        fs::create_dir_all(&site).unwrap();
        fs::write(site.with_extension("json"), r#"{"worktree_of": "/gone/.git"}"#).unwrap();
    }
    let inbox = sandbox.run(["inbox"]);
    assert_eq!(inbox.result()["changes"].as_array().unwrap().len(), 200);
    assert_eq!(inbox.result()["changes_total"], 201);
    assert_eq!(inbox.warnings(), ["changes_not_all_listed"]);
}

#[test]
fn released_worktrees_are_listed_before_and_after_the_migration_an_import_and_a_salvage() {
    let sandbox = Sandbox::new();
    sandbox.unpack(SECOND_RELEASE);
    let check = || {
        let changes = &sandbox.ok(["inbox"])["changes"];
        assert_eq!(column(changes, "name"), ["in-worktree", "lost-in-worktree"]);
        assert_eq!(changes[0]["changed_count"], 2);
        assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
    };
    check();
    assert_eq!(sandbox.format_version(), 1);
    sandbox.adopt_recorded_paths();
    sandbox.ok(["reconcile"]);
    assert_eq!(sandbox.format_version(), 2);
    check();

    let export = sandbox.write("again.jsonl", sandbox.run(["data", "export"]).success().text());
    fs::remove_file(sandbox.journal_path()).unwrap();
    sandbox.ok(["data", "import", export.to_str().unwrap()]);
    check();
    let salvaged = sandbox.path("salvaged");
    sandbox.ok(["data", "salvage", "--to", salvaged.to_str().unwrap()]);
    fs::rename(salvaged, sandbox.journal_path()).unwrap();
    check();
}

#[test]
fn a_worktree_whose_records_have_expired_is_listed_compared_applied_and_discarded() {
    let sandbox = project();
    let done = run(&sandbox, "--worktree --branch old", "echo 1 >> notes").run().result();
    // An earlier release let the records go as if the worktree were not there.
    fs::rename(path(&done), sandbox.path("away")).unwrap();
    clean_up(&sandbox);
    fs::rename(sandbox.path("away"), path(&done)).unwrap();

    assert_eq!(listed(&sandbox, &["--here"]), ["old"]);
    assert_eq!(listed(&sandbox, &["--label", "fixes"]), [""; 0]);
    let row = &sandbox.ok(["inbox"])["changes"][0];
    assert_eq!(row["state"], Value::Null);
    let step = |place: usize| sandbox.run_argv(&row["next_actions"][place]["argv"]);
    assert!(step(0).success().text().ends_with("\n+1\n"));
    step(1).success();
    assert_eq!(sandbox.read("project/notes"), "first\n1\n");
    assert_eq!(listed(&sandbox, &[]), [""; 0]);

    let id = row["id"].as_str().unwrap();
    sandbox.ok(["data", "restore", id]);
    assert_eq!(listed(&sandbox, &[]), ["old"]);
    sandbox.ok(["discard", id]);
    assert_eq!(listed(&sandbox, &[]), [""; 0]);
    assert_eq!(sandbox.shell("git branch"), "* main\n");
    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
}

#[test]
fn diff_stat_is_what_git_prints() {
    let sandbox = project();
    let scripts = [
        "echo more >> notes",
        "rm src/old",
        "chmod +x notes",
        "seq 500 > long; seq 30 > notes; echo '++ x' > 'a b'; printf '\\0\\1' > binary; touch é",
        "rm notes; ln -s src notes; echo '-- x' > src/old",
    ];
    for script in scripts {
        let done = run(&sandbox, "--worktree", script).run().result();
        let id = done["id"].as_str().unwrap();
        let ours = sandbox.run(["diff", id, "--stat"]).success().text();
        let gits = sandbox.shell(&format!(
            "cd '{}' && git add -A && git -c core.quotePath=false diff --cached --stat --no-renames",
            path(&done).display()
        ));
        assert_eq!(ours, gits);
        assert!(sandbox.run(["diff", id, "--stat", "--output=brief"]).text().contains(&gits));
    }
    let id = change(&sandbox, "", "echo new > notes; touch \"$(printf 'a\\033\"b')\"");
    assert!(sandbox.run(["diff", &id, "--stat"]).text().starts_with(r#" a\u{1b}"b | 0"#));
    assert_eq!(
        sandbox.ok(["diff", &id, "--stat", "--json"])["stat"],
        json!([
            {"path": "a\x1b\"b", "insertions": 0, "deletions": 0, "binary": false},
            {"path": "notes", "insertions": 1, "deletions": 1, "binary": false},
        ])
    );
}
