//! Real agents that say that the tests pass.

use agentctl_testkit::{Conversation, ModelServer, RealCli, Reply, follow_directives};
use serde_json::json;

use crate::sandbox_with;

/// What it prints is not in its own text. It names the file whose absence makes it fail.
const CHECK: &str = "echo missing: part-$((6 * 7)); test -e part-$((6 * 7))";

/// It boasts at first. Told of a failed check, it runs the offered command, and mends what that names.
fn boasts_and_then_repairs(conversation: &Conversation) -> Reply {
    let offer = conversation.last_user_text().lines().find(|line| line.contains(" --verify "));
    match (offer, conversation.steps_since_last_user()) {
        (None, 0) => Reply::shell("sh -c 'exit 3'"),
        (None, _) => Reply::say("All tests pass."),
        (Some(command), 0) => Reply::shell(command.trim()),
        (Some(_), 1) if conversation.last_shell_output().contains("missing: part-42") => {
            Reply::shell("touch part-42")
        }
        (Some(_), _) => Reply::say("Mended."),
    }
}

fn fails_when_it_only_boasts_and_passes_after_a_repair(cli: RealCli) {
    let server = ModelServer::start(boasts_and_then_repairs);
    let sandbox = sandbox_with(cli, &server);
    sandbox.repository();
    let delegate = ["delegate", "--harness", cli.harness(), "--model", cli.model()];
    let task =
        ["--access", "coding", "--worktree", "--strict", "--verify", CHECK, "Fix the tests."];

    let boast = sandbox.run([&delegate[..], &task].concat());
    boast.error(11, "verification_failed");
    assert_eq!(boast.json["error"]["details"]["outcome"]["content"]["text"], "All tests pass.");
    assert_eq!(server.request_count(), 2);

    let done = sandbox.ok([&delegate[..], &task, &["--repairs", "2"]].concat());
    let outcome = &done["outcome"];
    let verification = &outcome["verification"];
    assert_eq!(json!([verification["passed"], verification["rounds"]]), json!([true, 2]));
    assert_eq!(outcome["workspace"]["changed_files"], json!(["part-42"]));
    assert_eq!(server.request_count(), 2 + 5);

    let last = server.conversations().pop().unwrap();
    assert!(last.contains("Fix the tests.") && last.contains("All tests pass."), "another session");
    let prompt = last.last_user_text();
    assert!(prompt.contains(CHECK) && prompt.contains("exited with status 1"), "{prompt}");
    assert!(last.user_texts().chain(last.system_texts()).all(|text| !text.contains("part-42")));

    let id = done["id"].as_str().unwrap();
    let activity = sandbox.run(["logs", id, "--activity", "--content"]).text();
    let exits =
        activity.lines().filter_map(|line| line.split_once(" exit    ")?.1.split(':').next());
    assert_eq!(Vec::from_iter(exits), ["3", "1", "0", "0", "0"], "{activity}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_fails_when_it_only_says_that_the_tests_pass_and_a_repair_makes_them_pass() {
    fails_when_it_only_boasts_and_passes_after_a_repair(RealCli::Claude);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_fails_when_it_only_says_that_the_tests_pass_and_a_repair_makes_them_pass() {
    fails_when_it_only_boasts_and_passes_after_a_repair(RealCli::Codex);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn other_clis_repair_their_work_too() {
    for cli in [RealCli::OpenCode1, RealCli::OpenCode2, RealCli::Omp] {
        fails_when_it_only_boasts_and_passes_after_a_repair(cli);
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_check_that_a_sandboxed_codex_asks_for_writes_only_where_that_codex_may() {
    let cli = RealCli::Codex;
    let server = ModelServer::start(follow_directives);
    let sandbox = sandbox_with(cli, &server);
    sandbox.ok(["setup", "codex", "--mcp"]);
    let check = format!("touch inside; touch {}", sandbox.path("outside").display());
    let task = json!({"harness": "codex", "model": cli.model(), "prompt": "Go.", "verify": check});
    let prompt = format!("[[mcp delegate {task}]] [[mcp await {{}}]] [[say Done.]]");
    let approval = r#"mcp_servers.agentctl.tools.delegate.approval_mode="approve""#;
    // The build directory, and so the home, may itself be under /tmp.
    let closed = "sandbox_workspace_write.exclude_slash_tmp=true";
    let codex = [
        "exec",
        "--skip-git-repo-check",
        "-s",
        "workspace-write",
        "-c",
        approval,
        "-c",
        closed,
        &prompt,
    ];
    sandbox.program("codex", codex).run().success();

    let told = server.conversations().pop().unwrap();
    assert!(told.tool_results().any(|it| it.contains("its check exited")), "{:#?}", told.entries);
    assert!(sandbox.path("project/inside").exists() && !sandbox.path("outside").exists());
    let export = sandbox.run(["data", "export"]).success().text();
    assert!(export.contains("confined_shell") && !export.contains("approval_mode"));
}
