//! Past a bound, an answer is right or says that it is incomplete. It is never clean.

use agentctl_guard::internal::MAX_SURVEYED;
use serde_json::{Value, json};

use crate::hooks::{answer, behind_a_writer, context, named};
use crate::support::{FakeClaude, Sandbox, column, wait_until};

fn children(claude: &FakeClaude<'_>, session: &str) -> Vec<String> {
    column(&claude.agentctl(session, &["children"]).run().result()["executions"], "id")
}

fn start(claude: &FakeClaude<'_>, session: &str, payload: Value) -> Value {
    answer(claude.hook(session, "session-start", payload).run())
}

fn stop(claude: &FakeClaude<'_>, session: &str) -> Value {
    answer(claude.hook(session, "stop", json!({})).run())
}

fn numbers(count: u64) -> impl Iterator<Item = String> {
    (0..count).map(|n| n.to_string())
}

#[test]
fn no_backlog_hides_a_sessions_work_under_another_parent() {
    let sandbox = Sandbox::new();
    let claude = FakeClaude::open(&sandbox, &[]);
    let tmux = sandbox.launch("gate never");
    Sandbox::record_siblings(&sandbox.journal(), &tmux, numbers(MAX_SURVEYED + 8));
    let launch = claude.agentctl("old", &["run", "--detach", "--", "true"]);
    let inside = launch.env("AGENTCTL_EXECUTION_ID", &tmux).run().id();
    let collected = claude.agentctl("old", &["run", "--", "true"]).run().id();
    let failed = sandbox.launch_under(&collected, "exit 1");
    assert_eq!(children(&claude, "old"), [inside.as_str(), &failed]);

    start(&claude, "new", json!({"source": "clear"}));
    assert_eq!(children(&claude, "new"), [inside.as_str(), &failed]);
    assert_eq!(named(&stop(&claude, "new")), [&inside, &failed]);
}

/// Clears the session `old` while the journal cannot be written. Returns the ID of its child.
fn clear_behind_a_writer(sandbox: &Sandbox, claude: &FakeClaude<'_>) -> String {
    let child = claude.launch("old", "exit 1");
    sandbox.wait_for_end(&child);
    let impatient = |hook, payload| {
        let mut call = claude.hook("new", hook, payload);
        call.command.args(["--journal-busy-budget", "100ms"]);
        answer(call.run())["systemMessage"].to_string()
    };
    behind_a_writer(sandbox, || {
        assert!(impatient("session-start", json!({"source": "clear"})).contains("could not check"));
        assert!(impatient("stop", json!({})).contains("could not check"));
    });
    for query in [&["children"][..], &["inbox", "--mine"]] {
        claude.agentctl("new", query).run().error(9, "children_query_incomplete");
    }
    child
}

#[test]
fn a_session_that_could_not_inherit_is_not_clean_and_inherits_later() {
    for is_stopping in [true, false] {
        let sandbox = Sandbox::new();
        let claude = FakeClaude::open(&sandbox, &[]);
        let child = clear_behind_a_writer(&sandbox, &claude);
        if is_stopping {
            assert_eq!(named(&stop(&claude, "new")), [&child]);
            assert_eq!(children(&claude, "new"), [child]);
        } else {
            let collected = claude.agentctl("new", &["await", "--children"]).run();
            let details = &collected.error(11, "children_failed")["details"];
            assert_eq!(column(&details["executions"], "id"), [child]);
        }
    }
}

#[test]
fn a_session_that_is_resumed_keeps_what_its_heir_never_got() {
    let sandbox = Sandbox::new();
    let claude = FakeClaude::open(&sandbox, &[]);
    let child = clear_behind_a_writer(&sandbox, &claude);
    start(&claude, "old", json!({"source": "resume"}));
    assert_eq!(stop(&claude, "new"), Value::Null);
    assert_eq!(children(&claude, "old"), [child]);
}

#[test]
fn what_a_session_left_is_named_in_every_directory_that_it_was_in() {
    let sandbox = Sandbox::new();
    let closed = FakeClaude::open(&sandbox, &[]);
    let child = closed.launch("closed", "true");
    let directories: Vec<_> = numbers(10).map(|name| sandbox.path(&name)).collect();
    for directory in &directories {
        answer(closed.hook("closed", "stop", json!({"cwd": directory})).run());
    }
    drop(closed);
    let claude = FakeClaude::open(&sandbox, &[]);
    let told = start(&claude, "new", json!({"source": "startup", "cwd": directories[0]}));
    assert!(context(&told).to_string().contains(&child), "{told}");
}

#[test]
fn a_start_hook_with_no_room_for_leftovers_tells_the_person() {
    let sandbox = Sandbox::new();
    let left = FakeClaude::open(&sandbox, &[]).launch("closed", "true");
    let mut terminals = Vec::new();
    let mut warnings = 0;
    // Each `@` is escaped, so twenty such names fill the hook. What room is left depends on their
    // length.
    for length in 55..75 {
        let claude = FakeClaude::open(&sandbox, &[]);
        let session = length.to_string();
        let names = numbers(20).map(|_| "@".repeat(length));
        Sandbox::record_siblings(&sandbox.journal(), &claude.launch(&session, "true"), names);
        let told = start(&claude, &session, json!({"source": "resume"}));
        let warns = told["systemMessage"].to_string().contains("left work uncollected (1)");
        assert_ne!(warns, context(&told).to_string().contains(&left), "{told}");
        warnings += usize::from(warns);
        terminals.push(claude);
    }
    assert_ne!(warnings, 0);
}

#[test]
fn one_wait_covers_any_number_of_executions() {
    let sandbox = Sandbox::new();
    let parent = sandbox.launch("gate never");
    let first = sandbox.launch_under(&parent, "gate never");
    let journal = sandbox.journal();
    let ids = Sandbox::record_siblings(&journal, &first, numbers(100));
    let own = |id: &String| journal.side_files().lock_owner(id.parse().unwrap()).unwrap();
    let _owners: Vec<_> = ids.iter().map(own).collect();
    let covered =
        || sandbox.run(["children", "--execution", &parent]).json["result"]["covered"].take();

    let waiter = sandbox.agentctl(["await".into(), first].into_iter().chain(ids)).spawn();
    wait_until("all are covered", || covered() == 101);
    drop(waiter);
    wait_until("none is covered", || covered() == 0);
}
