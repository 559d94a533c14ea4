//! What becomes of a session's children when the person starts afresh, in the real terminal UIs.

use agentctl_testkit::{ModelServer, Tui, follow_directives};

use crate::sandbox_with;
use crate::support::PATIENCE;
use crate::terminal::open;

/// The child puts this together, so no prompt or command line holds it.
const ANSWER: &str = "product=42";

fn the_next_session_gets_the_result(tui: Tui, command: &str, inherits: bool) {
    let server = ModelServer::start(follow_directives);
    let sandbox = sandbox_with(tui.cli(), &server);
    sandbox.ok(["setup", tui.cli().harness(), "--no-wake"]);
    sandbox.script("multiply", "gate end; echo product=$((6 * 7))");
    let terminal = open(&sandbox, tui);
    terminal.submit("[[sh agentctl run --detach -- multiply]] [[say Later.]] [[say Not now.]]");
    server.wait_for(PATIENCE, |it| it.contains("No second reminder"));
    terminal.sees_turn_end("Not now.");
    let child = sandbox.ok(["recent"])["executions"][0]["id"].as_str().unwrap().to_owned();

    terminal.submit(command);
    let is_fork = matches!(command, "/branch" | "/fork");
    terminal.wait_until("the session is replaced", || match terminal.screen() {
        screen if is_fork => ["ranched", "orked"].iter().any(|word| screen.contains(word)),
        screen => !screen.contains("Not now."),
    });
    sandbox.open("end");
    sandbox.wait_for_end(&child);
    let which = if inherits { "--children" } else { &child };
    terminal.submit(&format!("[[sh agentctl await {which} --output brief]] [[say Got it.]]"));

    let first = server.wait_for(PATIENCE, |it| it.contains("Got it."));
    let opening = if inherits { "This session started work" } else { "Earlier sessions" };
    assert!(
        first.contains("Not now.") == is_fork && first.contains(opening) && first.contains(&child)
    );
    server.wait_for(PATIENCE, |it| it.last_shell_output().contains(ANSWER));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_inherits_after_clear() {
    the_next_session_gets_the_result(Tui::Claude, "/clear", true);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_with_its_daemon_inherits_after_clear() {
    the_next_session_gets_the_result(Tui::CodexDaemon, "/clear", true);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_inherits_after_new() {
    the_next_session_gets_the_result(Tui::Omp, "/new", true);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_hears_of_what_the_last_session_left() {
    the_next_session_gets_the_result(Tui::OpenCode2, "/new", false);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_fork_inherits() {
    for (tui, command) in [(Tui::Claude, "/branch"), (Tui::Omp, "/fork"), (Tui::Codex, "/fork")] {
        the_next_session_gets_the_result(tui, command, true);
    }
}
