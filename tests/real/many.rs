//! Real agents that meet a rate limit, and that work side by side.

use std::sync::atomic::{AtomicBool, Ordering};

use agentctl_testkit::{ModelServer, RealCli, Reply, follow_directives};

use crate::sandbox_with;

fn delegate(cli: RealCli) -> [&'static str; 7] {
    ["delegate", "--harness", cli.harness(), "--model", cli.model(), "--access", "coding"]
}

/// The provider refuses one request: the first, or the one after the agent's command.
fn survives_a_429(cli: RealCli, after_command: bool) {
    let has_refused = AtomicBool::new(false);
    let server = ModelServer::start(move |conversation| {
        let has_worked = conversation.shell_outputs().next().is_some();
        if has_worked == after_command && !has_refused.swap(true, Ordering::SeqCst) {
            Reply::Fail(429)
        } else if has_worked {
            Reply::say("Counted.")
        } else {
            Reply::shell("echo once >> count")
        }
    });
    let sandbox = sandbox_with(cli, &server);
    let done = sandbox.ok(delegate(cli).into_iter().chain([
        "--retries",
        "2",
        "--retry-delay",
        "10ms",
        "Count to one.",
    ]));
    let outcome = &done["outcome"];
    assert_eq!(outcome["content"]["text"], "Counted.");
    let [failed, _] = &outcome["attempts"].as_array().unwrap()[..] else { panic!("{outcome:#}") };
    assert_eq!(failed["failure"]["code"], "native_turn_failed");
    assert_eq!(sandbox.read("project/count"), "once\n");
    let last = server.conversations().pop().unwrap();
    assert!(
        last.contains("Count to one.") && last.contains("from where you stopped") == after_command
    );
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_survives_a_429_and_repeats_no_work() {
    [false, true].into_iter().for_each(|late| survives_a_429(RealCli::Claude, late));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_survives_a_429_and_repeats_no_work() {
    [false, true].into_iter().for_each(|late| survives_a_429(RealCli::Codex, late));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn gemini_survives_a_429_and_repeats_no_work() {
    survives_a_429(RealCli::Gemini, true);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn an_agent_that_waits_through_mcp_lends_its_slot() {
    for cli in [RealCli::Claude, RealCli::Codex] {
        let server = ModelServer::start(follow_directives);
        let sandbox = sandbox_with(cli, &server);
        sandbox.write(".claude/settings.json", r#"{"permissions":{"allow":["mcp__agentctl"]}}"#);
        sandbox.ok(["setup", cli.harness(), "--mcp"]);
        let pool = ["--pool", "p", "--max-parallel", "1"];
        let wanted = sandbox.ok(["id", "generate", "exec"])["id"].as_str().unwrap().to_owned();
        let task = format!(r#"[[sh gate go]] [[mcp await {{"ids":["{wanted}"]}}]] [[say Done.]]"#);
        let agent = sandbox.run([&delegate(cli)[..], &pool, &["--detach", &task]].concat()).id();
        let launch = ["run", "--detach", "--pool", "p", "--execution-id", &wanted];
        sandbox.ok([&launch[..], &["--", "sh", "-c", "echo product=$((6 * 7))"]].concat());
        sandbox.open("go");

        sandbox.ok(["await", &agent]);
        let told = server.conversations().pop().unwrap();
        assert!(told.tool_results().any(|it| it.contains("product=42")), "{:#?}", told.entries);
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn two_agents_edit_one_file_in_their_own_worktrees_and_both_diffs_come_back() {
    let server = ModelServer::start(follow_directives);
    let mut sandbox = sandbox_with(RealCli::Claude, &server);
    let codex = RealCli::Codex.configure(sandbox.home(), &server.url());
    sandbox.env.extend(codex.variables.into_iter().map(|(name, value)| (name.into(), value)));
    let path = std::env::split_paths(&sandbox.env[std::ffi::OsStr::new("PATH")]).chain(codex.path);
    let path = std::env::join_paths(path).unwrap();
    sandbox.env.insert("PATH".into(), path);
    sandbox.repository();

    let ids = [RealCli::Claude, RealCli::Codex].map(|cli| {
        let task = format!("[[sh echo by {} >> notes]] [[say Edited.]]", cli.harness());
        let ran = sandbox.run(delegate(cli).into_iter().chain(["--detach", "--worktree", &task]));
        assert_eq!(ran.warnings(), [""; 0]);
        (cli.harness(), ran.id())
    });
    for (name, id) in &ids {
        assert_eq!(
            sandbox.ok(["await", id])["outcome"]["workspace"]["changed_files"],
            serde_json::json!(["notes"])
        );
        let next = sandbox.ok(["continue", id, "[[sh echo again >> notes]] [[say Edited.]]"]);
        let apply = format!(
            "agentctl diff {} | git apply; cat notes; git checkout -q notes",
            next["id"].as_str().unwrap()
        );
        assert_eq!(sandbox.shell(&apply), format!("first\nby {name}\nagain\n"));
    }
    assert_eq!(sandbox.shell("git status --porcelain"), "");
}
