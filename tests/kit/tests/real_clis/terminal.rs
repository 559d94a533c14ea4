//! Each real CLI's terminal UI, through the driver.

use std::fs;
use std::process::Command;
use std::time::Duration;

use agentctl_testkit::{ModelServer, RealCli, Terminal, Tui, follow_offers, processes_in};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::Home;

const PATIENCE: Duration = Duration::from_secs(90);
/// The shell knows no such program here, and says so, which shows that the command ran.
const OFFER: &str = "/missing/agentctl await";

fn start(tui: Tui, home: &Home) -> Terminal {
    Terminal::start(tui, &home.variables, &home.project(), &[])
}

fn clears_exits_and_leaves_no_process(tui: Tui, clear: &str) {
    let server = ModelServer::start(follow_offers);
    let home = Home::new(tui.cli(), &server);
    let mut terminal = start(tui, &home);

    let detach = "(cd /; setsid -f sleep 600 </dev/null >/dev/null 2>&1)";
    terminal.submit(&format!("[[sh {detach}]] [[say Detached.]]"));
    terminal.sees_turn_end("Detached.");
    terminal.submit(clear);
    terminal.wait_until("the old session is gone", || !terminal.screen().contains("Detached."));
    terminal.submit("[[say Fresh.]]");
    terminal.sees_turn_end("Fresh.");
    let [_, _, fresh] = &server.conversations()[..] else { panic!("expected three requests") };
    assert!(!fresh.contains("Detached."), "{:#?}", fresh.entries);

    assert!(terminal.exit().success());
    let left = processes_in(home.path());
    assert!(left.iter().any(|process| process.command.ends_with("sleep 600")), "{left:#?}");
    drop(terminal);
    assert_eq!(processes_in(home.path()), []);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_clears_and_exits() {
    clears_exits_and_leaves_no_process(Tui::Claude, "/clear");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_clears_and_exits() {
    clears_exits_and_leaves_no_process(Tui::Codex, "/new");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_with_its_daemon_clears_and_exits() {
    clears_exits_and_leaves_no_process(Tui::CodexDaemon, "/clear");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_1_clears_and_exits() {
    clears_exits_and_leaves_no_process(Tui::OpenCode1, "/new");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_clears_and_exits() {
    clears_exits_and_leaves_no_process(Tui::OpenCode2, "/new");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_clears_and_exits() {
    clears_exits_and_leaves_no_process(Tui::Omp, "/new");
}

#[track_caller]
fn assert_the_offer_is_run(server: &ModelServer) {
    let ran = server.wait_for(PATIENCE, |it| it.last_shell_output().contains("/missing/agentctl"));
    assert!(ran.last_user_text().contains(OFFER), "{:#?}", ran.entries);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_runs_what_a_task_notification_offers() {
    let server = ModelServer::start(follow_offers);
    let home = Home::new(RealCli::Claude, &server);
    let command = format!("mkdir ~/woken || exit 0; printf 'Run:\\n  {OFFER}\\n' >&2; exit 2");
    let hook = json!({"type": "command", "command": command, "asyncRewake": true});
    let settings = json!({"hooks": {"Stop": [{"hooks": [hook]}]}});
    fs::create_dir(home.path().join(".claude")).unwrap();
    fs::write(home.path().join(".claude/settings.json"), settings.to_string()).unwrap();
    let terminal = start(Tui::Claude, &home);

    terminal.submit("[[say Later.]]");
    assert_the_offer_is_run(&server);
    assert!(server.conversations()[1].last_user_text().contains("<task-notification>"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_hears_from_a_background_subagent_and_ends_on_a_hangup() {
    let server = ModelServer::start(follow_offers);
    let home = Home::new(RealCli::Claude, &server);
    let mut terminal = start(Tui::Claude, &home);

    terminal.submit("[[spawn [[sh echo product=$((6 * 7))]] [[say Multiplied.]]]] [[say Later.]]");
    let subagent = server.wait_for(PATIENCE, |it| it.last_shell_output().contains("product=42"));
    assert!(!subagent.contains("[[spawn"));
    server.wait_for(PATIENCE, |it| it.last_user_text().contains("<result>Multiplied."));

    terminal.signal(Signal::SIGHUP);
    terminal.wait_until("no process is left", || processes_in(home.path()).is_empty());
}

fn codex_runs_what_a_queued_message_offers(tui: Tui) {
    let server = ModelServer::start(follow_offers);
    let home = Home::new(RealCli::Codex, &server);
    let terminal = start(tui, &home);
    let script = "echo $CODEX_THREAD_ID > ~/thread; cat /proc/$PPID/cmdline > ~/parent";
    terminal.submit(&format!("[[sh {script}]] [[say Later.]]"));
    terminal.sees_turn_end("Later.");
    let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
    assert_eq!(read("parent").contains("app-server"), tui == Tui::CodexDaemon);

    let queued = Command::new(RealCli::Codex.executable())
        .args(["queue", "--thread", read("thread").trim(), "--message", OFFER])
        .env_clear()
        .envs(&home.variables)
        .current_dir(home.project())
        .output()
        .unwrap();
    assert!(queued.status.success(), "{queued:?}");
    assert_the_offer_is_run(&server);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_is_woken_by_its_queue() {
    codex_runs_what_a_queued_message_offers(Tui::Codex);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_with_its_daemon_is_woken_by_its_queue() {
    codex_runs_what_a_queued_message_offers(Tui::CodexDaemon);
}
