//! What a session that starts takes over from the sessions before it.

use agentctl_journal::internal::ScopeCount;
use serde_json::{Value, json};

use crate::hooks::{answer, context, named};
use crate::support::{FakeClaude, Sandbox, column};

const LEFT_OVER: &str = "Earlier sessions in this directory";

/// What the start hook tells the model.
fn start(claude: &FakeClaude<'_>, session: &str, payload: Value) -> String {
    let answer = answer(claude.hook(session, "session-start", payload).run());
    assert_eq!(answer["systemMessage"], Value::Null);
    context(&answer).as_str().unwrap_or_default().into()
}

fn children(claude: &FakeClaude<'_>, session: &str) -> Vec<String> {
    column(&claude.agentctl(session, &["children"]).run().result()["executions"], "id")
}

#[test]
fn a_cleared_or_forked_session_inherits_the_open_children_and_their_reminder() {
    for source in ["clear", "fork"] {
        let sandbox = Sandbox::new();
        let (claude, other) = (FakeClaude::open(&sandbox, &[]), FakeClaude::open(&sandbox, &[]));
        let keyed = ["run", "--detach", "--request-key", "k", "--", "gate", "end"];
        let child = claude.agentctl("old", &keyed).run().id();
        sandbox.ok(["await", &claude.launch("old", "true")]);
        let others = other.launch("other", "true");
        let stop = |session| answer(claude.hook(session, "stop", json!({})).run());
        assert_eq!(named(&stop("old")), [&child]);

        let told = start(&claude, "new", json!({"source": source}));
        assert!(told.contains(&child) && !told.contains(&others), "{told}");
        assert_eq!(children(&claude, "old"), [""; 0]);
        assert_eq!(children(&other, "other"), [others]);
        assert_eq!(named(&stop("new")), [&child]);
        assert_eq!(claude.agentctl("new", &keyed).run().id(), child);

        sandbox.open("end");
        let collected = claude.agentctl("new", &["await", "--children"]).run().result();
        assert_eq!(column(&collected["executions"], "id"), [child]);
        sandbox.ok(["data", "verify"]);
    }
}

#[test]
fn work_that_is_recorded_under_another_parent_is_inherited_too() {
    let sandbox = Sandbox::new();
    let (claude, tmux) = (FakeClaude::open(&sandbox, &[]), sandbox.launch("gate never"));
    let launch = claude.agentctl("old", &["run", "--detach", "--", "true"]);
    let inside = launch.env("AGENTCTL_EXECUTION_ID", &tmux).run().id();
    let collected = claude.agentctl("old", &["run", "--", "true"]).run().id();
    let forgotten = sandbox.launch_under(&collected, "true");

    for session in ["new", "newer"] {
        start(&claude, session, json!({"source": "clear"}));
        assert_eq!(children(&claude, session), [inside.as_str(), &forgotten]);
    }
    assert_eq!(
        column(&sandbox.ok(["children", "--execution", &tmux])["executions"], "id"),
        [inside]
    );
    sandbox.ok(["data", "verify"]);
}

#[test]
fn a_fork_in_another_process_inherits_only_from_an_original_that_is_closed() {
    let sandbox = Sandbox::new();
    let original = FakeClaude::open(&sandbox, &[]);
    let child = original.launch("old", "true");
    let fork = FakeClaude::open(&sandbox, &["--resume", "old", "--fork-session"]);
    assert_eq!(start(&fork, "first", json!({"source": "fork"})), "");
    drop(original);
    start(&fork, "second", json!({"source": "fork"}));
    assert_eq!(children(&fork, "second"), [child]);
}

#[test]
fn without_a_link_the_start_hook_names_what_ended_sessions_left_in_this_directory() {
    let sandbox = Sandbox::new();
    let (closed, claude) = (FakeClaude::open(&sandbox, &[]), FakeClaude::open(&sandbox, &[]));
    let (first, second) = (closed.launch("closed", "true"), claude.launch("replaced", "true"));
    let startup = || json!({"source": "startup"});
    assert_eq!(start(&claude, "replaced", json!({"source": "resume"})).find(LEFT_OVER), None);

    drop(closed);
    let told = start(&claude, "new", startup());
    assert!(told.contains(LEFT_OVER) && told.contains(&first) && told.contains(&second), "{told}");
    assert_eq!(children(&claude, "new"), [""; 0]);
    assert_eq!(start(&claude, "new", json!({"source": "startup", "cwd": sandbox.home()})), "");
    assert_eq!(start(&claude, "new", json!({"source": "compact"})), "");

    for child in [first, second] {
        sandbox.ok(["await", &child]);
    }
    assert_eq!(start(&claude, "new", startup()), "");
    let notes = sandbox.journal().side_files().root().join("sessions");
    assert_eq!(std::fs::read_dir(notes).unwrap().count(), 0);
}

#[test]
fn an_ended_session_that_cannot_be_checked_is_reported_and_hides_no_other() {
    let sandbox = Sandbox::new();
    let [ruined, sound] =
        ["ruined", "sound"].map(|id| FakeClaude::open(&sandbox, &[]).launch(id, "true"));
    let miscounted = sandbox.journal().write(|transaction| {
        let scope = transaction.execution(ruined.parse().unwrap())?.scope;
        transaction.put(&ScopeCount { scope, members: 2 })
    });
    miscounted.unwrap();

    let claude = FakeClaude::open(&sandbox, &[]);
    let answer = answer(claude.hook("new", "session-start", json!({"source": "startup"})).run());
    assert!(context(&answer).to_string().contains(&sound), "{answer}");
    assert!(answer["systemMessage"].to_string().contains("an earlier session"), "{answer}");
}
