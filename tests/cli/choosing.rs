//! Whose work a name, a label, a filter or the start of an ID can choose.

use serde_json::{Value, json};

use crate::hooks::{answer, named};
use crate::support::{Call, McpClient, Sandbox, column};

/// A variable that says who is calling.
type Who<'a> = (&'static str, &'a str);

const PERSON: Who<'_> = ("UNRELATED", "1");
const MINE: Who<'_> = ("CLAUDE_CODE_SESSION_ID", "mine");
const OTHER: Who<'_> = ("CLAUDE_CODE_SESSION_ID", "other");

fn inside(execution: &str) -> Who<'_> {
    ("AGENTCTL_EXECUTION_ID", execution)
}

/// `words` are parted by spaces.
fn call(sandbox: &Sandbox, (variable, value): Who<'_>, words: &str) -> Call {
    sandbox.agentctl(words.split(' ')).env(variable, value)
}

/// Launches `command` with the name `tests` and the label `ci`.
fn launch(sandbox: &Sandbox, who: Who<'_>, command: &str) -> String {
    call(sandbox, who, &format!("run --detach --name tests --label ci -- {command}")).run().id()
}

/// As [`launch`], and leaves its result uncollected.
fn finish(sandbox: &Sandbox, who: Who<'_>, command: &str) -> String {
    let id = launch(sandbox, who, command);
    sandbox.wait_for_end(&id);
    id
}

fn is_open(sandbox: &Sandbox, id: &str) -> bool {
    sandbox.ok(["status", id])["acknowledged_at"].is_null()
}

fn first_words(id: &str, count: usize) -> String {
    id.split('-').skip(1).take(count).collect::<Vec<_>>().join("-")
}

#[test]
fn two_sessions_with_one_name_each_get_their_own() {
    let sandbox = Sandbox::new();
    let mine = finish(&sandbox, MINE, "true");
    let others = finish(&sandbox, OTHER, "false");
    call(&sandbox, PERSON, "result name:tests").run().error(4, "ambiguous_name");
    sandbox.ok(["result", &mine]);
    assert_eq!(call(&sandbox, MINE, "result name:tests").run().id(), mine);
    assert_eq!(named(&answer(sandbox.stop_hook("claude", "other").run())), [&others]);
}

#[test]
fn only_a_whole_id_reaches_work_that_an_agent_does_not_answer_for() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate never", "true");
    let agent = sandbox.run(["delegate", "--harness", "claude", "--detach", "go"]).id();
    let script = call(&sandbox, MINE, "run --detach -- gate never").run().id();
    let running = launch(&sandbox, OTHER, "gate never");
    let ended = finish(&sandbox, OTHER, "false");
    let prefix = format!("exec-{}", first_words(&ended, 3));

    for who in [MINE, inside(&agent), inside(&script), ("GEMINI_CLI", "1")] {
        let run = |words: &str| call(&sandbox, who, words).run();
        for command in [
            "status",
            "logs",
            "events",
            "tree",
            "diff",
            "open",
            "cancel",
            "await",
            "result",
            "dismiss",
            "await-any --execution",
            "children --execution",
            "await --children --execution",
            "subscribe list --execution",
            "subscribe create --destination file --target told --execution",
        ] {
            for reference in ["name:tests", &prefix] {
                run(&format!("{command} {reference}")).exits(3);
            }
        }
        for words in ["continue name:tests more", "await --label ci", "cancel --label ci"] {
            let error = run(words).error(3, "execution_not_found");
            assert!(error["message"].as_str().unwrap().contains("whole ID"), "{error}");
        }
        run("await-any --label-prefix c").error(3, "nothing_to_await");
        for words in [
            "dismiss --label ci",
            "dismiss --name tests",
            "dismiss --here",
            "dismiss --before 0s",
            "result --unreconciled",
        ] {
            assert_eq!(run(words).result()["count"], 0, "{words}");
        }
        assert_eq!(run(&format!("status {ended}")).id(), ended);
    }
    let of_person = sandbox.launch("gate never");
    let unnamed_agent = call(&sandbox, inside(&of_person), "await --label ci");
    unnamed_agent.env("GEMINI_CLI", "1").run().error(3, "execution_not_found");
    assert!(is_open(&sandbox, &ended));
    assert_eq!(sandbox.ok(["status", &running])["terminal_at"], Value::Null);
}

#[test]
fn the_mcp_tools_choose_as_the_commands_do() {
    let sandbox = Sandbox::new();
    let others = finish(&sandbox, OTHER, "false");
    let mut client = McpClient::connect(call(&sandbox, MINE, "mcp"), "claude-code");
    for (tool, arguments) in [
        ("await", json!({"ids": ["name:tests"]})),
        ("logs", json!({"id": "name:tests"})),
        ("cancel", json!({"id": first_words(&others, 3)})),
        ("continue", json!({"id": "name:tests", "prompt": "more"})),
    ] {
        let refusal = client.refused(tool, arguments);
        assert!(refusal.contains("that you answer for"), "{refusal}");
    }
    let mine = client.launch("run", json!({"argv": ["true"], "name": "tests"}));
    assert!(client.ok("await", json!({"ids": ["name:tests"]})).contains(&mine));
    assert!(is_open(&sandbox, &others));
}

#[test]
fn an_agent_chooses_its_subagents_work_and_what_a_collected_child_left() {
    let sandbox = Sandbox::new();
    let child = call(&sandbox, MINE, "run --detach -- gate end").run().id();
    let grandchild = call(&sandbox, inside(&child), "run -- true").run().id();
    let left = finish(&sandbox, inside(&grandchild), "true");
    call(&sandbox, MINE, "result name:tests").run().error(3, "execution_not_found");

    sandbox.open("end");
    sandbox.ok(["await", &child]);
    let inbox = call(&sandbox, MINE, "inbox --mine").run().result();
    assert!(column(&inbox["executions"], "id").contains(&left), "{inbox}");
    let as_subagent = |words| call(&sandbox, MINE, words).env("AGENTCTL_CALLER_SUBAGENT_ID", "a");
    as_subagent("result name:tests").run().error(3, "execution_not_found");
    assert_eq!(call(&sandbox, MINE, "result name:tests").run().id(), left);

    let subagents = as_subagent("run --detach --name tests -- true").run().id();
    assert_eq!(call(&sandbox, MINE, "await name:tests").run().id(), subagents);
}

#[test]
fn a_command_chooses_its_own_work_and_otherwise_as_its_launcher() {
    let sandbox = Sandbox::new();
    let script = call(&sandbox, MINE, "run --detach -- gate never").run().id();
    let chosen = || call(&sandbox, inside(&script), "status name:tests").run().id();
    let sibling = finish(&sandbox, MINE, "true");
    finish(&sandbox, OTHER, "false");
    assert_eq!(chosen(), sibling);

    let own = finish(&sandbox, inside(&script), "true");
    finish(&sandbox, MINE, "false");
    assert_eq!(chosen(), own);
}

#[test]
fn a_suggested_command_chooses_as_the_caller_that_was_named_by_flags() {
    let sandbox = Sandbox::new();
    let gemini = |words: &str| {
        let words = format!("--provider gemini --native-session-id s3cret {words}");
        call(&sandbox, PERSON, &words).run()
    };
    let mine = gemini("run --detach --label ci -- gate never").id();
    let others = finish(&sandbox, OTHER, "false");
    let timed_out = gemini("await --label ci --timeout 0s").error(9, "wait_timeout");
    let cancelled = gemini("cancel --label ci");
    assert!(!cancelled.text().contains("s3cret"), "{cancelled:?}");

    let collected = sandbox.run_argv(&cancelled.json["next_actions"][0]["argv"]);
    assert_eq!(
        column(&collected.error(11, "children_failed")["details"]["executions"], "id"),
        [mine]
    );
    assert_eq!(sandbox.run_argv(&timed_out["next_actions"][0]["argv"]).result()["count"], 0);
    assert!(is_open(&sandbox, &others));
}

#[test]
fn words_that_are_both_a_name_and_the_start_of_an_id_are_ambiguous() {
    for (who, count) in [(PERSON, 1), (MINE, 1), (MINE, 2)] {
        let sandbox = Sandbox::new();
        let others = finish(&sandbox, OTHER, "true");
        let name = first_words(&others, count);
        let mine = call(&sandbox, who, &format!("run --detach --name {name} -- false")).run().id();
        for _ in ["while it is open", "once it is collected"] {
            let ran = call(&sandbox, who, &format!("await {name}")).run();
            assert_eq!(
                ran.error(4, "ambiguous_prefix")["details"]["candidates"],
                json!([mine, others])
            );
            call(&sandbox, who, &format!("await name:{name}")).run().exits(11);
        }
        assert!(is_open(&sandbox, &others));
    }
}

#[test]
fn a_name_without_its_marker_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.ok(["run", "--name", "release-build-test", "--", "true"]);
    let error = sandbox.run(["await", "release-build-test"]).error(3, "execution_not_found");
    assert!(error["message"].as_str().unwrap().ends_with("name:release-build-test"), "{error}");
}

#[test]
fn the_newest_with_a_name_wins_unless_an_older_one_is_open() {
    for who in [PERSON, MINE] {
        let sandbox = Sandbox::new();
        let result = || call(&sandbox, who, "result name:tests").run();
        let passed = finish(&sandbox, who, "true");
        let failed = finish(&sandbox, who, "false");
        sandbox.ok(["result", &failed]);
        assert_eq!(
            result().error(4, "ambiguous_name")["details"]["candidates"],
            json!([failed, passed])
        );

        sandbox.ok(["dismiss", &passed]);
        assert_eq!(result().id(), failed);
    }
}

#[test]
fn no_amount_of_later_work_hides_a_name_or_a_label() {
    let sandbox = Sandbox::new();
    let old = finish(&sandbox, MINE, "false");
    sandbox.ok(["dismiss", &old]);
    let later = (0..1_000).map(|n| n.to_string());
    Sandbox::record_siblings(&sandbox.journal(), &sandbox.launch("true"), later);
    assert_eq!(call(&sandbox, MINE, "result name:tests").run().id(), old);
    assert_eq!(call(&sandbox, MINE, "await --label ci").run().warnings(), ["nothing_to_await"]);
}

#[test]
fn later_turns_keep_the_labels() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "gate end; echo later");
    let run = |words: &str| call(&sandbox, PERSON, words).run();
    let first = run("delegate --harness claude --label x go").id();
    let second = run(&format!("continue {first} --detach more")).id();
    run("await --label x --timeout 0s").error(9, "wait_timeout");
    sandbox.open("end");
    assert_eq!(column(&run("await --label x").result()["executions"], "id"), [second.as_str()]);

    let sixteen_more: String = (0..16).map(|n| format!(" --label n{n}")).collect();
    run(&format!("continue {second}{sixteen_more} more")).error(2, "too_many_labels");
    let keyed = format!("continue {second} --label a --request-key k more");
    let third = run(&keyed).result();
    assert_eq!(third["labels"], json!(["a", "x"]));
    assert_eq!(run(&keyed).result()["id"], third["id"]);
}

#[test]
fn here_finds_work_whose_worktree_was_removed() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.claude("echo first", "echo later");
    let run = |words: &str| call(&sandbox, PERSON, words).run();
    sandbox.program("git", ["worktree", "add", "-q", "../linked"]).run().success();
    run("run --cwd ../linked -- true").success();
    let first = run("delegate --harness claude --cwd ../linked go").id();
    run(&format!("continue {first} more")).success();
    sandbox.program("git", ["worktree", "remove", "../linked"]).run().success();
    assert_eq!(run("recent --here").result()["count"], 3);
}
