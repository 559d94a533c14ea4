//! An owner that cannot commit keeps its outcome aside, and every command says so.

use std::fs;

use agentctl_journal::Error;
use serde_json::json;

use crate::doctor::diagnose;
use crate::support::{Sandbox, column, wait_until};

const SESSION: (&str, &str) = ("CLAUDE_CODE_SESSION_ID", "a-session");

/// Launches work whose owner soon gives up each wait for the write lock.
fn launch_impatient(sandbox: &Sandbox, flags: &[&str], script: &str) -> String {
    let script = format!("gate work; {script}");
    let run = ["run", "--detach", "--journal-busy-budget", "200ms"];
    let launch = sandbox.agentctl([&run, flags, &["--", "sh", "-c", &script]].concat());
    let id = launch.env(SESSION.0, SESSION.1).run().id();
    sandbox.wait_for_state(&id, "running");
    id
}

/// Lets the work end while nobody can write, and then calls `meanwhile`.
fn while_kept(sandbox: &Sandbox, id: &str, meanwhile: impl FnOnce()) {
    let locked = sandbox.journal().write(|_| {
        sandbox.open("work");
        sandbox.wait_until_kept(id);
        meanwhile();
        Ok::<_, Error>(())
    });
    locked.unwrap();
}

/// Returns the ID of work whose outcome is kept aside, and whose owner has gone.
pub fn left_aside(sandbox: &Sandbox, flags: &[&str], script: &str) -> String {
    let id = launch_impatient(sandbox, flags, script);
    while_kept(sandbox, &id, || sandbox.terminate_owner(&id));
    id
}

#[track_caller]
pub fn assert_ended_once(sandbox: &Sandbox, id: &str) {
    let kinds = column(&sandbox.ok(["events", id])["events"], "kind");
    assert_eq!(kinds.iter().filter(|&kind| kind == "terminal").count(), 1, "{kinds:?}");
    sandbox.ok(["data", "verify"]);
}

#[test]
fn every_command_says_why_an_outcome_is_not_committed_and_what_to_do() {
    let sandbox = Sandbox::new();
    let id = launch_impatient(&sandbox, &[], "echo kept");
    let in_session = |words: &[&str]| sandbox.agentctl(words).env(SESSION.0, SESSION.1).run();
    let remedy = "look for an agentctl process that is stopped";

    while_kept(&sandbox, &id, || {
        let before = sandbox.state();
        let kept = &sandbox.ok(["status", &id])["uncommitted"];
        let said = json!([kept["state"], kept["diagnostic_code"]]);
        assert_eq!(said, json!(["completed", "journal_busy"]));
        let item = &sandbox.ok(["inbox"])["executions"][0];
        assert_eq!(column(&item["reasons"], "code"), ["outcome_uncommitted"]);
        assert!(diagnose(&sandbox).expect("journal.outcomes", "problem", &id).contains(remedy));
        assert_eq!(sandbox.ok(["reconcile", "--plan"])["committed"], json!([id]));
        assert!(before == sandbox.state(), "a read wrote");

        for (words, code) in [
            (&["status", &id][..], 0),
            (&["inbox"], 0),
            (&["children"], 0),
            (&["await", &id, "--timeout", "0s"], 9),
            (&["await", "--children", "--timeout", "0s"], 9),
        ] {
            for format in ["json", "text"] {
                let ran = in_session(&[words, &["--output", format]].concat());
                let said = format!("{} {}", ran.exits(code).text(), ran.stderr);
                assert!(
                    Vec::from_iter(said.split_whitespace()).join(" ").contains(remedy),
                    "{ran:?}"
                );
            }
        }
    });

    assert_eq!(sandbox.run(["await", &id, "--content"]).success().text(), "kept\n");
    assert_ended_once(&sandbox, &id);
    diagnose(&sandbox).expect("journal.outcomes", "ok", "none");
    let journal = sandbox.journal();
    wait_until("the spare file is removed", || journal.side_files().spare_ids().is_empty());
}

#[test]
fn term_ends_an_owner_that_cannot_commit_and_one_of_many_commits_for_it() {
    let sandbox = Sandbox::new();
    let id = left_aside(&sandbox, &[], r"printf 'a\377b'; echo why >&2; exit 3");
    assert_eq!(sandbox.ok(["status", &id])["uncommitted"]["state"], "failed");

    let racers = [(); 6].map(|()| sandbox.agentctl(["reconcile"]).spawn());
    let results = racers.map(|racer| racer.finish().result());
    assert_eq!(results.iter().filter(|result| result["committed"] == json!([id])).count(), 1);
    assert!(results.iter().all(|result| result["orphaned"] == json!([])));

    let outcome =
        &sandbox.run(["await", &id]).exits(11).json["error"]["details"]["outcome"].clone();
    assert_eq!(
        json!([outcome["native_exit_code"], outcome["failure"]["stderr_tail"]]),
        json!([3, "why\n"])
    );
    assert_eq!(sandbox.run(["await", &id, "--content"]).stdout, b"a\xffb");
    assert_ended_once(&sandbox, &id);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs prlimit")]
fn a_collector_commits_for_a_live_owner_that_alone_cannot() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("gate work; echo kept");
    sandbox.wait_for_state(&id, "running");
    let (owner, exit) = (sandbox.owner_pid(&id).to_string(), sandbox.owner_exit(&id));
    sandbox.program("prlimit", ["--pid", &owner, "--fsize=16384"]).run().success();
    sandbox.open("work");
    sandbox.wait_until_kept(&id);
    assert_eq!(sandbox.ok(["status", &id])["uncommitted"]["diagnostic_code"], "journal_full");

    assert_eq!(sandbox.run(["await", &id, "--content"]).success().text(), "kept\n");
    exit();
    assert_ended_once(&sandbox, &id);
}

#[test]
fn a_result_that_may_not_be_stored_is_not_kept_aside_either() {
    let sandbox = Sandbox::new();
    let id = left_aside(&sandbox, &["--no-store-result"], "echo $((6 * 7))secret");
    let holds_it = |bytes: &Vec<u8>| bytes.windows(8).any(|part| part == b"42secret");
    assert!(!sandbox.state().values().any(holds_it));
    assert_eq!(sandbox.ok(["await", &id])["outcome"]["availability"], "omitted_by_policy");
}

#[test]
fn a_damaged_spare_file_is_never_believed() {
    let sandbox = Sandbox::new();
    let id = left_aside(&sandbox, &[], "echo $((6 * 7))kept");
    let (journal, parsed) = (sandbox.journal(), id.parse().unwrap());
    let files = journal.side_files();
    let (path, sound) = (files.spare(parsed), files.kept_outcome(parsed).unwrap().unwrap());
    let bytes = fs::read(&path).unwrap();
    let used = bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;

    let flipped =
        |at: usize| [&bytes[..at], &[bytes[at] ^ 1 << (at % 8)], &bytes[at + 1..used]].concat();
    for (at, damaged) in (4096..used).flat_map(|at| [(at, flipped(at)), (at, bytes[..at].to_vec())])
    {
        fs::write(&path, damaged).unwrap();
        match files.kept_outcome(parsed) {
            Ok(read) => assert_eq!(read.as_ref(), Some(&sound), "at {at}"),
            Err(error) => assert!(matches!(error, Error::Damaged(_)), "at {at}: {error}"),
        }
    }

    fs::write(&path, flipped(used - 2)).unwrap();
    let ran = sandbox.run(["await", &id]);
    let outcome = &ran.exits(13).json["error"]["details"]["outcome"];
    assert!(outcome["failure"]["message"].as_str().unwrap().contains("is damaged"), "{ran:?}");
    assert_eq!(outcome["content"]["text"], "42kept\n", "the log still has it");
}

#[test]
fn nothing_says_that_work_with_a_kept_outcome_has_not_ended() {
    let sandbox = Sandbox::new();
    let id = left_aside(&sandbox, &[], "echo kept");
    sandbox.run(["dismiss", &id]).error(6, "outcome_uncommitted");
    let tree = sandbox.ok(["tree", &id]);
    assert!(tree.to_string().contains("outcome_uncommitted"), "{tree:#}");
    assert_eq!(sandbox.run(["result", &id, "--content"]).success().text(), "kept\n");
    assert_ended_once(&sandbox, &id);
}

#[test]
fn a_kept_outcome_has_its_attempts_and_what_it_changed() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let run = "run --detach --journal-busy-budget 200ms --worktree --retries 1 --retry-delay 0";
    let script = r#"[ -e tried ] || { echo > tried; exit 1; }; echo > "$HOME/second"; gate work"#;
    let id = sandbox.run(run.split(' ').chain(["--", "sh", "-c", script])).id();
    wait_until("the second attempt runs", || sandbox.path("second").exists());
    while_kept(&sandbox, &id, || sandbox.terminate_owner(&id));

    let ended = sandbox.ok(["await", &id]);
    let attempts = &ended["outcome"]["attempts"];
    assert_eq!([&attempts[0]["native_exit_code"], &attempts[1]["native_exit_code"]], [1, 0]);
    assert_eq!(ended["workspace"]["changed_files"], json!(["tried"]));
    assert_ended_once(&sandbox, &id);
}

#[test]
fn a_kept_outcome_has_its_cause_and_its_reset() {
    let sandbox = Sandbox::new();
    let flags = ["--adapter", "generic-process"];
    let id = launch_impatient(&sandbox, &flags, &crate::causes::report_limit());
    while_kept(&sandbox, &id, || sandbox.terminate_owner(&id));
    let failed = sandbox.run(["await", &id]).error(11, "native_turn_failed");
    crate::causes::assert_limited(&failed["details"]);
}
