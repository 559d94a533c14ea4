//! A turn of each real CLI is killed, and `resume` goes on with it.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentctl_testkit::{Conversation, ModelServer, RealCli, Reply, processes_in};
use nix::sys::signal::{Signal, kill};

use crate::sandbox_with;
use crate::support::{Sandbox, wait_until};

const NOTICE: &str = "Your last turn was interrupted";

fn delegate(cli: RealCli, sandbox: &Sandbox) -> String {
    // They are scripts because Gemini refuses such a line as a command.
    sandbox.script("first-step", "echo x >> steps; echo product=$((6 * 7))");
    sandbox.script("second-step", "touch stuck; sleep 600");
    let access = if cli == RealCli::Codex { "full" } else { "coding" };
    let flags = ["--harness", cli.harness(), "--model", cli.model(), "--access", access];
    sandbox.run([&["delegate", "--detach", "Remember the walrus."][..], &flags].concat()).id()
}

/// Kills the owner first, so that it records nothing of the others.
fn kill_everything(sandbox: &Sandbox, id: &str) {
    sandbox.kill_owner(id);
    wait_until("every process has ended", || {
        let left = processes_in(sandbox.home());
        left.iter().for_each(|process| _ = kill(process.pid, Signal::SIGKILL));
        left.is_empty()
    });
}

/// Takes a step, then a second that never ends, and answers once it has been told why.
fn work_until_interrupted(conversation: &Conversation) -> Reply {
    if conversation.last_user_text().contains(NOTICE) {
        Reply::say("RESUMED")
    } else if conversation.contains("product=42") {
        Reply::shell("second-step")
    } else {
        Reply::shell("first-step")
    }
}

fn goes_on_with_its_history(cli: RealCli) {
    let server = ModelServer::start(work_until_interrupted);
    let sandbox = sandbox_with(cli, &server);
    let id = delegate(cli, &sandbox);
    wait_until("its second step runs", || sandbox.path("project/stuck").exists());
    let order = sandbox.journal().side_files().order(id.parse().unwrap());
    wait_until("its owner has seen a tool call", || fs::read(&order).unwrap()[16..32] == [0; 16]);
    wait_until("its session is recorded", || {
        let journal = sandbox.journal();
        let record =
            journal.read(journal.busy_deadline(), |now| now.execution(id.parse().unwrap()));
        record.unwrap().session.is_some()
    });
    // Some CLIs save their history a moment after they have made it.
    wait_until("its CLI has saved the first step", || has_saved(sandbox.home(), b"product=42"));
    kill_everything(&sandbox, &id);

    let reply = sandbox.ok(["resume", "--all"]);
    assert_eq!(reply["resumed"][0]["how"], "session", "{cli:?}: {reply:#}");
    let last = sandbox.ok(["await", &id, "--follow"]);
    assert_eq!(last["outcome"]["content"]["text"], "RESUMED", "{cli:?}: {last:#}");
    let told = server.conversations().into_iter().rfind(|it| it.last_user_text().contains(NOTICE));
    let told = told.unwrap();
    assert!(
        told.contains("Remember the walrus") && told.contains("product=42"),
        "{cli:?}: {told:#?}"
    );
    assert!(!told.last_user_text().contains("walrus"), "{cli:?}: the task came from its history");
    assert_eq!(sandbox.read("project/steps"), "x\n", "{cli:?}");
}

/// Whether any file under `directory`, apart from agentctl's own, holds `text`.
fn has_saved(directory: &Path, text: &[u8]) -> bool {
    fs::read_dir(directory).into_iter().flatten().flatten().any(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => {
            entry.file_name() != "agentctl" && has_saved(&entry.path(), text)
        }
        Ok(kind) if kind.is_file() => {
            fs::read(entry.path()).is_ok_and(|bytes| memchr::memmem::find(&bytes, text).is_some())
        }
        _ => false,
    })
}

/// The CLI may not have saved its session yet, or not its task.
fn gets_its_task_after_a_kill_in_its_first_request(cli: RealCli) {
    let is_restored = Arc::new(AtomicBool::new(false));
    let seen = is_restored.clone();
    let server = ModelServer::start(move |_| match seen.load(Ordering::SeqCst) {
        true => Reply::say("ANSWERED"),
        false => Reply::Hang,
    });
    let sandbox = sandbox_with(cli, &server);
    let id = delegate(cli, &sandbox);
    wait_until("the model is asked", || server.request_count() > 0);
    sandbox.terminate_owner(&id);

    is_restored.store(true, Ordering::SeqCst);
    let reply = sandbox.ok(["resume", "--all"]);
    assert_eq!(reply["resumed"][0]["execution_id"], id, "{cli:?}: {reply:#}");
    let last = sandbox.ok(["await", &id, "--follow"]);
    assert_eq!(last["outcome"]["content"]["text"], "ANSWERED", "{cli:?}: {last:#}");
    assert!(server.conversations().pop().unwrap().contains("Remember the walrus"), "{cli:?}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_killed_turn_of_claude_goes_on_with_its_history() {
    goes_on_with_its_history(RealCli::Claude);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_killed_turn_of_codex_goes_on_with_its_history() {
    goes_on_with_its_history(RealCli::Codex);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_killed_turn_of_each_other_cli_goes_on_with_its_history() {
    use RealCli::{Gemini, Omp, OpenCode1, OpenCode2};
    [Gemini, Omp, OpenCode1, OpenCode2].into_iter().for_each(goes_on_with_its_history);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_turn_that_was_stopped_in_its_first_request_gets_its_task() {
    use RealCli::{Claude, Codex, Gemini, Omp, OpenCode1, OpenCode2};
    let all = [Claude, Codex, Gemini, Omp, OpenCode1, OpenCode2];
    all.into_iter().for_each(gets_its_task_after_a_kill_in_its_first_request);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_turn_whose_cli_gets_term_before_its_owner_goes_on() {
    use RealCli::{Claude, Codex, Gemini, Omp, OpenCode1, OpenCode2};
    for cli in [Claude, Codex, Gemini, Omp, OpenCode1, OpenCode2] {
        let server = ModelServer::start(work_until_interrupted);
        let sandbox = sandbox_with(cli, &server);
        let id = delegate(cli, &sandbox);
        wait_until("its second step runs", || sandbox.path("project/stuck").exists());
        sandbox.terminate_work_and_then_owner(&id);

        let reply = sandbox.ok(["resume", &id]);
        assert_eq!(reply["resumed"][0]["how"], "session", "{cli:?}: {reply:#}");
        let last = sandbox.ok(["await", &id, "--follow"]);
        assert_eq!(last["outcome"]["content"]["text"], "RESUMED", "{cli:?}: {last:#}");
    }
}
