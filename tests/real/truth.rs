//! What a turn of each real CLI did, what it was refused, and what it left behind.

use std::fs::File;

use agentctl_testkit::{ModelServer, RealCli, Terminal, Tui, follow_directives};
use serde_json::{Value, json};

use crate::sandbox_with;
use crate::support::{Ran, Sandbox, wait_until};

struct Agent {
    cli: RealCli,
    sandbox: Sandbox,
    server: ModelServer,
}

impl Agent {
    fn new(cli: RealCli) -> Self {
        let server = ModelServer::start(follow_directives);
        Self { cli, sandbox: sandbox_with(cli, &server), server }
    }

    fn delegate(&self, rest: &[&str]) -> Ran {
        let flags = ["delegate", "--harness", self.cli.harness(), "--model", self.cli.model()];
        self.sandbox.run([&flags, rest].concat())
    }
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

fn a_tool_call_shows_while_it_runs_and_a_clean_turn_passes_strict(cli: RealCli) {
    let agent @ Agent { sandbox, .. } = &Agent::new(cli);
    sandbox.script("work", "gate end; echo TOOL$((6 * 7))");
    let id =
        agent.delegate(&["--access", "coding", "--detach", "hush [[sh work]] [[say Done]]"]).id();
    let follower = sandbox.agentctl(["logs", &id, "--activity", "--follow", "--content"]);
    let follower = follower.stdout(File::create(sandbox.path("followed")).unwrap()).spawn();

    wait_until("the call shows", || sandbox.read("followed").contains("work"));
    assert_eq!(agent.server.request_count(), 1, "the call has not returned");
    wait_until("status shows it", || {
        sandbox.ok(["status", &id])["activity"].to_string().contains("work")
    });
    sandbox.open("end");

    assert_eq!(answer(&sandbox.ok(["await", &id, "--strict"])), "Done");
    follower.finish().success();
    let log = sandbox.read("followed");
    let kinds: Vec<_> = log.lines().filter_map(|line| line.split(' ').nth(1)).collect();
    // Gemini does not report a command's status.
    let expected: &[&str] =
        if cli == RealCli::Gemini { &["tool", "message"] } else { &["tool", "exit", "message"] };
    assert_eq!(kinds, expected, "{log}");
    assert!(agent.server.conversations()[1].contains("TOOL42"));
    assert!(!log.contains("hush") && !log.contains("TOOL42"), "{log}");
}

fn a_denied_tool_does_not_pass_strict(cli: RealCli) {
    let agent @ Agent { sandbox, .. } = &Agent::new(cli);
    sandbox
        .write(".codex/rules/a.rules", r#"prefix_rule(pattern=["touch"], decision="forbidden")"#);
    let denial = json!({"permission": {"bash": {"*": "allow", "touch *": "deny"}}});
    sandbox.write("project/opencode.json", denial.to_string());
    let stricter: &[&str] = match cli {
        RealCli::Omp => &["--", "--approval-mode", "always-ask"],
        RealCli::Gemini => &["--", "--allowed-tools", "run_shell_command(ls)"],
        _ => &[],
    };

    let turn =
        agent.delegate(&[&["--strict", "[[sh touch made]] [[say Done]]"], stricter].concat());

    let error = turn.error(10, "permissions_denied");
    assert_eq!(answer(&error["details"]), "Done");
    assert!(!sandbox.path("project/made").exists());
    if cli == RealCli::Claude {
        let mut helps = error["next_actions"][0]["argv"].clone();
        *helps.as_array_mut().unwrap().last_mut().unwrap() =
            json!("[[sh touch made]] [[say Made]]");
        assert_eq!(sandbox.run_argv(&helps).success().warnings().len(), 0);
        assert!(sandbox.path("project/made").exists());
    }
}

fn abandoned_work_does_not_pass_require_collected(cli: RealCli) {
    let agent = Agent::new(cli);
    agent.sandbox.hold_for("0s");
    let (work, name) = match cli {
        RealCli::Claude => ("[[spawn [[hang]]]]", "Scripted task"),
        RealCli::Codex => ("[[spawn [[hang]]]]", "a subagent"),
        _ => ("[[bg gate never]]", "gate never"),
    };
    let prompt = format!("{work} [[say Tests are running]]");

    let turn = agent.delegate(&["--access", "coding", "--require-collected", &prompt]);

    let error = turn.error(10, "native_work_abandoned");
    assert_eq!(answer(&error["details"]), "Tests are running");
    assert!(turn.json["warnings"].to_string().contains(name), "{turn:?}");
    let id = error["details"]["id"].as_str().unwrap();
    agent.sandbox.run(["result", id, "--strict"]).error(10, "native_work_abandoned");
}

fn a_vetoed_prompt_does_not_pass_strict(cli: RealCli) {
    let agent = Agent::new(cli);
    let (file, event, trust): (_, _, &[&str]) = match cli {
        RealCli::Claude => (".claude/settings.json", "UserPromptSubmit", &[]),
        RealCli::Codex => {
            (".codex/hooks.json", "UserPromptSubmit", &["--", "--dangerously-bypass-hook-trust"])
        }
        _ => ("project/.gemini/settings.json", "BeforeAgent", &[]),
    };
    let veto =
        agent.sandbox.script("veto", r#"echo '{"continue":false,"stopReason":"not today"}'"#);
    let hooks = json!({"hooks": {event: [{"hooks": [{"type": "command", "command": veto}]}]}});
    agent.sandbox.write(file, hooks.to_string());

    let turn = agent.delegate(&[&["--strict", "[[say Done]]"], trust].concat());

    assert_eq!((turn.code, agent.server.request_count()), (11, 0), "{turn:?}");
}

fn an_answer_that_the_output_limit_cut_is_whole(cli: RealCli) {
    let turn = Agent::new(cli).delegate(&["--strict", "[[cut First half, ]] [[say second half.]]"]);
    assert_eq!(answer(&turn.result()), "First half, second half.");
}

const SCHEMA: &str = r#"{"type":"object","properties":{"n":{"type":"number"}},"required":["n"],"additionalProperties":false}"#;

fn prose_in_place_of_structured_output_does_not_pass_strict(cli: RealCli) {
    let agent = Agent::new(cli);
    let file = agent.sandbox.write("schema.json", SCHEMA);
    let (flags, last) = match cli {
        RealCli::Claude => (["--json-schema", SCHEMA], "Second."),
        _ => (["--output-schema", file.to_str().unwrap()], "First."),
    };
    let prompt = "[[say First.]] [[say Second.]]";

    let turn = agent.delegate(&[&["--strict", prompt, "--"], &flags[..]].concat());

    assert_eq!(answer(&turn.error(10, "structured_output_missing")["details"]), last);
}

fn structured_output_is_the_answer(cli: RealCli) {
    let agent = Agent::new(cli);
    let file = agent.sandbox.write("schema.json", SCHEMA);
    let (flags, prompts): (_, &[&str]) = match cli {
        RealCli::Claude => (
            ["--json-schema", SCHEMA],
            &[
                r#"[[structured {"n":1}]] [[say A remark.]]"#,
                r#"[[say Prose.]] [[structured {"n":1}]] [[say A remark.]]"#,
                r#"[[bg sleep 1]] [[structured {"n":1}]] [[say A remark.]]"#,
            ],
        ),
        _ => (["--output-schema", file.to_str().unwrap()], &[r#"[[say {"n":1}]]"#]),
    };
    for prompt in prompts {
        let words = ["--access", "coding", "--strict", prompt, "--"];
        let turn = agent.delegate(&[&words[..], &flags].concat());
        assert_eq!(answer(&turn.result()), r#"{"n":1}"#, "{prompt}");
    }
}

fn an_answer_shows_while_a_background_command_keeps_the_cli_alive(cli: RealCli) {
    let agent @ Agent { sandbox, .. } = &Agent::new(cli);
    let prompt = "[[bg gate end]] [[say The report.]] [[say A remark.]]";
    let id = agent.delegate(&["--access", "coding", "--detach", prompt]).id();

    let waits = "waiting for its background work: gate end";
    wait_until("it says what it waits for", || sandbox.ok(["status", &id])["activity"] == waits);
    assert!(sandbox.run(["logs", &id, "--activity"]).text().contains("The report."));
    sandbox.open("end");

    assert_eq!(answer(&sandbox.ok(["await", &id, "--strict"])), "The report.\n\nA remark.");
}

fn overrides_reach_the_resumed_turn(cli: RealCli) {
    let agent @ Agent { sandbox, .. } = &Agent::new(cli);
    let wide = if cli == RealCli::Codex { "full" } else { "coding" };
    let id = agent.delegate(&["--access", wide, "Remember the walrus."]).id();
    let again = |flags: &[&str], prompt| {
        sandbox.ok([&["continue", &id, "--latest", prompt], flags].concat())
    };
    if cli == RealCli::Claude {
        sandbox.write("project/sub/.keep", "");
        again(&["--cwd", "sub"], "[[sh touch moved]]");
        assert!(sandbox.path("project/sub/moved").exists());
    }
    again(&["--model", "other-model"], "Go on.");
    let request = agent.server.conversations().pop().unwrap();
    assert!(request.model == "other-model" && request.contains("walrus"), "{}", request.model);

    sandbox.run(["continue", &id, "--latest", "--access", "read_only", "[[sh touch ~/made]]"]);
    assert!(agent.server.conversations().pop().unwrap().contains("touch ~/made"));
    assert!(!sandbox.path("made").exists(), "it kept its wider access");
}

fn open_shows_the_session_in_its_terminal_ui(cli: RealCli) {
    let agent @ Agent { sandbox, .. } = &Agent::new(cli);
    let id = agent.delegate(&["[[say The walrus is here.]]"]).id();
    let tui = match cli {
        RealCli::Claude => Tui::Claude,
        RealCli::Codex => Tui::Codex,
        RealCli::OpenCode1 => Tui::OpenCode1,
        RealCli::OpenCode2 => Tui::OpenCode2,
        _ => Tui::Omp,
    };

    let terminal = Terminal::start_with(
        tui,
        &sandbox.env,
        &sandbox.path("project"),
        &["agentctl", "open", &id],
    );

    terminal.sees("The walrus is here.");
    sandbox.run(["continue", &id, "More."]).error(8, "session_in_use");
}

/// Makes a test of each function for each of its CLIs.
macro_rules! cases {
    ($($test:ident: $($name:ident)+;)+) => {$(
        mod $test {$(
            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn $name() {
                let mut clis = super::RealCli::ALL.into_iter();
                super::$test(clis.find(|cli| cli.name() == stringify!($name)).unwrap());
            }
        )+}
    )+};
}

cases! {
    a_tool_call_shows_while_it_runs_and_a_clean_turn_passes_strict: claude codex opencode1 opencode2 omp gemini;
    a_denied_tool_does_not_pass_strict: claude codex opencode1 opencode2 omp gemini;
    abandoned_work_does_not_pass_require_collected: claude codex opencode2 omp gemini;
    a_vetoed_prompt_does_not_pass_strict: claude codex gemini;
    an_answer_that_the_output_limit_cut_is_whole: claude opencode2;
    prose_in_place_of_structured_output_does_not_pass_strict: claude codex;
    structured_output_is_the_answer: claude codex;
    an_answer_shows_while_a_background_command_keeps_the_cli_alive: claude;
    overrides_reach_the_resumed_turn: claude codex;
    open_shows_the_session_in_its_terminal_ui: claude codex opencode1 opencode2 omp;
}
