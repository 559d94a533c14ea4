//! Whose child is a launch?

use serde_json::{Value, json};

use crate::support::{Call, Sandbox, column, wait_until};

/// Of provider `claude` and session `one`, computed with `sha256sum`.
const ONE: &str = "sha256:724488e58f3a92015f7055a08c5776ec806991681d29da98a8cba04629961131";

fn identity(sandbox: &Sandbox, flags: &[&str], variables: &[(&str, &str)]) -> Value {
    let call = sandbox.agentctl(["identity"].iter().chain(flags));
    variables.iter().fold(call, |call, (name, value)| call.env(name, value)).run().result()
}

#[test]
fn the_first_rule_that_matches_wins() {
    let sandbox = Sandbox::new();
    let running = sandbox.launch("gate never");
    let all = [
        ("AGENTCTL_CALLER_PROVIDER", "gemini"),
        ("AGENTCTL_CALLER_NATIVE_SESSION_ID", "g"),
        ("AGENTCTL_EXECUTION_ID", running.as_str()),
        ("CLAUDE_CODE_SESSION_ID", "one"),
    ];
    for flags in [
        ["--provider=claude", "--native-session-id=one"],
        ["--provider=claude", &format!("--caller={ONE}")],
    ] {
        let named = identity(&sandbox, &flags, &all);
        assert_eq!((&named["source"], &named["native_session_id"]), (&json!("flags"), &json!(ONE)));
    }
    assert_eq!(identity(&sandbox, &[], &all)["provider"], "gemini");
    assert_eq!(identity(&sandbox, &[], &all[2..])["execution_id"], running);
    assert_eq!(identity(&sandbox, &[], &all[3..])["native_session_id"], ONE);
    assert_eq!(identity(&sandbox, &[], &[("CODEX_THREAD_ID", "t")])["provider"], "codex");
    assert_eq!(identity(&sandbox, &[], &[("OPENCODE_SESSION_ID", "s")])["provider"], "opencode");
    assert_eq!(identity(&sandbox, &[], &[])["source"], "unknown");
    sandbox.run(["identity", "--provider", "claude"]).error(2, "caller_incomplete");
}

#[test]
fn an_execution_variable_that_is_foreign_or_stale_gives_way() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo hi", "");
    let ended = sandbox.run(["delegate", "--harness", "claude", "task"]).id();
    let foreign = sandbox.run(["id", "generate", "exec"]).id();
    for (id, session, source) in [
        (ended.as_str(), "", "execution_variable"),
        (&ended, "scripted-session-1", "execution_variable"),
        (&ended, "a later session", "session_variable"),
        (&foreign, "one", "session_variable"),
        ("nonsense", "", "unknown"),
    ] {
        let variables = [("AGENTCTL_EXECUTION_ID", id), ("CLAUDE_CODE_SESSION_ID", session)];
        assert_eq!(identity(&sandbox, &[], &variables)["source"], source, "{variables:?}");
    }
}

#[test]
fn the_id_of_a_cancelled_execution_is_stale_once_it_has_ended() {
    let sandbox = Sandbox::new();
    let cancelled = sandbox.launch("gate never");
    sandbox.ok(["cancel", &cancelled]);
    let shell = |args: &[&str]| sandbox.agentctl(args).env("AGENTCTL_EXECUTION_ID", &cancelled);
    assert_eq!(shell(&["identity"]).run().result()["source"], "unknown");
    assert_eq!(shell(&["run", "--", "true"]).run().result()["parent_execution_id"], Value::Null);

    let launch = shell(&["run", "--detach", "--", "true"]);
    let child = launch.env("CLAUDE_CODE_SESSION_ID", "one").run().id();
    assert_eq!(sandbox.children_of_session("claude", "one"), [child]);
}

#[test]
fn sessions_inside_a_live_command_are_guarded_as_themselves_and_its_exit_check_sees_their_work() {
    let sandbox = Sandbox::new();
    let launch = sandbox.agentctl(["run", "--detach", "--", "gate", "tmux"]);
    let tmux = launch.env("CLAUDE_CODE_SESSION_ID", "outer").run().id();
    let inside = |call: Call| call.env("AGENTCTL_EXECUTION_ID", &tmux);
    let session =
        |id: &str, args: &[&str]| inside(sandbox.agentctl(args)).env("CLAUDE_CODE_SESSION_ID", id);
    let [one, two] =
        ["one", "two"].map(|id| session(id, &["run", "--detach", "--", "gate", id]).run().id());
    let own = sandbox.launch_under(&tmux, "true");

    let reminder = inside(sandbox.stop_hook("claude", "one")).run().text();
    assert!(reminder.contains(&one) && !reminder.contains(&two) && !reminder.contains(&own));
    // As when it is resumed in another terminal.
    assert_eq!(sandbox.children_of_session("claude", "one"), [one.as_str()]);

    let waiter = session("one", &["await", "--children"]).spawn();
    let covered = || sandbox.ok(["children", "--execution", &tmux])["covered"] == 1;
    wait_until("the session's waiter covers its child, and no other", covered);
    sandbox.open("one");
    assert_eq!(column(&waiter.finish().result()["executions"], "id"), [one]);

    sandbox.open("tmux");
    let ended = sandbox.run(["await", &tmux, "--require-collected"]);
    let left = &ended.error(10, "uncollected_children")["details"]["uncollected_children"];
    assert_eq!(column(left, "id"), [two.as_str(), &own]);
    assert_eq!(sandbox.children_of_session("claude", "outer"), [two.as_str(), &own]);
    assert!(inside(sandbox.stop_hook("claude", "two")).run().text().contains(&two));
    sandbox.ok(["data", "verify"]);
}

#[test]
fn an_ambiguous_caller_launches_with_a_warning_and_has_no_children_to_check() {
    let sandbox = Sandbox::new();
    let two = |args: &[&str]| {
        sandbox.agentctl(args).env("CLAUDE_CODE_SESSION_ID", "a").env("CODEX_THREAD_ID", "b").run()
    };
    let launched = two(&["run", "--detach", "--", "true"]);
    assert_eq!(
        (launched.warnings(), &launched.result()["caller_identity"]),
        (vec!["caller_ambiguous".into()], &Value::Null)
    );
    for query in [&["children"][..], &["await", "--children"], &["inbox", "--mine"]] {
        assert_eq!(two(query).error(8, "children_identity_unknown")["details"]["complete"], false);
    }
}

#[test]
fn a_session_that_forgot_its_ids_lists_its_open_children_by_name() {
    let sandbox = Sandbox::new();
    let from = |session, args: &[&str]| {
        sandbox.agentctl(args).env("CLAUDE_CODE_SESSION_ID", session).run()
    };
    let tests = from("one", &["run", "--detach", "--name", "tests", "--", "true"]).id();
    from("one", &["run", "--name", "collected", "--", "true"]).success();
    from("one", &["run", "--detach", "--name", "build", "--", "gate", "never"]).success();
    from("two", &["run", "--detach", "--name", "not mine", "--", "true"]).success();
    sandbox.wait_for_end(&tests);

    let children = from("one", &["children"]).result();
    assert_eq!(column(&children["executions"], "name"), ["tests", "build"]);
    assert_eq!(
        column(&children["executions"], "reason"),
        ["terminal_uncollected", "running_without_known_waiter"]
    );
    assert_eq!(
        (&children["provider"], &children["native_session_id"]),
        (&json!("claude"), &json!(ONE))
    );
    let summary = from("one", &["children", "--summary"]).result();
    assert_eq!((&summary["count"], &summary["executions"]), (&json!(2), &json!([])));
}

#[test]
fn a_native_session_id_never_shows() {
    let sandbox = Sandbox::new();
    sandbox.claude(r#"echo "lost $CLAUDE_CODE_SESSION_ID" >&2; exit 1"#, "");
    let launch = sandbox.agentctl(["delegate", "--harness", "claude", "--detach", "task"]);
    let id = launch.env("CODEX_THREAD_ID", "scripted-session-0").run().id();
    for args in [
        &["await", &id][..],
        &["status", &id],
        &["recent"],
        &["logs", &id, "--stderr"],
        &["logs", &id, "--stderr", "--offset", "6"],
        &["continue", &id, "--plan", "more"],
    ] {
        let shown = sandbox.run(args).text();
        assert!(shown.contains(&id) && !shown.contains("ted-session"), "{shown}");
    }
    assert!(
        sandbox.ok(["logs", &id, "--stderr"])["text"].as_str().unwrap().starts_with("lost ***")
    );
}

#[test]
fn a_native_session_id_is_hidden_in_a_request_for_attention() {
    let sandbox = Sandbox::new();
    let asks = r#"echo '{"type":"attention","message":"approve sess-12345678","session_id":"sess-12345678"}'; gate never"#;
    sandbox.script("asks", asks);
    let error = sandbox
        .run(["run", "--adapter", "generic-process", "--", "asks"])
        .error(10, "attention_required");
    assert_eq!(error["details"]["attention_message"], "approve *************");
}
