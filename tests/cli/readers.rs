//! Only what could be read is acknowledged.

use std::fs::File;
use std::io::Read;

#[cfg(target_os = "linux")]
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde_json::json;

use crate::support::{Ran, Sandbox, wait_until};

const LEFT_OPEN: &str = "result_left_uncollected";

fn is_open(sandbox: &Sandbox, id: &str) -> bool {
    sandbox.ok(["status", id])["acknowledged_at"].is_null()
}

fn ended(sandbox: &Sandbox, script: &str) -> String {
    let id = sandbox.launch(script);
    sandbox.wait_for_end(&id);
    id
}

fn has_waiter(sandbox: &Sandbox) -> bool {
    !sandbox.journal().side_files().live_waiters(|_| true).is_empty()
}

fn session_of(provider: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("AGENTCTL_CALLER_PROVIDER".into(), provider.into());
    sandbox.env.insert("AGENTCTL_CALLER_NATIVE_SESSION_ID".into(), "s".into());
    sandbox
}

fn end_turn(sandbox: &Sandbox, provider: &str) {
    let stop = sandbox.agentctl(["hook", "stop", "--provider", provider]);
    stop.stdin(r#"{"session_id":"s"}"#).run().success();
}

/// Runs the command that a JSON reply offers, as the same caller.
fn take_offer(sandbox: &Sandbox, ran: &Ran) -> Ran {
    let reply = ran.json.get("error").unwrap_or(&ran.json);
    assert_eq!(reply["next_actions"].as_array().unwrap().len(), 1, "{ran:?}");
    sandbox.run_argv(&reply["next_actions"][0]["argv"])
}

#[test]
fn output_that_the_shell_tool_would_cut_leaves_the_work_open() {
    let lines =
        |bytes: usize| format!("yes 123456789012345678901234567890123456789 | head -c {bytes}");
    for (marker, fits, too_much) in [
        ("CODEX_THREAD_ID", lines(9_900), lines(10_001)),
        ("CLAUDE_CODE_SESSION_ID", lines(27_000), lines(29_000)),
        ("CLAUDECODE", lines(9_000) + "; exit 1", lines(10_000) + "; exit 1"),
        ("GEMINI_CLI", lines(39_000), lines(40_001)),
        ("OPENCODE", lines(51_000), lines(52_000)),
        ("OPENCODE_SESSION_ID", "seq 1900".into(), "seq 2001".into()),
        ("OMPCODE", "printf %768s".into(), "printf %769s".into()),
    ] {
        let sandbox = Sandbox::new();
        for (script, stays_open) in [(fits, false), (too_much, true)] {
            let id = ended(&sandbox, &script);
            let ran = sandbox.agentctl(["await", &id, "--content"]).env(marker, "1").run();
            assert_eq!(is_open(&sandbox, &id), stays_open, "{marker} {script}");
            assert_eq!(ran.stderr.contains(&format!("await {id} --output brief")), stays_open);
            // A script gets the same bytes, and they count as read.
            assert_eq!(sandbox.run(["await", &id, "--content"]).stdout, ran.stdout);
            assert!(!is_open(&sandbox, &id));
        }
    }
}

#[test]
fn every_collector_leaves_too_much_open_and_offers_a_command_that_fits() {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("CODEX_THREAD_ID".into(), "thread".into());
    let script = "seq 5000; echo END";
    for collector in
        ["await ID", "await --children", "await-any --execution ID", "result ID", "run"]
    {
        let ran = match collector {
            "run" => sandbox.run(["run", "--", "sh", "-c", script]),
            _ => sandbox.run(collector.replace("ID", &ended(&sandbox, script)).split(' ')),
        };
        assert!(ran.success().text().contains(r"4999\n5000\nEND"));
        assert_eq!(
            (ran.warnings(), &sandbox.ok(["inbox"])["total"]),
            (vec![LEFT_OPEN.into()], &json!(1))
        );
        assert!(ran.stderr.contains("--output brief"), "a tool may keep only one end: {ran:?}");
        assert!(take_offer(&sandbox, &ran).success().text().ends_with("5000\nEND\n"));
        assert_eq!(sandbox.ok(["inbox"])["total"], 0, "{collector}");
    }
}

/// The notice of a held turn goes to stderr while the launch waits, in the same tool call.
#[test]
fn what_was_printed_before_the_result_counts_against_the_room() {
    for (format, stays_open) in [("--content", true), ("--output=brief", false)] {
        let mut sandbox = Sandbox::new();
        sandbox.env.insert("GEMINI_CLI".into(), "1".into());
        let name = "漢".repeat(250);
        sandbox.claude(
            &format!("agentctl run --detach --name {name} -- gate noticed > ~/launch; echo later"),
            "agentctl await --children > ~/child; printf %38700s end",
        );
        let script = format!("agentctl delegate --harness claude task {format} > ~/both 2>&1");
        let launch = sandbox.program("sh", ["-c", &script]).spawn();
        wait_until("the hold is announced", || sandbox.read("both").contains("To stop waiting"));
        sandbox.open("noticed");
        launch.finish();
        let both = sandbox.read("both");
        assert_eq!([both.len() > 39_500, both.contains("nothing here is marked")], [stays_open; 2]);
        assert_ne!(sandbox.ok(["inbox"])["total"], 0, "the second turn is too long, or is paged");
    }
}

#[test]
fn the_default_size_of_a_batch_follows_the_caller() {
    for (marker, limit) in
        [("CODEX_THREAD_ID", 10_000), ("CLAUDECODE", 10_000), ("GEMINI_CLI", 40_000)]
    {
        let sandbox = Sandbox::new();
        let parent = sandbox.launch("gate never");
        for n in 0..7 {
            sandbox.wait_for_end(
                &sandbox.launch_under(&parent, &format!("printf %4000s; exit $(({n} == 2))")),
            );
        }
        let batch = || {
            sandbox.agentctl(["await", "--children", "--execution", &parent]).env(marker, "1").run()
        };
        let mut batches = 1;
        while let ran = batch()
            && ran.code == 9
        {
            assert!(ran.stdout.len() <= limit && ran.warnings().is_empty(), "{ran:?}");
            batches += 1;
        }
        assert_eq!((batches == 1, &sandbox.ok(["inbox"])["total"]), (limit > 10_000, &json!(0)));
    }
}

#[test]
fn json_is_indented_for_a_tool_that_cuts_long_lines() {
    let mut sandbox = Sandbox::new();
    sandbox.env.extend(["OMPCODE", "CLAUDECODE"].map(|name| (name.into(), "1".into())));
    let ran = sandbox.run(["run", "--", "echo", "word"]);
    assert!(ran.text().lines().all(|line| line.len() <= 768) && ran.warnings().is_empty());
    assert_eq!(sandbox.run(["run", "--", "seq", "400"]).warnings(), [LEFT_OPEN]);
    // OMP only poses as Claude Code, whose limit this passes.
    let id = sandbox.launch("seq 7000");
    sandbox.run(["await", &id, "--content"]).success();
    assert!(!is_open(&sandbox, &id));
}

#[test]
fn launched_work_is_not_taken_for_a_command_of_the_shell_tool() {
    let sandbox = Sandbox::new();
    let launch = sandbox.agentctl([
        "run",
        "--require-collected",
        "--",
        "sh",
        "-c",
        "agentctl run -- seq 20000 > ~/out",
    ]);
    launch.env("CLAUDECODE", "1").env("GEMINI_CLI", "1").env("OPENCODE", "1").run().success();
}

#[test]
fn a_result_that_comes_after_the_tool_has_stopped_listening_stays_open() {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("CLAUDECODE".into(), "1".into());
    let id = sandbox.launch("gate end; echo late");
    let wait =
        sandbox.agentctl(["await", &id, "--timeout", "90s"]).env("BASH_DEFAULT_TIMEOUT_MS", "0");
    sandbox.open("end");
    let late = wait.run();
    assert_eq!((late.warnings(), is_open(&sandbox, &id)), (vec![LEFT_OPEN.into()], true));
    assert!(take_offer(&sandbox, &late).text().ends_with("late\n") && !is_open(&sandbox, &id));
}

/// Each wait is short, but Codex's ten seconds count from the start of the shell line.
#[cfg(target_os = "linux")]
#[test]
fn the_time_of_earlier_commands_in_the_same_tool_call_counts() {
    let sandbox = Sandbox::new();
    let id = ended(&sandbox, "true");
    let line = sandbox.program("sh", ["-c", &format!("sleep 9.1; agentctl await {id}; exit")]);
    assert!(line.env("CODEX_TOOL_CALL_ID", "call_1").run().text().contains(LEFT_OPEN));
    assert!(is_open(&sandbox, &id));
}

#[test]
fn an_agents_output_to_dev_null_is_not_a_reading() {
    let sandbox = Sandbox::new();
    let id = ended(&sandbox, "echo unseen");
    let discard = || sandbox.agentctl(["await", &id]).stdout(File::create("/dev/null").unwrap());
    discard().env("GEMINI_CLI", "1").run().success();
    assert!(is_open(&sandbox, &id));
    discard().run().success();
    assert!(!is_open(&sandbox, &id));
}

#[test]
fn a_waiter_that_its_turn_left_behind_covers_nothing_and_acknowledges_nothing() {
    let launch = "agentctl run --detach --label c -- sh -c 'gate child; exit 1' > ~/launch";
    let waits = "until agentctl children | grep -q '\"covered\":1'; do sleep 0.02; done";
    let reads = "until [ -e ~/began ]; do sleep 0.02; done; agentctl status $AGENTCTL_EXECUTION_ID";
    for left_behind in [
        format!("(agentctl run -- sh -c 'gate child; exit 1'; touch ~/done) & {waits}"),
        format!("{launch}; (agentctl await --children > ~/file 2>&1; touch ~/done) & {waits}"),
        format!(
            "{launch}; (touch ~/began; agentctl await-any --label-prefix c; touch ~/done) & {reads}"
        ),
        format!("{launch}; (gate child; agentctl await --children | cat; touch ~/done) &"),
    ] {
        let sandbox = Sandbox::new();
        let parent = sandbox.run(["run", "--require-collected", "--", "sh", "-c", &left_behind]);
        let parent = parent.error(10, "uncollected_children")["details"]["id"].take();
        let children = || sandbox.ok(["children", "--execution", parent.as_str().unwrap()]);
        // The script around the waiter is adopted, and so is a child too.
        assert_eq!(children()["count"], 2, "{left_behind}");
        sandbox.open("child");
        wait_until("the waiter ends", || sandbox.path("done").exists());
        wait_until("both are uncollected", || children()["terminal_uncollected"] == 2);
    }
}

/// The child ends as soon as its parent has exited, while the owner still reads the parent's pipes.
#[test]
fn an_agent_whose_waiter_outlives_it_is_continued() {
    let sandbox = Sandbox::new();
    sandbox.claude(
        r#"agentctl run --detach -- sh -c 'gate child; echo found' > ~/launch
           agentctl await --children > ~/file &
           until agentctl children | grep -q '"covered":1'; do sleep 0.02; done
           (while kill -0 $PPID; do :; done; touch ~/child.open) > ~/file 2>&1 &
           echo bye"#,
        // On a busy machine the subshell above is adopted, and the prompt then offers other commands.
        "agentctl await --children --output brief",
    );
    let last = sandbox.ok(["delegate", "--harness", "claude", "task"]);
    assert!(last["outcome"]["content"]["text"].as_str().unwrap().contains("\nfound"), "{last:#}");
}

#[test]
fn a_waiter_that_is_alive_when_its_session_stops_acknowledges_nothing() {
    for (provider, covered) in [("claude", 1), ("gemini", 0)] {
        let sandbox = session_of(provider);
        let id = sandbox.launch("gate end");
        let waiter = sandbox.agentctl(["await", &id]).spawn();
        wait_until("it waits", || has_waiter(&sandbox));
        end_turn(&sandbox, provider);
        assert_eq!(sandbox.ok(["children"])["covered"], covered);
        sandbox.open("end");
        assert_eq!(
            (waiter.finish().warnings(), is_open(&sandbox, &id)),
            (vec![LEFT_OPEN.into()], true)
        );
    }
}

#[test]
fn a_turn_that_ends_while_its_waiter_prints_leaves_the_work_open() {
    let sandbox = session_of("gemini");
    let id = ended(&sandbox, "head -c 300000 /dev/zero");
    let (mut reader, writer) = std::io::pipe().unwrap();
    let waiter = sandbox.agentctl(["await", &id, "--content"]).stdout(writer).spawn();
    reader.read_exact(&mut [0]).unwrap();
    end_turn(&sandbox, "gemini");
    reader.read_exact(&mut vec![0; 299_999]).unwrap();
    assert!(waiter.finish().success().stderr.contains("has ended") && is_open(&sandbox, &id));
}

#[test]
fn a_person_at_a_terminal_collects_whatever_becomes_of_the_session() {
    let sandbox = session_of("gemini");
    let id = sandbox.launch("gate end");
    let terminal = sandbox.terminal(100, 40, &["await", &id]);
    wait_until("it waits", || has_waiter(&sandbox));
    end_turn(&sandbox, "gemini");
    sandbox.open("end");
    terminal.sees("[exit 0]");
    assert!(!is_open(&sandbox, &id));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_pipe_that_does_not_block_is_waited_for() {
    let sandbox = Sandbox::new();
    let id = ended(&sandbox, "head -c 300000 /dev/zero");
    let (mut reader, writer) = std::io::pipe().unwrap();
    fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    let collector = sandbox.agentctl(["await", &id, "--content"]).stdout(writer).spawn();
    wait_until("the pipe is full", || rustix::io::ioctl_fionread(&reader).unwrap() >= 64 << 10);
    reader.read_exact(&mut vec![0; 300_000]).unwrap();
    collector.finish().success();
    assert!(!is_open(&sandbox, &id));
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_that_goes_away_part_way_is_an_error_even_if_the_pipe_took_it_all() {
    let sandbox = Sandbox::new();
    for script in ["seq 1000", "seq 100000"] {
        let id = ended(&sandbox, script);
        let pipeline = format!("agentctl await {id} --content | head -c 100");
        let ran = sandbox.program("sh", ["-c", &pipeline]).run();
        assert!(ran.stderr.contains("Nothing was marked collected"), "{ran:?}");
        assert!(is_open(&sandbox, &id));
    }
}
