//! `run` and `delegate`: what is started, with what, and how often.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::support::{AGENTCTL, Running, Sandbox, wait_for, wait_until};

const COUNT_RUNS: [&str; 4] = ["--", "sh", "-c", "echo ran >> ~/runs"];

fn keyed<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["run", "--request-key", "k"], flags, &COUNT_RUNS].concat()
}

#[test]
fn arguments_and_input_reach_the_program_untouched() {
    let sandbox = Sandbox::new();
    let mut args = ["run", "--content", "--", "printf", "%s|", "$(id)", "--json", "", "a b"]
        .map(OsStr::new)
        .to_vec();
    args.push(OsStr::from_bytes(b"\xff"));
    assert_eq!(sandbox.run(args).success().stdout, b"$(id)|--json||a b|\xff|");

    // More than a pipe holds, in both directions at once.
    let input = "0123456789".repeat(50_000);
    let echoed =
        sandbox.agentctl(["run", "--content", "--prompt-stdin", "--", "cat"]).stdin(&input);
    assert!(echoed.run().success().text() == input);
    assert_eq!(
        sandbox.agentctl(["run", "--content", "--", "cat"]).stdin("not for it").run().text(),
        ""
    );
    sandbox.agentctl(["run", "--prompt-stdin", "--", "true"]).stdin(&input).run().success();
}

#[test]
fn the_work_knows_itself_and_not_its_callers_session() {
    let sandbox = Sandbox::new();
    let config = sandbox.write("my config.json", r#"{"profiles":{"p":{}}}"#);
    let call = sandbox.agentctl([
        "run",
        "--journal",
        "j.redb",
        "--profile",
        "p",
        "--cwd",
        "..",
        "--",
        "env",
    ]);
    let leaks = ["CLAUDE_CODE_SESSION_ID", "OPENCODE_SESSION_ID", "CODEX_THREAD_ID", "OMPCODE"];
    let leaks =
        leaks.into_iter().chain(["AGENTCTL_CALLER_PROVIDER", "AGENTCTL_CALLER_NATIVE_SESSION_ID"]);
    let done = leaks
        .fold(call, |call, name| call.env(name, "of_the_caller"))
        .env("AGENTCTL_CONFIG", &config)
        .run();

    let environment = done.result()["outcome"]["content"]["text"].as_str().unwrap().to_owned();
    assert!(!environment.contains("of_the_caller"), "{environment}");
    for line in [
        format!("AGENTCTL_EXECUTION_ID={}", done.id()),
        format!("AGENTCTL_JOURNAL={}", sandbox.path("project/j.redb").display()),
        format!("AGENTCTL_CONFIG={}", config.display()),
        format!("PWD={}", sandbox.home().display()),
        "AGENTCTL_PROFILE=p".into(),
    ] {
        assert!(environment.lines().any(|set| set == line), "{line} is not in {environment}");
    }
}

#[test]
fn agentctl_is_this_binary_for_the_work_and_in_collect_commands() {
    let sandbox = Sandbox::new();
    let launch = ["run", "--", "sh", "-c", "agentctl run --detach -- echo child"];
    std::fs::remove_file(sandbox.path("bin/agentctl")).unwrap();
    for impostor in [false, true] {
        if impostor {
            sandbox.script("agentctl", "exit 99");
        }
        let collect = &sandbox.ok(launch)["uncollected_children"][0]["collect_argv"];
        assert_eq!(collect[0], json!(std::fs::canonicalize(AGENTCTL).unwrap()));
        assert_eq!(sandbox.run_argv(collect).success().text(), "child\n");
    }
}

#[test]
fn names_labels_and_ids_are_the_callers_to_choose() {
    let sandbox = Sandbox::new();
    let id = sandbox.run(["id", "generate", "exec"]).id();
    let named =
        ["run", "--execution-id", &id, "--name", "é", "--label", "b", "--label", "a", "--", "true"];
    let done = sandbox.ok(named);
    assert_eq!(
        [&done["id"], &done["name"], &done["labels"]],
        [&json!(id), &json!("é"), &json!(["a", "b"])]
    );
    sandbox.run(named).error(8, "execution_id_in_use");

    let long = "é".repeat(100);
    assert_eq!(
        sandbox.ok(["run", "--", "echo", &long])["name"],
        format!("echo {}", "é".repeat(75))
    );
    sandbox.claude("echo hi", "");
    let turn = sandbox.ok(["delegate", "--harness", "claude", "--model", "opus", "task"]);
    assert_eq!(turn["name"], "claude opus");
}

#[test]
fn a_profile_names_the_harnesss_program() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo from elsewhere", "");
    std::fs::rename(sandbox.path("bin/claude"), sandbox.path("my claude")).unwrap();
    let adapters = json!({"claude": {"executable": "../../my claude"}});
    sandbox.config(json!({"default_profile": "a", "profiles": {"a": {"adapters": adapters}, "b": {"adapters": {"claude": {"executable": "absent"}}}, "c": {"adapters": {"claude": {"executable": "~/my claude"}}}}}));
    let delegate = ["delegate", "--harness", "claude", "--content", "task"];
    assert_eq!(sandbox.run(delegate).success().text(), "from elsewhere");
    sandbox.run(delegate.iter().chain(&["--profile", "b"])).exits(6);
    sandbox.run(delegate.iter().chain(&["--profile", "c"])).success();
}

#[test]
fn a_request_key_returns_the_first_execution_or_conflicts() {
    let sandbox = Sandbox::new();
    let first = sandbox.ok(keyed(&[]));
    let again =
        sandbox.agentctl(keyed(&["--name", "other"])).env("CLAUDE_CODE_SESSION_ID", "s").run();
    assert_eq!((&first["reused"], &again.result()["reused"]), (&json!(false), &json!(true)));
    assert_eq!(
        (&again.result()["id"], &again.result()["caller_identity"]),
        (&first["id"], &Value::Null)
    );
    assert_eq!(again.warnings(), ["request_key_other_scope"]);
    assert_eq!(sandbox.ok(keyed(&["--plan"]))["reuses"], first["id"]);

    let prompt = sandbox.write("prompt", "input");
    for other in [
        ["--label", "x"],
        ["--timeout", "1h"],
        ["--cwd", "/"],
        ["--prompt-file", prompt.to_str().unwrap()],
    ] {
        let conflict = sandbox.run(keyed(&other)).error(8, "request_key_conflict");
        assert_eq!(conflict["details"]["execution_id"], first["id"]);
    }
    assert_eq!(sandbox.read("runs"), "ran\n");
}

/// Starts a keyed launch whose owner has its order but cannot be admitted until `then` is done.
fn launch_held_back<T>(sandbox: &Sandbox, id: &str, then: impl FnOnce(Running) -> T) -> T {
    sandbox.ok(["run", "--", "true"]);
    let held = sandbox.journal().write(|_| {
        let launcher = sandbox.agentctl(keyed(&["--detach", "--execution-id", id])).spawn();
        sandbox.owner_pid(id);
        Ok::<_, agentctl_journal::Error>(then(launcher))
    });
    held.unwrap()
}

#[test]
fn a_launcher_killed_before_it_prints_and_retried_twenty_times_runs_once() {
    let sandbox = Sandbox::new();
    let id = sandbox.run(["id", "generate", "exec"]).id();
    let retries = launch_held_back(&sandbox, &id, |launcher| {
        launcher.signal(Signal::SIGKILL);
        assert_eq!(launcher.finish().stdout, b"");
        (0..20).map(|_| sandbox.agentctl(keyed(&[])).spawn()).collect::<Vec<_>>()
    });
    let ids: BTreeSet<_> = retries.into_iter().map(|retry| retry.finish().id()).collect();
    assert_eq!((ids.len(), sandbox.read("runs").as_str()), (1, "ran\n"));
    assert_eq!(sandbox.ok(["recent"])["count"], 2);
}

#[test]
fn a_lost_receipt_names_the_execution_and_the_launch_can_be_repeated() {
    let sandbox = Sandbox::new();
    let id = sandbox.run(["id", "generate", "exec"]).id();
    let error = launch_held_back(&sandbox, &id, |launcher| {
        kill(sandbox.owner_pid(&id), Signal::SIGKILL).unwrap();
        launcher.finish().error(6, "launch_receipt_lost")
    });
    assert_eq!(
        (&error["retryable"], &error["details"]["execution_id"]),
        (&json!(true), &json!(id))
    );
    sandbox.run_argv(&error["next_actions"][0]["argv"]).error(3, "execution_not_found");
    assert_eq!(sandbox.read("runs"), "");
    assert_eq!(sandbox.run(keyed(&["--execution-id", &id])).id(), id);
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn a_write_gives_up_at_its_busy_budget() {
    let sandbox = Sandbox::new();
    sandbox.ok(["run", "--", "true"]);
    let refused = sandbox.journal().write(|_| {
        Ok::<_, agentctl_journal::Error>(sandbox.run(keyed(&["--journal-busy-budget", "100ms"])))
    });
    assert_eq!(refused.unwrap().error(6, "journal_busy")["retryable"], true);
    assert_eq!(sandbox.ok(keyed(&[]))["reused"], false);
}

#[test]
fn parallel_jobs_each_run_once_and_never_mix_their_output() {
    let sandbox = Sandbox::new();
    let script = |n| format!("gate go; echo {n} >> ~/runs; yes {n} | head -n 9999; exit {n}");
    let ids: Vec<_> = (0..10).map(|n| sandbox.launch(&script(n))).collect();
    sandbox.open("go");
    for (n, id) in ids.iter().enumerate() {
        let outcome = sandbox.run(["await", id, "--content"]);
        assert!(outcome.exits(if n == 0 { 0 } else { 11 }).text() == format!("{n}\n").repeat(9999));
        assert_eq!(sandbox.ok(["result", id])["outcome"]["native_exit_code"], n);
    }
    assert_eq!(sandbox.read("runs").lines().count(), 10);
}

#[test]
fn sixty_four_launches_race_to_create_the_journal_while_readers_loop() {
    let sandbox = Sandbox::new();
    let racing = AtomicBool::new(true);
    let launched = thread::scope(|scope| {
        for read in ["inbox", "recent"] {
            let (sandbox, racing) = (&sandbox, &racing);
            scope.spawn(move || {
                while racing.load(Ordering::Relaxed) {
                    sandbox.ok([read]);
                }
            });
        }
        let launch = || sandbox.agentctl(["run", "--detach"].iter().chain(&COUNT_RUNS)).spawn();
        let launchers: Vec<_> = (0..64).map(|_| launch()).collect();
        let launched: Vec<_> = launchers.into_iter().map(Running::finish).collect();
        racing.store(false, Ordering::Relaxed);
        launched
    });
    assert_eq!(launched.iter().map(|ran| ran.id()).collect::<BTreeSet<_>>().len(), 64);
    wait_until("all have ended", || sandbox.ok(["inbox"])["total"] == 64);
    assert_eq!(sandbox.ok(["recent", "--limit", "99", "--state", "completed"])["count"], 64);
    assert_eq!(sandbox.read("runs").lines().count(), 64);
}

#[test]
fn the_state_is_private_and_holds_no_prompt_or_environment() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo oops >&2; gate end; echo answer", "");
    let launch = r#"umask 0; agentctl delegate --harness claude "a secret prompt""#;
    let launcher = sandbox.program("sh", ["-c", launch]).env("TOKEN", "a secret token").spawn();
    let has = |part: &str| sandbox.state().keys().any(|path| path.to_str().unwrap().contains(part));
    wait_for("every kind of side file exists", || {
        (has(".stderr") && has("waiters/")).then_some(())
    });
    for path in sandbox.state().keys() {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
    sandbox.open("end");
    launcher.finish().success();
    let holds = |text: &[u8]| {
        sandbox.state().values().any(|bytes| memchr::memmem::find(bytes, text).is_some())
    };
    assert!(holds(b"answer") && !holds(b"a secret"));
}

#[test]
fn no_store_result_keeps_neither_answer_nor_logs() {
    let sandbox = Sandbox::new();
    sandbox.script("leak", "echo classified; echo classified >&2; exit 1");
    let error = sandbox.run(["run", "--no-store-result", "--", "leak"]).error(11, "nonzero_exit");
    assert_eq!(error["details"]["outcome"]["availability"], "omitted_by_policy");
    assert!(
        sandbox.state().values().all(|bytes| memchr::memmem::find(bytes, b"classified").is_none())
    );
}
