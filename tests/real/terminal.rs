//! Real CLIs in their terminal UIs, after `setup`.

use agentctl_testkit::{ModelServer, NO_MORE_OFFERS, Terminal, Tui, follow_offers, processes_in};

use crate::hooks::guarded;
use crate::support::Sandbox;

const REMINDER: &str = "No second reminder";
/// The child puts this together, so no prompt or command line holds it.
const ANSWER: &str = "product=42";

pub fn open(sandbox: &Sandbox, tui: Tui) -> Terminal {
    Terminal::start(tui, &sandbox.env, &sandbox.path("project"), &[])
}

fn is_held_back_once_and_collects(tui: Tui) {
    let server = ModelServer::start(follow_offers);
    let sandbox = guarded(tui.cli(), &server);
    sandbox.script("multiply", "echo product=$((6 * 7))");
    let terminal = open(&sandbox, tui);

    // The gate keeps the turn going until the child has ended.
    terminal.submit("[[sh agentctl run --detach -- multiply; gate ended]] [[say Later.]]");
    let latest = || sandbox.ok(["recent"])["executions"][0].clone();
    terminal.wait_until("the child ends", || latest()["terminal_at"].is_string());
    sandbox.open("ended");
    terminal.sees_turn_end(NO_MORE_OFFERS);

    let conversations = server.conversations();
    let [_, stopping, held_back, collected] = &conversations[..] else {
        panic!("expected four requests: {:#?}", conversations.last().map(|it| &it.entries))
    };
    assert!(!stopping.contains(REMINDER) && held_back.last_user_text().contains(REMINDER));
    assert!(!held_back.contains(ANSWER));
    assert!(collected.last_shell_output().contains(ANSWER), "{:#?}", collected.entries);
    assert_eq!(latest()["acknowledgement_source"], "await");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);

    drop(terminal);
    assert_eq!(processes_in(sandbox.home()), []);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_is_held_back_once() {
    is_held_back_once_and_collects(Tui::Claude);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_is_held_back_once() {
    is_held_back_once_and_collects(Tui::Codex);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_with_its_daemon_is_held_back_once() {
    is_held_back_once_and_collects(Tui::CodexDaemon);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_1_is_held_back_once() {
    is_held_back_once_and_collects(Tui::OpenCode1);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_is_held_back_once() {
    is_held_back_once_and_collects(Tui::OpenCode2);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_is_held_back_once() {
    is_held_back_once_and_collects(Tui::Omp);
}
