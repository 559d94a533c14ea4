//! Idle sessions in the real terminal UIs, and the model requests that waking them costs.

use std::thread;
use std::time::{Duration, Instant};

use agentctl_testkit::{
    Conversation, ModelServer, NO_MORE_OFFERS, Process, RealCli, Terminal, Tui, follow_directives,
    follow_offers, processes_in,
};
use nix::sys::signal::{Signal, kill};

use crate::hooks::{guarded, start, trust_hooks};
use crate::support::{PATIENCE, Sandbox};
use crate::terminal::open;

const WAKE: &str = "[agentctl] Work that you started is ready";
/// The skill quotes only a part of this.
const PROMISE: &str = "In this session, you will be woken";
const REMINDER: &str = "You are ending your turn";
const WAKE_LIMIT: Duration = Duration::from_secs(15);
/// Longer than any of the CLIs waits for a command, which is 120 s at most.
const LONG: Duration = Duration::from_secs(125);

/// Fields are dropped in order, so the terminal goes first.
struct TerminalSession {
    terminal: Terminal,
    sandbox: Sandbox,
    server: ModelServer,
}

impl TerminalSession {
    /// `multiply GATE N` answers `product=` and six times N, which no prompt or command line holds.
    fn open(tui: Tui) -> Self {
        let server = ModelServer::start(follow_offers);
        let sandbox = guarded(tui.cli(), &server);
        sandbox.script(
            "multiply",
            "until [ -e ~/$1.open ]; do sleep 0.5; done; echo product=$((6 * $2)).",
        );
        Self { terminal: open(&sandbox, tui), sandbox, server }
    }

    /// Runs a turn that launches work. It must end at once, and leave one waiter.
    fn launch(&self, script: &str, answer: &str) {
        let before = self.server.request_count();
        self.terminal.submit(&format!("[[sh {script}]] [[say {answer}]]"));
        self.terminal.sees_turn_end(answer);
        // Some CLIs show the turn's end before its stop hook has run. That hook would block if the
        // test went on to end the child or the waiter. It starts together with the waiter, so it
        // is running or done by the time that the waiter has a post.
        self.terminal.wait_until("one waiter is left, and the stop hook has ended", || {
            self.posts() > 0 && self.waiters().len() == 1 && self.hooks("stop").is_empty()
        });
        assert_eq!(self.server.request_count(), before + 2, "the turn was held back");
    }

    fn waiters(&self) -> Vec<Process> {
        self.hooks("wake")
    }

    fn hooks(&self, name: &str) -> Vec<Process> {
        let processes = processes_in(self.sandbox.home()).into_iter();
        let program = self.sandbox.path("bin/agentctl").display().to_string();
        processes.filter(|it| it.command.starts_with(&format!("{program} hook {name}"))).collect()
    }

    /// How many sessions have the file that a waiter locks.
    fn posts(&self) -> usize {
        let notes = self.sandbox.journal().side_files().root().join("sessions");
        let files = std::fs::read_dir(notes).into_iter().flatten().flatten();
        files.filter(|it| it.path().extension() == Some("wake".as_ref())).count()
    }

    /// Ends the children behind `gate`, and sees the model get `products` with no key pressed.
    /// Returns how long the first wake took, and the requests that followed.
    fn release(&self, gate: &str, products: &[u32]) -> (Duration, Vec<Conversation>) {
        let (before, ended) = (self.server.request_count(), Instant::now());
        self.sandbox.open(gate);
        let has_all = |it: &Conversation| {
            let outputs: String = it.shell_outputs().collect();
            products.iter().all(|product| outputs.contains(&format!("product={product}.")))
        };
        self.server.wait_for(PATIENCE, has_all);
        self.terminal.sees_turn_end(NO_MORE_OFFERS);
        let requests = self.server.requests().split_off(before);
        assert!(requests[0].conversation.last_user_text().contains(WAKE));
        assert!(!requests[0].conversation.last_user_text().contains("product="));
        (requests[0].arrived - ended, requests.into_iter().map(|it| it.conversation).collect())
    }
}

fn is_woken(tui: Tui, session: &TerminalSession) {
    // OMP names the session only to a command that mentions agentctl.
    session
        .sandbox
        .script("two", "$1 run --detach -- multiply first 7; $1 run --detach -- multiply second 8");
    session.launch("two agentctl", "Later.");
    assert!(session.server.conversations()[0].contains(PROMISE));
    // The passing of time is what is tested.
    thread::sleep(LONG);
    assert_eq!(session.server.request_count(), 2, "a request was spent on waiting");

    // A headless run of Codex makes such a file. It is no sign that the person has left.
    session.sandbox.write(".codex/thread-writer-locks/another.lock", "");
    let (first, requests) = session.release("first", &[42]);
    assert_eq!(requests.len(), 2);
    session.terminal.wait_until("a waiter takes over", || session.waiters().len() == 1);
    let (second, requests) = session.release("second", &[48]);
    assert_eq!(requests.len(), 2);

    let twenty =
        "for n in $(seq 10 29); do $1 run --detach --output brief -- multiply all $n; done";
    session.sandbox.script("twenty", twenty);
    session.launch("twenty agentctl", "Twenty run.");
    let (_, requests) = session.release("all", &Vec::from_iter((10..30).map(|n| 6 * n)));
    session.terminal.wait_until("all is collected", || session.sandbox.ok(["inbox"])["total"] == 0);
    session.terminal.wait_until("no waiter is left", || session.waiters().is_empty());
    let last = requests.last().unwrap();
    let wakes = last.user_texts().filter(|text| text.contains(WAKE)).count() - 2;
    println!(
        "{tui:?}: woken in {first:.1?} and {second:.1?}; 20 children: {wakes} wakes, {} requests",
        requests.len()
    );
    assert!(first.max(second) < WAKE_LIMIT && (1..=2).contains(&wakes));
    assert!(wakes == 2 || !last.contains(REMINDER));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn an_idle_session_costs_no_request_and_is_woken_on_every_route() {
    use Tui::{Claude, Codex, CodexDaemon, Omp, OpenCode1, OpenCode2};
    thread::scope(|scope| {
        for tui in [Claude, Codex, CodexDaemon, OpenCode1, OpenCode2, Omp] {
            // They start one by one, since starting is what takes the processor.
            let session = TerminalSession::open(tui);
            scope.spawn(move || is_woken(tui, &session));
        }
    });
}

/// The waiter must be gone before the child ends, or else never wake the session.
fn is_not_run_unattended(tui: Tui, leave: impl Fn(&mut Terminal)) {
    let mut session = TerminalSession::open(tui);
    session.launch("agentctl run --detach -- multiply end 7", "Later.");
    leave(&mut session.terminal);
    session.sandbox.open("end");
    session.terminal.wait_until("no waiter is left", || session.waiters().is_empty());
    session.terminal.wait_until("the child ends", || session.sandbox.ok(["inbox"])["total"] == 1);
    assert!(session.server.conversations().iter().all(|it| !it.contains(WAKE)));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_session_that_was_closed_or_replaced_is_not_run_unattended() {
    let start_afresh = |terminal: &mut Terminal| {
        terminal.submit("/new");
        terminal.wait_until("the old session is gone", || !terminal.screen().contains("Later."));
    };
    thread::scope(|scope| {
        scope.spawn(|| is_not_run_unattended(Tui::CodexDaemon, start_afresh));
        for tui in [Tui::Claude, Tui::CodexDaemon, Tui::OpenCode2, Tui::Omp] {
            is_not_run_unattended(tui, |terminal| {
                terminal.signal(Signal::SIGKILL);
            });
        }
        is_not_run_unattended(Tui::OpenCode1, |terminal| {
            start_afresh(terminal);
            terminal.submit("[[say Hello.]]");
            terminal.sees_turn_end("Hello.");
        });
    });
}

/// These CLIs do not kill the waiter that their plugin has started.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_waiter_neither_delays_nor_outlives_an_exit() {
    for tui in [Tui::OpenCode1, Tui::Omp] {
        let mut session = TerminalSession::open(tui);
        session.launch("agentctl run --detach -- multiply never 7", "Later.");
        assert!(session.terminal.exit().success(), "{tui:?}");
        session.terminal.wait_until("no waiter is left", || session.waiters().is_empty());
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn the_session_that_inherits_a_child_is_the_one_that_is_woken() {
    for (tui, command) in [(Tui::Claude, "/clear"), (Tui::Omp, "/new")] {
        let session = TerminalSession::open(tui);
        session.launch("agentctl run --detach -- multiply end 7", "Later.");
        session.terminal.submit(command);
        session.terminal.wait_until("the old session is gone", || {
            !session.terminal.screen().contains("Later.")
        });
        session.terminal.wait_until("one waiter is left", || {
            session.waiters().len() == 1 && session.posts() == 1
        });
        let (_, requests) = session.release("end", &[42]);
        assert!(!requests[0].contains("Later."));
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_lost_wake_reaches_the_model_with_the_next_prompt() {
    for tui in [Tui::Claude, Tui::CodexDaemon, Tui::OpenCode1, Tui::OpenCode2, Tui::Omp] {
        let session = TerminalSession::open(tui);
        session.launch("agentctl run --detach -- multiply end 7", "Later.");
        kill(session.waiters()[0].pid, Signal::SIGKILL).unwrap();
        session.sandbox.open("end");
        session
            .terminal
            .wait_until("the child ends", || session.sandbox.ok(["inbox"])["total"] == 1);

        session.terminal.submit("[[say Hello.]]");
        let prompted = session.server.wait_for(PATIENCE, |it| it.contains("Hello."));
        assert!(prompted.contains(PROMISE) && prompted.contains(WAKE), "{tui:?}");
        // The model ignores it, so the stop hook blocks.
        session.server.wait_for(PATIENCE, |it| it.last_shell_output().contains("product=42"));
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_headless_run_is_held_back_for_a_running_child_and_then_exits() {
    for (cli, flags) in [
        (RealCli::Claude, "-p --permission-mode dontAsk --allowedTools Bash"),
        (RealCli::Codex, "exec --skip-git-repo-check -s danger-full-access"),
        (RealCli::Omp, "-p"),
    ] {
        let server = ModelServer::start(follow_directives);
        let sandbox = guarded(cli, &server);
        if cli == RealCli::Codex {
            trust_hooks(&sandbox);
        }
        start(&sandbox, cli, flags, "[[sh agentctl run --detach -- gate never]] [[say Later.]]");
        let [first, _, held_back] = &server.conversations()[..] else { panic!("{cli:?}") };
        assert!(!first.contains(PROMISE) && held_back.contains(REMINDER));
    }
}
