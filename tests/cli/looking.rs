//! The commands that only read.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Sandbox, column};

#[test]
fn a_journal_that_does_not_exist_reads_as_empty_and_stays_so() {
    let sandbox = Sandbox::new();
    let inbox = sandbox.ok(["inbox"]);
    assert_eq!((&inbox["total"], &inbox["complete"]), (&json!(0), &json!(true)));
    assert_eq!(sandbox.ok(["recent"])["count"], 0);
    assert_eq!(
        sandbox.ok(["children", "--provider", "claude", "--native-session-id", "s"])["count"],
        0
    );
    assert_eq!(sandbox.ok(["run", "--plan", "--", "echo", "hi"])["args"], json!(["hi"]));
    sandbox.ok(["identity"]);
    sandbox.ok(["reconcile"]);
    sandbox.ok(["dismiss", "--before", "0s"]);
    assert!(!sandbox.path(".local").exists());
}

#[test]
fn reads_and_plans_leave_every_byte_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate end; echo hi", "");
    let turn = sandbox.run(["delegate", "--harness", "claude", "--detach", "task"]).id();
    let parent = sandbox.launch("gate end");
    let child = sandbox.launch_under(&turn, "echo hi");
    sandbox.ok(["await", &child]);
    let lost = sandbox.launch_under(&parent, "gate never");
    let exits = [&turn, &parent].map(|id| sandbox.owner_exit(id));
    sandbox.wait_for_state(&lost, "running");
    sandbox.kill_owner(&lost);
    sandbox.open("end");
    exits.into_iter().for_each(|wait| wait());

    let before = sandbox.state();
    for read in [
        &["inbox"][..],
        &["children", "--execution", &parent],
        &["status", &parent],
        &["status", &lost],
        &["recent"],
        &["events", &child],
        &["logs", &child],
        &["identity"],
        &["run", "--plan", "--", "true"],
        &["delegate", "--plan", "--harness", "claude", "task"],
        &["continue", "--plan", &turn, "more"],
        &["dismiss", "--plan", "--before", "0s"],
        &["reconcile", "--plan"],
    ] {
        sandbox.ok(read);
        sandbox.run(read.iter().chain(&["--output", "text"])).success();
        assert!(sandbox.state() == before, "{read:?} wrote");
    }
    assert_eq!(sandbox.turns().len(), 1);
}

#[test]
fn no_backlog_hides_a_parent_and_pages_miss_nothing() {
    let sandbox = Sandbox::new();
    let backlog: Vec<_> =
        (0..25).map(|n| sandbox.launch(if n == 9 { "false" } else { "true" })).collect();
    backlog.iter().for_each(|id| drop(sandbox.wait_for_end(id)));
    let parent =
        sandbox.run(["run", "--", "agentctl", "run", "--detach", "--", "gate", "never"]).id();

    let first = sandbox.run(["inbox"]);
    let page = first.result();
    assert_eq!(
        [&page["count"], &page["total"], &page["has_more"]],
        [&json!(20), &json!(26), &json!(true)]
    );
    let second = sandbox.run_argv(&first.json["next_actions"][0]["argv"]).result();
    assert_eq!((&second["has_more"], &second["next_cursor"]), (&json!(false), &json!(null)));

    let mut expected = backlog;
    let failed = expected.remove(9);
    expected.splice(..0, [parent, failed]);
    assert_eq!(
        [column(&page["executions"], "id"), column(&second["executions"], "id")].concat(),
        expected
    );
}

#[test]
fn listings_filter() {
    let sandbox = Sandbox::new();
    let launch = |session, flags: &[&str], program| {
        let call = sandbox.agentctl([&["run", "--detach"], flags, &["--", program]].concat());
        let id = call.env("CLAUDE_CODE_SESSION_ID", session).run().id();
        sandbox.wait_for_end(&id);
        id
    };
    let both = launch("me", &["--label", "a", "--label", "b"], "true");
    let one = launch("you", &["--label", "a", "--adapter", "generic-process"], "false");
    let read = launch("me", &[], "true");
    sandbox.ok(["result", &read]);
    let running = sandbox.launch("gate never");
    sandbox.wait_for_state(&running, "running");

    for (args, expected) in [
        (&["inbox", "--label", "a"][..], &[&one, &both][..]),
        (&["inbox", "--label", "a", "--label", "b"], &[&both]),
        (&["inbox", "--adapter", "generic-process"], &[&one]),
        (&["inbox", "--mine"], &[&both]),
        (&["recent"], &[&running, &read, &one, &both]),
        (&["recent", "--limit", "1", "--state", "completed"], &[&read]),
        (&["recent", "--state", "running"], &[&running]),
        (&["recent", "--label", "b"], &[&both]),
        (&["recent", "--unreconciled"], &[&one, &both]),
    ] {
        let listed = sandbox.agentctl(args).env("CLAUDE_CODE_SESSION_ID", "me").run().result();
        assert_eq!(
            column(&listed["executions"], "id").iter().collect::<Vec<_>>(),
            expected,
            "{args:?}"
        );
    }
    for (filter, matching) in [(&[][..], 4), (&["--label", "a"], 2), (&["--unreconciled"], 2)] {
        for limit in 1..=5 {
            let page = sandbox.ok([&["recent", "--limit", &limit.to_string()], filter].concat());
            assert_eq!(page["count"], limit.min(matching), "{filter:?} {limit}");
            assert_eq!(page["has_more"], limit < matching, "{filter:?} {limit}");
        }
    }
}

#[test]
fn a_unique_prefix_of_whole_words_names_an_execution() {
    let sandbox = Sandbox::new();
    // One last word in 64 passes the check.
    let valid = |head: &str| {
        let words = bip39::Language::English.word_list();
        let mut ids = words.iter().map(|last| format!("{head}-{last}"));
        ids.find(|id| id.parse::<agentctl_journal::ExecutionId>().is_ok()).unwrap()
    };
    let ids = ["exec-cat-dog-fox-oil-bird", "exec-cat-dog-fox-oak-bird"].map(valid);
    for id in &ids {
        sandbox.ok(["run", "--execution-id", id, "--", "true"]);
    }
    assert_eq!(sandbox.ok(["status", " EXEC-cat-dog-fox-OAK\n"])["id"], ids[1]);
    for command in [&["events"][..], &["logs"], &["children", "--execution"]] {
        sandbox.ok(command.iter().chain(&["exec-cat-dog-fox-oil"]));
        let error = sandbox.run(command.iter().chain(&["exec-cat"])).error(4, "ambiguous_prefix");
        let candidates: BTreeSet<String> =
            serde_json::from_value(error["details"]["candidates"].clone()).unwrap();
        assert_eq!(candidates, BTreeSet::from(ids.clone()));
    }
    sandbox.run(["status", "exec-cat-dog-fox-oi"]).error(2, "invalid_arguments");
    sandbox.run(["await", "exec-cat"]).error(4, "ambiguous_prefix");
    assert!(
        sandbox.run(["await", "exec-cat-dog-fox-oil"]).id().starts_with("exec-cat-dog-fox-oil-")
    );
}

#[test]
fn settings_follow_their_order_of_precedence() {
    let sandbox = Sandbox::new();
    let variables = [
        ("XDG_STATE_HOME", "/x", "/x/agentctl/journal.redb"),
        ("AGENTCTL_STATE_HOME", "/s", "/s/journal.redb"),
        ("AGENTCTL_JOURNAL", "/j.redb", "/j.redb"),
    ];
    assert_eq!(sandbox.ok(["identity"])["journal"], json!(sandbox.journal_path()));
    let with = |count: usize, args: &[&str]| {
        let set = variables[..count].iter();
        let home = sandbox.home().display();
        set.fold(sandbox.agentctl(args), |call, (name, value, _)| {
            call.env(name, format!("{home}{value}"))
        })
    };
    for (place, (_, _, expected)) in variables.iter().enumerate() {
        let journal = with(place + 1, &["identity"]).run().result()["journal"].take();
        assert_eq!(journal, format!("{}{expected}", sandbox.home().display()));
    }
    for args in [["--journal=f", "identity"], ["identity", "--journal=f"]] {
        assert_eq!(with(3, &args).run().result()["journal"], json!(sandbox.path("project/f")));
    }

    let as_text = |args: &[&str]| sandbox.agentctl(args).env("AGENTCTL_OUTPUT", "text").run();
    assert!(as_text(&["id", "generate", "exec"]).text().starts_with("exec-"));
    as_text(&["id", "generate", "exec", "--json"]).result();
    as_text(&["--output", "json", "inbox", "--nonsense"]).error(2, "invalid_arguments");
}
