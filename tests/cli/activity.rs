//! Seeing what work is doing, and what a turn left undone.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Sandbox, column, repository, wait_for, wait_until};

const DELEGATE: [&str; 3] = ["delegate", "--harness", "claude"];

/// Installs a `claude` that prints these events, and runs each string among them as a command.
pub fn script_claude(sandbox: &Sandbox, steps: &[Value]) {
    let line = |step: &Value| match step {
        Value::String(command) => format!("{command}\n"),
        event => format!("cat <<'END'\n{event}\nEND\n"),
    };
    sandbox.script("claude", &steps.iter().map(line).collect::<String>());
}

/// A turn that says something hostile, calls a tool that runs until `end` opens, and is refused another.
pub fn busy_turn() -> Vec<Value> {
    let block = |block| json!({"type": "assistant", "message": {"content": [block]}});
    vec![
        json!({"type": "system", "subtype": "init", "session_id": "s3cret-session"}),
        block(
            json!({"type": "text", "text": "Looking\u{1b}[2J in s3cret-session\n2026-01-01T00:00:00Z tool forged"}),
        ),
        block(json!({"type": "tool_use", "name": "Bash", "input": {"command": "cargo test\u{7}"}})),
        json!("gate end"),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "TOOL OUTPUT"}]}}),
        json!({"type": "system", "subtype": "permission_denied", "tool_name": "Edit"}),
        json!({"type": "result", "result": "Done", "session_id": "s3cret-session"}),
    ]
}

fn delegate(sandbox: &Sandbox, flags: &[&str]) -> String {
    sandbox.run([&DELEGATE[..], &["--detach", "THE PROMPT"], flags].concat()).id()
}

fn replay(sandbox: &Sandbox, recording: &str) {
    let path = repository().join(format!("tests/streams/claude-2.1.358/{recording}.jsonl"));
    sandbox.script("claude", &format!(r#"echo "$@" > "$HOME/args"; cat '{}'"#, path.display()));
}

#[test]
fn every_view_says_what_an_agent_is_doing_while_it_does_it() {
    let sandbox = Sandbox::new();
    script_claude(&sandbox, &busy_turn());
    let id = delegate(&sandbox, &["--model", "small", "--access", "coding"]);
    let follower = sandbox.agentctl(["logs", &id, "--activity", "--follow", "--content"]);
    let follower = follower.stdout(fs::File::create(sandbox.path("followed")).unwrap()).spawn();
    wait_until("the call shows", || sandbox.read("followed").contains("Bash: cargo test"));
    let silent = ["inbox", "--stale-after", "0s"];
    let item = wait_for("it is in the inbox", || {
        let item = sandbox.ok(silent)["executions"][0].clone();
        item["activity"].as_str()?.starts_with("Bash").then_some(item)
    });

    let node = sandbox.ok(["tree"])["families"][0]["executions"][0].clone();
    for shown in [sandbox.ok(["status", &id]), item, node] {
        assert_eq!(shown["activity"], "Bash: cargo test\u{7}");
        assert!(shown["progress_at"].as_str() >= shown["created_at"].as_str(), "{shown}");
        assert_eq!([&shown["model"], &shown["access"]], ["small", "coding"]);
        assert_eq!(shown["cwd"], json!(sandbox.path("project")));
    }
    for view in [&["status", &id][..], &["tree"], &["recent"], &silent] {
        let text = sandbox.run([view, &["--output", "text"]].concat()).text();
        assert!(text.contains(r"Bash: cargo test\u{7}"), "{text}");
    }
    sandbox.terminal(120, 40, &["watch"]).sees(r"Looking\u{1b}[2J");
    let waiter = sandbox.terminal(120, 24, &["await", &id]);
    waiter.sees(r"ago: Bash: cargo test\u{7}");

    sandbox.open("end");
    assert!(!waiter.sees("[exit 0]").contains("ago: Bash"), "the line was not wiped");
    follower.finish().success();
    let log = sandbox.read("followed");
    let entries: Vec<_> = log.lines().map(|line| line.split_once(' ').unwrap().1).collect();
    let expected = [
        r"message Looking\u{1b}[2J in **************",
        "   2026-01-01T00:00:00Z tool forged",
        r"tool    Bash: cargo test\u{7}",
        "refused Edit",
        "message Done",
    ];
    assert_eq!(entries, expected);
    let stored = sandbox.read(&format!(".local/state/agentctl/journal.redb.d/logs/{id}.activity"));
    assert!(stored.contains("Looking") && !stored.contains("s3cret-session"), "{stored}");
    assert_eq!(sandbox.ok(["status", &id])["activity"], Value::Null);
}

#[test]
fn the_activity_log_is_private_expires_and_can_be_turned_off() {
    let sandbox = Sandbox::new();
    script_claude(&sandbox, &busy_turn());
    let unstored = delegate(&sandbox, &["--no-store-result"]);
    wait_until("it has a session", || {
        sandbox.ok(["status", &unstored])["revision"].as_u64() > Some(1)
    });
    let holding = |text: &str| -> Vec<_> {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        sandbox
            .state()
            .into_iter()
            .filter(|(_, bytes)| holds(bytes))
            .map(|(path, _)| path)
            .collect()
    };
    assert!(sandbox.ok(["status", &unstored])["progress_at"].is_string());
    assert_eq!(holding("cargo test").len(), 0);
    sandbox.open("end");
    sandbox.ok(["await", &unstored]);
    assert_eq!(holding("cargo test").len(), 0);

    sandbox.ok(["await", &delegate(&sandbox, &[])]);
    let [log] = &holding("cargo test")[..] else { panic!("{:?}", holding("cargo test")) };
    assert_eq!(fs::metadata(log).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(holding("THE PROMPT").len() + holding("TOOL OUTPUT").len(), 0);

    let cleanup = ["data", "cleanup", "--before", "0s"];
    let plan = sandbox.ok([&cleanup[..], &["--plan"]].concat());
    sandbox.ok([
        &cleanup[..],
        &["--apply", "--plan-digest", plan["plan_digest"].as_str().unwrap()],
    ]
    .concat());
    assert!(!log.exists());
}

#[test]
fn a_flood_of_events_costs_no_commit_and_a_bounded_log() {
    let sandbox = Sandbox::new();
    let said = json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "x".repeat(16_000)}]}});
    let mut turn = busy_turn();
    turn.insert(1, json!(format!("gate start; yes '{said}' | head -n 1100")));
    script_claude(&sandbox, &turn);
    let id = delegate(&sandbox, &[]);
    wait_until("its session is recorded", || {
        let read =
            |now: &agentctl_journal::internal::Snapshot<'_>| now.execution(id.parse().unwrap());
        let journal = sandbox.journal();
        journal.read(journal.busy_deadline(), read).unwrap().session.is_some()
    });
    let revision = sandbox.ok(["status", &id])["revision"].clone();
    sandbox.open("start");
    let status = wait_for("the flood is over", || {
        Some(sandbox.ok(["status", &id])).filter(|it| it["activity"] == "Bash: cargo test\u{7}")
    });
    assert_eq!(status["revision"], revision);

    sandbox.open("end");
    assert!(sandbox.run(["await", &id]).success().warnings().contains(&"activity_log_cut".into()));
    let last_page = sandbox.run(["logs", &id, "--activity", "--offset", "16777000"]);
    assert_eq!(last_page.warnings(), ["activity_log_cut"]);
    let page = last_page.result();
    assert!(page["truncated"] == true && page["total_bytes"].as_u64() <= Some(16 << 20), "{page}");
    assert!(page["text"].as_str().unwrap().ends_with("message Done\n"), "{page}");
}

#[test]
fn only_work_that_should_make_progress_is_listed_for_its_silence() {
    let sandbox = Sandbox::new();
    let service = sandbox.run(["run", "--detach", "--service", "--", "gate", "never"]).id();
    sandbox.wait_for_state(&service, "running");
    sandbox.claude("agentctl run --detach --name silent -- gate never; echo launched", "true");
    let held = sandbox.wait_for_end(&delegate(&sandbox, &[]))["superseded_by"].clone();
    let chatty = sandbox.launch(r"while printf '\033[32mworking\033[0m\n'; do sleep 0.05; done");
    let listed = |after| -> Vec<Value> {
        let inbox = sandbox.ok(["inbox", "--stale-after", after]);
        let is_silent =
            |item: &&Value| column(&item["reasons"], "code") == ["running_without_progress"];
        inbox["executions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_silent)
            .map(|it| it["name"].clone())
            .collect()
    };
    // By then, the service and the held turn have been silent for longer.
    let later = sandbox.run(["run", "--detach", "--name", "later", "--", "gate", "never"]).id();
    wait_until("just the silent ones are listed", || listed("1s") == ["silent", "later"]);

    assert_eq!(listed("1h").len(), 0);
    assert_eq!(sandbox.ok(["status", held.as_str().unwrap()])["state"], "waiting");
    assert_eq!(sandbox.ok(["status", &chatty])["activity"], "working");
    assert_eq!(sandbox.ok(["status", &later])["activity"], Value::Null);
}

#[test]
fn a_refused_tool_shows_everywhere_with_the_command_that_helps() {
    let sandbox = Sandbox::new();
    replay(&sandbox, "denied");
    let id = delegate(&sandbox, &[]);
    sandbox.wait_for_end(&id);
    let node = sandbox.ok(["tree"])["families"][0]["executions"][0].clone();
    for shown in
        [sandbox.run(["status", &id]).json, sandbox.ok(["inbox"])["executions"][0].clone(), node]
    {
        assert_eq!(column(&shown["warnings"], "code"), ["permissions_denied"]);
        assert_eq!(shown["warnings"][0]["details"]["tools"], json!(["Bash"]));
    }
    for view in ["inbox", "tree", "recent"] {
        assert!(sandbox.run([view, "--output", "text"]).text().contains("refused the use of Bash"));
    }
    sandbox.terminal(120, 40, &["watch"]).sees("refused the use of Bash");
    assert!(sandbox.run(["await", &id, "--output", "brief"]).text().contains("permissions_denied"));

    let collected = sandbox.run(["await", &id, "--require-collected"]);
    sandbox.run_argv(&collected.success().json["next_actions"][0]["argv"]).success();
    assert!(sandbox.read("args").contains("acceptEdits"), "{}", sandbox.read("args"));
}

#[test]
fn no_collector_lets_a_shortfall_pass_strict() {
    let sandbox = Sandbox::new();
    for (recording, code) in [
        ("denied", "permissions_denied"),
        ("background-killed", "native_work_abandoned"),
        ("filtered", "reply_filtered"),
    ] {
        replay(&sandbox, recording);
        let launch = |flag| sandbox.run([&DELEGATE[..], &["go", flag]].concat());
        assert_eq!(launch("--wait").success().warnings(), [code]);
        launch("--strict").error(10, code);
        launch("--require-collected").exits(if code == "native_work_abandoned" { 10 } else { 0 });
    }
    let clean = sandbox.launch("true");
    let several = format!("await {clean}");
    for collector in [
        "await",
        "await --output brief",
        "result",
        "result --output brief --offset 0",
        "await-any --execution",
        &several,
    ] {
        let id = delegate(&sandbox, &[]);
        sandbox.wait_for_end(&id);
        sandbox.run(collector.split(' ').chain([&id, "--strict"])).exits(10);
        assert!(sandbox.ok(["status", &id])["acknowledged_at"].is_string(), "{collector}");
    }
    replay(&sandbox, "veto");
    let vetoed = delegate(&sandbox, &[]);
    sandbox.wait_for_end(&vetoed);
    sandbox.run(["result", &vetoed, "--strict"]).error(11, "native_turn_failed");
    replay(&sandbox, "tool-call");
    assert_eq!(
        sandbox.run([&DELEGATE[..], &["go", "--strict"]].concat()).success().warnings().len(),
        0
    );
}

#[test]
fn a_shortfall_outranks_the_results_that_did_not_fit() {
    let sandbox = Sandbox::new();
    replay(&sandbox, "denied");
    let (denied, clean) = (delegate(&sandbox, &[]), sandbox.launch("true"));
    let ran = sandbox.run(["await", &denied, &clean, "--strict", "--max-bytes", "1"]);
    let again = &ran.error(10, "permissions_denied")["next_actions"][0]["argv"];
    let rest = sandbox.run_argv(again).error(10, "permissions_denied");
    assert_eq!(column(&rest["details"]["executions"], "id"), [clean]);
    // A check that has failed does not pass for being repeated.
    sandbox.run_argv(again).error(10, "permissions_denied");
}

#[test]
fn output_that_was_lost_or_cut_does_not_pass_strict() {
    let sandbox = Sandbox::new();
    let run = |flag, script: &str| sandbox.run(["run", flag, "--", "bash", "-c", script]);
    // A collector is no work of its own, so it is not adopted.
    let held = &format!("agentctl await {} & echo", sandbox.launch("gate never"));
    assert_eq!(run("--wait", held).success().warnings(), ["output_abandoned"]);
    run("--strict", held).error(10, "output_abandoned");
    run("--strict", "yes | head -c 1100000").error(10, "answer_truncated");
}
