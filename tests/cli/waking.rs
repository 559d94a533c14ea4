//! The waiter that wakes an idle session, and the stop hook that relies on it.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;

use agentctl_testkit::offered_commands;
use serde_json::{Value, json};

use crate::hooks::{answer, context, named};
use crate::skill::PROMISE;
use crate::support::{FakeClaude, Running, Sandbox, column, wait_until};

const SESSION: &str = "session";

fn set_up() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "claude"]);
    sandbox
}

fn run(claude: &FakeClaude<'_>, hook: &str, payload: Value) -> Value {
    answer(claude.hook(SESSION, hook, payload).run())
}

/// Starts a waiter, and returns once it has taken its post.
fn waiter(sandbox: &Sandbox, claude: &FakeClaude<'_>) -> Running {
    posted(sandbox, claude.hook(SESSION, "wake", json!({"stop_hook_active": true})).spawn())
}

fn posted(sandbox: &Sandbox, waiter: Running) -> Running {
    let record = format!("\"pid\":{},", waiter.pid());
    wait_until("the waiter takes its post", || {
        let files = std::fs::read_dir(sandbox.journal().side_files().root().join("sessions"));
        let mut posts = files.into_iter().flatten().flatten().map(|file| file.path());
        posts.any(|path| {
            path.extension().is_some_and(|it| it == "wake")
                && std::fs::read_to_string(path).is_ok_and(|text| text.contains(&record))
        })
    });
    waiter
}

#[track_caller]
fn message(waiter: Running) -> String {
    waiter.finish().exits(2).stderr.clone()
}

#[track_caller]
fn assert_leaves_in_silence(waiter: Running) {
    let ran = waiter.finish();
    assert_eq!((ran.success().text().as_str(), ran.stderr.as_str()), ("", ""));
}

#[test]
fn a_wake_names_what_has_ended_but_acknowledges_nothing_and_carries_no_output() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    let ending = [(); 2].map(|()| claude.launch(SESSION, "gate end; echo product=$((6 * 7))"));
    let running = claude.launch(SESSION, "gate later");
    let waiting = waiter(&sandbox, &claude);
    assert_eq!(run(&claude, "stop", json!({})), Value::Null);

    sandbox.open("end");
    let text = message(waiting);
    assert!(ending.iter().all(|id| text.contains(id)) && !text.contains(&running), "{text}");
    assert!(!text.contains("product=42"));
    assert_eq!(sandbox.ok(["inbox"])["total"], 2);

    let offer = text.lines().nth(1).unwrap().trim();
    assert_eq!(offer, "agentctl await --children --output brief --ready");
    let words: Vec<_> = offer.split(' ').skip(1).collect();
    let collected = claude.agentctl(SESSION, &words).run().success().text();
    assert_eq!(collected.matches("product=42").count(), 2, "{collected}");

    let waiting = waiter(&sandbox, &claude);
    sandbox.open("later");
    assert!(message(waiting).contains("\n  agentctl await --children --output brief\n"));
}

#[test]
fn each_request_wakes_the_session_which_reads_its_words_only_by_collecting() {
    let sandbox = set_up();
    sandbox.asker(&[&[json!("make one")], &[json!("make two")]]);
    let claude = FakeClaude::open(&sandbox, &[]);
    claude.launch(SESSION, "gate never");
    let in_session = |words: &[&str]| claude.agentctl(SESSION, words).run();

    let waiting = waiter(&sandbox, &claude);
    let id = in_session(&["delegate", "--harness", "acp", "--ask", "--detach", "Go."]).id();
    let text = message(waiting);
    assert!(text.contains(&format!("{id} (attention)")) && !text.contains("make one"), "{text}");
    let offer: Vec<_> = text.lines().nth(1).unwrap().split_whitespace().skip(1).collect();
    let shown = in_session(&offer).text();
    assert!(shown.contains("execute: make one") && shown.contains("r1 --allow"), "{shown}");

    let waiting = waiter(&sandbox, &claude);
    in_session(&["answer", &id, "--allow"]).success();
    assert!(message(waiting).contains(&format!("{id} (attention)")));
}

#[test]
fn a_lost_wake_is_not_repeated_but_is_made_good_at_the_next_prompt_start_or_stop() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    let child = claude.launch(SESSION, "gate end");
    let prompt = |text: &str| run(&claude, "prompt", json!({"prompt": text}));
    let waiting = waiter(&sandbox, &claude);
    assert_eq!((run(&claude, "stop", json!({})), prompt("Hello.")), (Value::Null, Value::Null));
    sandbox.open("end");
    let wake = message(waiting);
    assert_leaves_in_silence(claude.hook(SESSION, "wake", json!({})).spawn());

    assert_eq!(prompt(&wake), Value::Null);
    assert_eq!(*context(&prompt("Hello.")), wake);
    let started = run(&claude, "session-start", json!({"source": "resume"}));
    assert!(context(&started).as_str().unwrap().contains(&child));
    assert_eq!(named(&run(&claude, "stop", json!({}))), [&child]);
    assert_eq!(prompt("Hello."), Value::Null);
}

#[test]
fn the_stop_hook_blocks_only_for_what_is_ready_and_the_waiter_does_not_repeat_that() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    let reminded = claude.launch(SESSION, "true");
    sandbox.wait_for_end(&reminded);
    assert_eq!(named(&run(&claude, "stop", json!({}))), [&reminded]);
    assert_leaves_in_silence(claude.hook(SESSION, "wake", json!({})).spawn());
    sandbox.ok(["await", &reminded]);

    let (ended, lost) = (claude.launch(SESSION, "true"), claude.launch(SESSION, "gate never"));
    let running = claude.launch(SESSION, "gate end");
    sandbox.wait_for_end(&ended);
    sandbox.wait_for_state(&lost, "running");
    sandbox.kill_owner(&lost);
    let waiting = waiter(&sandbox, &claude);
    assert_eq!(named(&run(&claude, "stop", json!({}))), [&ended, &lost]);

    let collected = claude.agentctl(SESSION, &["await", "--children", "--ready"]).run();
    let details = collected.error(11, "children_failed")["details"].clone();
    assert_eq!(column(&details["executions"], "id"), [ended, lost]);
    sandbox.open("end");
    assert!(message(waiting).contains(&running));
}

#[test]
fn where_no_wake_will_come_the_stop_hook_blocks_for_a_running_child() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    let advice = |attended| {
        let start = claude.hook(SESSION, "session-start", json!({"source": "startup"}));
        let answer = answer(start.env("CLAUDE_CODE_SESSION_ATTENDED", attended).run());
        context(&answer).as_str().is_some_and(|text| text.contains(PROMISE))
    };
    assert!(advice("1") && !advice("0"));

    // The route is installed, but the CLI has not run it.
    let child = claude.launch(SESSION, "gate never");
    assert_eq!(named(&run(&claude, "stop", json!({}))), [&child]);

    let child = claude.launch(SESSION, "gate never");
    let headless =
        |hook| claude.hook(SESSION, hook, json!({})).env("CLAUDE_CODE_SESSION_ATTENDED", "0");
    assert_leaves_in_silence(headless("wake").spawn());
    assert_eq!(named(&answer(headless("stop").run())), [&child]);

    sandbox.ok(["setup", "claude", "--no-wake"]);
    assert!(!advice("1"));
}

#[test]
fn a_session_has_one_waiter_which_ends_with_it() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    assert_leaves_in_silence(claude.hook(SESSION, "wake", json!({})).spawn());
    claude.launch(SESSION, "gate never");
    let (first, second) = (waiter(&sandbox, &claude), waiter(&sandbox, &claude));
    assert_leaves_in_silence(first);

    claude.hook("another", "session-start", json!({"source": "resume"})).run().success();
    assert_leaves_in_silence(second);

    run(&claude, "session-start", json!({"source": "resume"}));
    let third = waiter(&sandbox, &claude);
    drop(claude);
    assert_leaves_in_silence(third);
}

#[test]
fn a_session_that_is_waiting_by_itself_is_not_woken() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    // The second child outlasts the time for which a wake gathers its news.
    claude.launch(SESSION, "gate end");
    claude.launch(SESSION, "gate end; sleep 5");
    let waiting = waiter(&sandbox, &claude);
    let collector = claude.agentctl(SESSION, &["await", "--children"]).spawn();
    let covered = || claude.agentctl(SESSION, &["children"]).run().result()["covered"] == 2;
    wait_until("the collector waits", covered);
    sandbox.open("end");
    assert_eq!(collector.finish().result()["count"], 2);
    assert_leaves_in_silence(waiting);
}

#[test]
fn a_service_holds_nobody_up_and_its_end_wakes_the_session() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    let launch = ["run", "--detach", "--service", "--", "gate", "crash"];
    let service = claude.agentctl(SESSION, &launch).run().id();
    claude.launch(SESSION, "gate end");
    let waiting = waiter(&sandbox, &claude);
    sandbox.open("end");
    let text = message(waiting);
    assert!(!text.contains(&service) && !text.contains("still runs"), "{text}");

    let waiting = waiter(&sandbox, &claude);
    sandbox.open("crash");
    assert!(message(waiting).contains(&service));
}

#[test]
fn a_queued_wake_that_has_gone_stale_costs_no_request() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    claude.launch(SESSION, "gate end");
    let waiting = waiter(&sandbox, &claude);
    sandbox.open("end");
    let wake = message(waiting);
    let decision = |prompt: &str| {
        let payload = json!({"session_id": "with nothing open", "prompt": prompt}).to_string();
        let hook = sandbox.agentctl(["hook", "prompt", "--provider", "codex"]);
        answer(hook.stdin(payload).run())["decision"].clone()
    };
    assert_eq!(decision(&wake), "block");
    assert_eq!(decision(&format!("{wake} What does this mean?")), Value::Null);
}

#[test]
fn setup_upgrades_a_released_installation_in_place_and_no_wake_takes_the_route_out() {
    let sandbox = Sandbox::new().with_only_own_programs();
    let (file, program) = (".codex/hooks.json", sandbox.path("bin/agentctl"));
    let group = |hook| {
        let command = format!("{} hook {hook} --provider codex", program.display());
        json!({"hooks": [{"type": "command", "command": command}]})
    };
    let released =
        json!({"hooks": {"SessionStart": [group("session-start")], "Stop": [group("stop")]}});
    sandbox.write(file, released.to_string());
    let hooks = || serde_json::from_str::<Value>(&sandbox.read(file)).unwrap();
    let status = |name: &str| {
        let checks = sandbox.ok(["doctor"])["checks"].as_array().unwrap().clone();
        checks.into_iter().find(|check| check["name"] == name).unwrap()["status"].clone()
    };
    assert_eq!(status("wake.codex"), "warning");

    sandbox.ok(["setup", "codex", "omp"]);
    // Codex's trust in a hook is tied to its text and its position.
    assert_eq!(hooks()["hooks"]["Stop"][0], group("stop"));
    assert_eq!(hooks()["hooks"]["Stop"][1]["hooks"][0]["async"], true);
    assert_eq!([status("wake.codex"), status("wake.omp")], ["ok"; 2]);

    sandbox.ok(["setup", "codex", "omp", "--no-wake"]);
    assert_eq!(hooks(), released);
    assert_eq!([status("hooks.omp"), status("wake.omp")], ["ok", "warning"]);
}

#[test]
fn setup_allows_exactly_the_commands_that_a_wake_offers() {
    let sandbox = Sandbox::new();
    let steps = sandbox.ok(["setup", "claude"])["harnesses"][0]["steps"].to_string();
    assert!(steps.contains("`agentctl run *` allows every command"), "{steps}");
    let allowed = || {
        let settings: Value = sandbox.read(".claude/settings.json").parse().unwrap();
        serde_json::from_value::<BTreeSet<String>>(settings["permissions"]["allow"].clone())
            .unwrap_or_default()
    };

    let mut offered = BTreeSet::new();
    for (round, path) in ["bin", "nowhere"].into_iter().enumerate() {
        let claude = FakeClaude::open(&sandbox, &[]);
        let gates = [format!("first{round}"), format!("last{round}")];
        for (gate, child) in
            gates.map(|it| (it.clone(), claude.launch(SESSION, &format!("gate {it}"))))
        {
            let mut hook = claude.hook(SESSION, "wake", json!({})).env("PATH", sandbox.path(path));
            hook.command.arg0(sandbox.path("bin/agentctl"));
            let waiting = posted(&sandbox, hook.spawn());
            sandbox.open(&gate);
            offered.extend(offered_commands(&message(waiting)).map(|it| format!("Bash({it})")));
            sandbox.ok(["await", &child]);
        }
    }
    assert_eq!(allowed(), offered);

    sandbox.ok(["setup", "claude", "--mcp"]);
    assert_eq!(Vec::from_iter(allowed().difference(&offered)), ["mcp__agentctl__await"]);
    sandbox.ok(["setup", "claude", "--no-wake"]);
    assert_eq!(allowed(), BTreeSet::new());
}

#[test]
fn the_command_for_results_that_did_not_fit_is_the_allowed_one_again() {
    let sandbox = set_up();
    let claude = FakeClaude::open(&sandbox, &[]);
    for child in [(); 6].map(|()| claude.launch(SESSION, "seq 3000")) {
        sandbox.wait_for_end(&child);
    }
    for flags in ["", " --ready"] {
        let command = format!("agentctl await --children --output brief{flags}");
        let words = Vec::from_iter(command.split(' ').skip(1));
        let reply = claude.agentctl(SESSION, &words).run().exits(9).text();
        assert_eq!(offered_commands(&reply).next_back(), Some(command.as_str()));
    }
}

/// Returns once the process has slept a few more times, or has ended.
#[cfg(target_os = "linux")]
fn let_it_poll(waiter: &mut Running) {
    let status = format!("/proc/{}/status", waiter.pid());
    let sleeps = || -> Option<u64> {
        let status = std::fs::read_to_string(&status).ok()?;
        status.split_once("\nvoluntary_ctxt_switches:")?.1.split_whitespace().next()?.parse().ok()
    };
    let enough = sleeps().map(|count| count + 4);
    wait_until("the waiter polls", || waiter.has_ended() || sleeps() >= enough);
}

#[test]
#[cfg(target_os = "linux")]
fn a_waiter_outlasts_a_state_directory_that_is_away() {
    for moved in [".local/state/agentctl", ".local/state/agentctl/journal.redb.d"] {
        let sandbox = set_up();
        let claude = FakeClaude::open(&sandbox, &[]);
        let child = claude.launch(SESSION, "gate end");
        sandbox.wait_for_state(&child, "running");
        let mut waiting = waiter(&sandbox, &claude);

        std::fs::rename(sandbox.path(moved), sandbox.path("away")).unwrap();
        let_it_poll(&mut waiting);
        assert!(!sandbox.path(moved).exists());
        std::fs::rename(sandbox.path("away"), sandbox.path(moved)).unwrap();
        sandbox.open("end");
        assert!(message(waiting).contains(&child));
    }
}
