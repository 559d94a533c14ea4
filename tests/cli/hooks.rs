//! The hooks that guard a session which a person started.

use std::fs::{self, File};
use std::sync::mpsc;

use agentctl_guard::internal::Request;
use agentctl_journal::internal::{Digest, Execution, Name, SessionIdentity};
use agentctl_journal::{Error, ExecutionId};
use serde_json::{Value, json};

use crate::support::{Call, Ran, Sandbox, check, column, quoted, wait_for, wait_until};

const CLAUDE: Session = Session { provider: "claude", id: "s3cret-session" };
const CODEX: Session = Session { provider: "codex", ..CLAUDE };

#[derive(Clone, Copy)]
struct Session {
    provider: &'static str,
    id: &'static str,
}

impl Session {
    fn agentctl(self, sandbox: &Sandbox, args: &[&str]) -> Call {
        let flags = ["--provider", self.provider, "--native-session-id", self.id];
        sandbox.agentctl(flags.iter().chain(args))
    }

    fn launch(self, sandbox: &Sandbox, script: &str) -> String {
        self.agentctl(sandbox, &["run", "--detach", "--", "sh", "-c", script]).run().id()
    }

    fn hook(self, sandbox: &Sandbox, hook: &str) -> Call {
        let call = sandbox.agentctl(["hook", hook, "--provider", self.provider]);
        call.stdin(json!({"session_id": self.id, "stop_hook_active": false}).to_string())
    }

    fn stop(self, sandbox: &Sandbox) -> Value {
        answer(self.hook(sandbox, "stop").run())
    }

    fn start(self, sandbox: &Sandbox) -> Value {
        answer(self.hook(sandbox, "session-start").run())
    }
}

/// Null for silence.
#[track_caller]
pub fn answer(ran: Ran) -> Value {
    assert!(!ran.success().text().contains(CLAUDE.id), "{ran:?}");
    if ran.stdout.is_empty() {
        return Value::Null;
    }
    let answer = serde_json::from_slice(&ran.stdout).unwrap();
    check("hook-answer", &answer);
    answer
}

fn collect_commands(text: &Value) -> Vec<&str> {
    let lines = text.as_str().unwrap_or_default().lines();
    lines.filter(|line| line.ends_with("--follow --output brief")).collect()
}

/// The children for which a stop was blocked.
#[track_caller]
pub fn named(answer: &Value) -> Vec<&str> {
    assert_eq!(answer["decision"], "block", "{answer}");
    let commands = collect_commands(&answer["reason"]).into_iter();
    commands.map(|command| command.rsplit(' ').nth(3).unwrap()).collect()
}

pub fn context(answer: &Value) -> &Value {
    &answer["hookSpecificOutput"]["additionalContext"]
}

#[track_caller]
fn assert_warns(answer: &Value, about: &str) {
    assert_eq!(answer["decision"], Value::Null, "{answer}");
    assert!(answer["systemMessage"].as_str().unwrap().contains(about), "{answer}");
}

#[test]
fn a_stop_is_blocked_once_for_exactly_the_sessions_uncollected_children() {
    let sandbox = Sandbox::new();
    let [one, two, three] =
        ["echo one", "echo two", "echo three"].map(|s| CLAUDE.launch(&sandbox, s));
    Session { id: "another", ..CLAUDE }.launch(&sandbox, "true");
    CODEX.launch(&sandbox, "true");
    sandbox.ok(["await", &one]);

    let blocked = CLAUDE.stop(&sandbox);
    assert_eq!(named(&blocked), [&two, &three]);
    assert_eq!(CLAUDE.stop(&sandbox), Value::Null);
    sandbox.wait_for_end(&two);
    assert!(column(&sandbox.ok(["inbox"])["executions"], "id").contains(&two));

    let later = CLAUDE.launch(&sandbox, "echo later");
    assert_eq!(named(&CLAUDE.stop(&sandbox)), [&later]);

    let shell = |script: &str| sandbox.program("sh", ["-c", script]).run().success().text();
    let heard = shell(&collect_commands(&blocked["reason"]).join("\n"));
    assert_eq!(quoted(&heard), "two\nthree\n");
    let mut lines = blocked["reason"].as_str().unwrap().lines();
    assert!(shell(lines.find(|line| line.contains("--children")).unwrap()).contains(&later));
}

#[test]
fn of_hooks_that_race_one_blocks() {
    let sandbox = Sandbox::new();
    CLAUDE.launch(&sandbox, "gate never");
    let racing = [(); 6].map(|()| CLAUDE.hook(&sandbox, "stop").spawn());
    let answers = racing.map(|hook| answer(hook.finish()));
    assert_eq!(answers.iter().filter(|answer| answer["decision"] == "block").count(), 1);
}

#[test]
fn another_tools_block_does_not_cost_the_one_reminder() {
    let sandbox = Sandbox::new();
    let again = json!({"session_id": CLAUDE.id, "stop_hook_active": true}).to_string();
    let stop_again = || answer(CLAUDE.hook(&sandbox, "stop").stdin(again.clone()).run());
    for _ in 0..2 {
        let child = CLAUDE.launch(&sandbox, "true");
        assert_eq!(named(&stop_again()), [&child]);
        assert_eq!((stop_again(), CLAUDE.stop(&sandbox)), (Value::Null, Value::Null));
    }
}

#[test]
fn an_ignored_reminder_is_not_repeated_in_that_turn_for_the_children_that_it_counted() {
    let sandbox = Sandbox::new();
    record_children(&sandbox, 203);
    assert_eq!(named(&CLAUDE.stop(&sandbox)).len(), 200);
    let again = json!({"session_id": CLAUDE.id, "stop_hook_active": true}).to_string();
    assert_eq!(answer(CLAUDE.hook(&sandbox, "stop").stdin(again).run()), Value::Null);
    assert_eq!(named(&CLAUDE.stop(&sandbox)).len(), 3);
}

#[test]
fn with_nothing_new_it_is_silent_writes_nothing_and_reads_no_config() {
    let sandbox = Sandbox::new();
    assert_eq!((CLAUDE.stop(&sandbox), CLAUDE.start(&sandbox)), (Value::Null, Value::Null));
    assert!(!sandbox.path(".local").exists());

    record_children(&sandbox, 1);
    sandbox.write(".config/agentctl/config.json", "not JSON");
    assert_eq!(named(&CLAUDE.stop(&sandbox)).len(), 1);
    let before = sandbox.state();
    assert_eq!((CLAUDE.stop(&sandbox), CODEX.stop(&sandbox)), (Value::Null, Value::Null));
    assert!(sandbox.state() == before);
}

/// Children without processes, whose owners are lost.
fn record_children(sandbox: &Sandbox, count: usize) {
    let (journal, now) = (sandbox.journal(), std::time::SystemTime::now().into());
    journal.create().unwrap();
    let caller = Some(SessionIdentity::new(Name::builtin(CLAUDE.provider), CLAUDE.id));
    let recorded = journal.write(|transaction| {
        (0..count).try_for_each(|_| {
            let (id, adapter) = (ExecutionId::generate().unwrap(), Name::builtin("process"));
            let draft = Execution::new(id, "a child".into(), adapter, Digest::of(b""), now);
            let request = Request::new(Execution { caller: caller.clone(), ..draft });
            request.admit(transaction, now).map(drop)
        })
    });
    recorded.unwrap();
}

#[test]
fn children_that_do_not_fit_the_list_keep_their_claim() {
    let sandbox = Sandbox::new();
    record_children(&sandbox, 203);
    let (first, second) = (CLAUDE.stop(&sandbox), CLAUDE.stop(&sandbox));
    assert_eq!((named(&first).len(), named(&second).len()), (200, 3));
    assert!(first["reason"].as_str().unwrap().contains("and 3 more"));
    assert!(named(&second).iter().all(|id| !named(&first).contains(id)));
    assert_eq!(CLAUDE.stop(&sandbox), Value::Null);
}

#[test]
fn a_sessions_own_waiter_counts_only_where_its_end_wakes_the_session() {
    for (session, waiter, blocks) in
        [(CLAUDE, CLAUDE, false), (CODEX, CODEX, true), (CODEX, CLAUDE, false)]
    {
        let sandbox = Sandbox::new();
        let child = session.launch(&sandbox, "gate never");
        let waiting = waiter.agentctl(&sandbox, &["await", &child]).spawn();
        let covered = || session.agentctl(&sandbox, &["children"]).run().result()["covered"] == 1;
        wait_until("the waiter covers the child", covered);
        assert_eq!(session.stop(&sandbox)["decision"] == "block", blocks);
        drop(waiting);
        assert_eq!(session.stop(&sandbox)["decision"] == "block", !blocks);
    }
}

/// Runs `during` while another thread holds the journal's write lock.
pub fn behind_a_writer<T>(sandbox: &Sandbox, during: impl FnOnce() -> T) -> T {
    let (locked, is_locked) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let journal = sandbox.journal();
    let writer = std::thread::spawn(move || {
        journal.write(|_| Ok::<_, Error>((locked.send(()), released.recv()))).map(drop)
    });
    is_locked.recv().unwrap();
    let result = during();
    drop(release);
    writer.join().unwrap().unwrap();
    result
}

#[test]
fn without_the_write_lock_each_session_is_reminded_and_none_twice() {
    let sandbox = Sandbox::new();
    let sessions = ["a", "b", "c", "d", "e", "f"].map(|id| Session { id, ..CODEX });
    let children = sessions.map(|session| session.launch(&sandbox, "exit 1"));
    children.iter().for_each(|child| _ = sandbox.wait_for_end(child));

    let answers = behind_a_writer(&sandbox, || {
        let racing = sessions.map(|it| [(); 2].map(|()| it.hook(&sandbox, "stop").spawn()));
        racing.map(|hooks| hooks.map(|hook| answer(hook.finish())))
    });
    for ((session, child), answers) in sessions.iter().zip(&children).zip(&answers) {
        let blocks = answers.iter().filter(|answer| !answer.is_null()).map(named);
        assert_eq!(blocks.collect::<Vec<_>>(), [[child]]);
        assert_eq!(session.stop(&sandbox), Value::Null);
    }

    sandbox.ok(["dismiss", "--before", "0s"]);
    let plan = sandbox.run(["data", "cleanup", "--before", "0s", "--plan"]);
    sandbox.run_argv(&plan.json["next_actions"][0]["argv"]).success();
    let marks = sandbox.journal().side_files().root().join("reminders");
    assert_eq!(fs::read_dir(marks).unwrap().count(), 0);
}

#[test]
fn a_claim_that_cannot_be_written_lets_the_session_stop_with_a_warning() {
    let sandbox = Sandbox::new();
    record_children(&sandbox, 1);
    sandbox.write(".local/state/agentctl/journal.redb.d/reminders", "not a directory");
    let answer = behind_a_writer(&sandbox, || CLAUDE.stop(&sandbox));
    assert_warns(&answer, "could not record a reminder");
    assert_eq!(named(&CLAUDE.stop(&sandbox)).len(), 1);
}

#[test]
fn it_stands_aside_in_a_live_agent_but_not_for_a_stale_variable() {
    let sandbox = Sandbox::new();
    let inside = |parent: &str, session: Session, hook| {
        answer(session.hook(&sandbox, hook).env("AGENTCTL_EXECUTION_ID", parent).run())
    };
    let parent =
        sandbox.run(["run", "--detach", "--adapter", "claude", "--", "gate", "parent"]).id();
    let child = CODEX.launch(&sandbox, "true");
    assert_eq!(inside(&parent, CODEX, "stop"), Value::Null);
    for provider in ["gemini", "omp"] {
        assert_eq!(inside(&parent, Session { provider, ..CLAUDE }, "session-start"), Value::Null);
    }
    sandbox.open("parent");
    sandbox.wait_for_end(&parent);
    assert_eq!(named(&inside(&parent, CODEX, "stop")), [&child]);

    // The daemon's first launch is still running, as another session.
    sandbox.script("codex", r#"echo '{"type":"thread.started","thread_id":"first"}'; gate never"#);
    let first = sandbox.run(["run", "--detach", "--", "codex", "exec", "--json"]).id();
    let child = CODEX.launch(&sandbox, "true");
    let spoken = || Some(inside(&first, CODEX, "stop")).filter(|answer| !answer.is_null());
    assert_eq!(named(&wait_for("the execution's session is recorded", spoken)), [&child]);

    let its_own = Session { id: "first", ..CODEX };
    let child = sandbox.launch_under(&first, "true");
    assert_eq!(inside(&first, its_own, "stop"), Value::Null);
    sandbox.ok(["cancel", &first]);
    assert_eq!(named(&inside(&first, its_own, "stop")), [&child]);
}

#[test]
fn bad_input_lets_the_session_stop_with_a_warning() {
    let sandbox = Sandbox::new();
    CLAUDE.launch(&sandbox, "true");
    let wrong_type = json!({"session_id": "s", "stop_hook_active": CLAUDE.id}).to_string();
    for input in ["", "{", "null", "{}", r#"{"session_id":""}"#, &wrong_type] {
        assert_warns(&answer(CLAUDE.hook(&sandbox, "stop").stdin(input).run()), "unusable");
    }
    let huge = CLAUDE.hook(&sandbox, "stop").stdin(vec![b' '; (8 << 20) + 1]);
    assert_warns(&answer(huge.run()), "8 MiB");

    for args in [
        "hook",
        "hook stop",
        "hook stpo",
        "hook stop --provider",
        "hook stop --provider Claude",
        "--what hook stop --provider claude",
        "--profile run hook stop --what",
        "--journal hook stop --provider claude",
        "--journal \u{7} hook session-start --provider claude",
    ] {
        assert_warns(&answer(sandbox.run(args.split(' '))), "agentctl could not check");
    }
    sandbox.run(["--profile", "hook", "status"]).error(2, "invalid_arguments");
    sandbox.run(["status", "hook"]).error(2, "invalid_arguments");
}

#[test]
fn neither_the_output_setting_nor_odd_text_in_the_payload_disarms_it() {
    let sandbox = Sandbox::new();
    let child = CLAUDE.launch(&sandbox, "true");
    let payload = format!(r#"{{"last_assistant_message":"\ud83d","session_id":"{}"}}"#, CLAUDE.id);
    let hook = CLAUDE.hook(&sandbox, "stop").stdin(payload).env("AGENTCTL_OUTPUT", "yaml");
    assert_eq!(named(&answer(hook.run())), [&child]);
}

#[test]
fn a_failed_stdout_still_exits_0() {
    let sandbox = Sandbox::new();
    CLAUDE.launch(&sandbox, "true");
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let ran = CLAUDE.hook(&sandbox, "stop").stdout(closed).run();
    assert!(ran.success().stderr.contains("cannot write to stdout"), "{ran:?}");
}

#[test]
fn damage_is_a_warning_and_never_silence() {
    let sandbox = Sandbox::new();
    record_children(&sandbox, 1);
    let length = fs::metadata(sandbox.journal_path()).unwrap().len();
    File::options().write(true).open(sandbox.journal_path()).unwrap().set_len(length / 8).unwrap();
    assert_warns(&CLAUDE.stop(&sandbox), "damaged");
    assert_warns(&CLAUDE.start(&sandbox), "damaged");
}

#[test]
fn a_session_that_starts_again_hears_of_its_open_children() {
    let sandbox = Sandbox::new();
    let child = CLAUDE.launch(&sandbox, "echo remembered");
    let started = CLAUDE.start(&sandbox);
    assert_eq!(started["hookSpecificOutput"]["hookEventName"], "SessionStart");
    assert_eq!(named(&CLAUDE.stop(&sandbox)), [&child]);

    let [command] = collect_commands(context(&started))[..] else { panic!("{started}") };
    assert_eq!(quoted(&sandbox.program("sh", ["-c", command]).run().text()), "remembered\n");
    assert_eq!(CLAUDE.start(&sandbox), Value::Null);
}

#[test]
fn a_session_that_no_variable_names_is_given_the_means() {
    let sandbox = Sandbox::new();
    assert_eq!(
        Session { provider: "omp", ..CLAUDE }.start(&sandbox),
        json!({"exportSession": true})
    );

    // Claude Code has a variable, but one that was started from Codex has two.
    for session in [Session { provider: "gemini", ..CLAUDE }, CLAUDE] {
        let started =
            answer(session.hook(&sandbox, "session-start").env("CODEX_THREAD_ID", "t").run());
        let agentctl = context(&started).as_str().unwrap().lines().last().unwrap();
        let launch = format!("{agentctl} run --detach -- true");
        sandbox.program("sh", ["-c", &launch]).env("CODEX_THREAD_ID", "t").run().success();
        assert_eq!(named(&session.stop(&sandbox)).len(), 1);
    }
}

#[test]
fn a_session_that_inherited_another_callers_name_is_given_flags() {
    let mut sandbox = Sandbox::new();
    sandbox.script("codex", r#"echo '{"type":"thread.started","thread_id":"first"}'; gate never"#);
    let live = sandbox.run(["run", "--detach", "--", "codex", "exec", "--json"]).id();
    let lost = sandbox.launch("gate never");
    sandbox.wait_for_state(&lost, "running");
    sandbox.kill_owner(&lost);
    sandbox.env.insert("CODEX_THREAD_ID".into(), CODEX.id.into());
    for inherited in [
        &[("AGENTCTL_EXECUTION_ID", live.as_str())][..],
        &[("AGENTCTL_EXECUTION_ID", lost.as_str())],
        &[("AGENTCTL_CALLER_PROVIDER", "omp"), ("AGENTCTL_CALLER_NATIVE_SESSION_ID", "other")],
    ] {
        let run = |call: Call| inherited.iter().fold(call, |call, (k, v)| call.env(k, v)).run();
        let agentctl = wait_for("the session is given flags", || {
            let started = answer(run(CODEX.hook(&sandbox, "session-start")));
            Some(context(&started).as_str()?.lines().nth(1)?.to_owned())
        });
        let launch = format!("{agentctl} run --detach -- true");
        let receipt = run(sandbox.program("sh", ["-c", &launch])).success().text();
        let receipt: Value = serde_json::from_str(&receipt).unwrap();
        let child = receipt["result"]["id"].as_str().unwrap().to_owned();
        assert_eq!(named(&answer(run(CODEX.hook(&sandbox, "stop")))), [&child]);
        sandbox.ok(["await", &child]);
    }
}

#[test]
fn a_waiter_from_a_printed_command_is_the_sessions_own() {
    let (sandbox, gemini) = (Sandbox::new(), Session { provider: "gemini", ..CLAUDE });
    let child = gemini.launch(&sandbox, "gate never");
    let command = format!("exec {}", collect_commands(context(&gemini.start(&sandbox)))[0]);
    let _waiting = sandbox.program("sh", ["-c", &command]).spawn();
    let covered = || gemini.agentctl(&sandbox, &["children"]).run().result()["covered"] == 1;
    wait_until("the waiter covers the child", covered);
    assert_eq!(named(&gemini.stop(&sandbox)), [&child]);
}
