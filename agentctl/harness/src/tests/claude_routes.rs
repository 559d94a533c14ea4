//! Claude Code's two routes, and what its driver says of background tasks.

use super::*;

const CURRENT: &str = "2.1.358 (Claude Code)";

fn start_with(program: Program, recipe: &Recipe, version: &str) -> (Invocation, usize) {
    let turn = TurnRequest { program, ..TurnRequest::new(recipe, "hello", None) };
    let mut probes = 0;
    let prepared = start(&turn, &mut |_| {
        probes += 1;
        Ok(Probed { exit: SUCCESS, stdout: version.into() })
    });
    (prepared.unwrap().invocation, probes)
}

#[test]
fn only_a_cli_that_is_known_to_be_new_enough_converses_and_a_wrapper_is_never_probed() {
    for (program, version, converses, expected_probes) in [
        (Program::Packaged([2, 1, 358]), "", true, 0),
        (Program::Packaged([2, 1, 357]), CURRENT, false, 0),
        (Program::Direct, CURRENT, true, 1),
        (Program::Direct, "2.0.76 (Claude Code)", false, 1),
        (Program::Direct, "unknown option", false, 1),
        (Program::Wrapper, CURRENT, false, 0),
    ] {
        let (invocation, probes) = start_with(program, &recipe("claude"), version);
        assert_eq!((invocation.converses, probes), (converses, expected_probes), "{program:?}");
        assert_eq!(invocation.args.contains(&"--input-format".into()), converses);
        assert_eq!(invocation.stdin == b"hello", !converses);
    }
}

#[test]
fn arguments_that_the_two_way_route_would_drop_or_hang_on_keep_the_one_way_route() {
    for (args, converses) in [
        ("--max-turns 3 --add-dir a b --bare --effort=low", true),
        ("--permission-prompt-tool mcp__mine__ask", true),
        ("--max-turns 3 operand", false),
        ("--bare operand", false),
        ("--permission-prompt-tool=stdio", false),
    ] {
        let (invocation, _) = start_with(Program::Direct, &with_args("claude", args), CURRENT);
        assert_eq!(invocation.converses, converses, "{args}");
        assert!(invocation.args.ends_with(&words(args)));
    }
}

#[test]
fn only_agentctls_own_prompt_is_marked_as_not_to_be_expanded() {
    let recipe = recipe("claude");
    for is_own_prompt in [false, true] {
        let turn = TurnRequest { is_own_prompt, ..TurnRequest::new(&recipe, "/a \"@b\"\n", None) };
        let mut invocation = start_version(&turn, CURRENT).unwrap().invocation;
        let message: Value = serde_json::from_slice(&invocation.stdin).unwrap();
        assert_eq!(message["message"]["content"], turn.prompt);
        assert_eq!(message["client_composed"] == true, is_own_prompt);
        // A turn that another turn has launched inherits the variable.
        assert_eq!(invocation.merge_inherited(&|_| Some("1".into())), Ok(()));
    }
}

struct Conversation(Box<dyn Driver>);

impl Conversation {
    fn begin() -> Self {
        let recipe = recipe("claude");
        let turn = TurnRequest::new(&recipe, "hello", None);
        let mut conversation = Self(start_version(&turn, CURRENT).unwrap().driver);
        conversation.hear(&[state("running")]);
        conversation
    }

    fn hear(&mut self, events: &[Value]) -> Vec<Effect> {
        let mut effects = self.0.on(Input::Stdout(lines(events).as_bytes()));
        effects.retain(|effect| !matches!(effect, Effect::Activity(_)));
        effects
    }

    fn start_shell(&mut self, id: &str, line: &str) -> BackgroundCommand {
        let call =
            json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": line}});
        let started = json!({"type": "system", "subtype": "task_started", "task_id": id,
            "tool_use_id": id, "description": format!("The {id}"), "is_backgrounded": true});
        self.hear(&[json!({"type": "assistant", "message": {"content": [call]}}), started]);
        BackgroundCommand { id: id.into(), line: line.into(), is_process: true, wakes_model: true }
    }
}

fn state(state: &str) -> Value {
    json!({"type": "system", "subtype": "session_state_changed", "state": state})
}

fn result(text: &str) -> Value {
    json!({"type": "result", "result": text, "num_turns": 1})
}

#[test]
fn the_empty_result_with_which_a_resume_can_begin_ends_nothing() {
    let mut claude = Conversation::begin();
    let empty = json!({"type": "result", "result": "", "num_turns": 0,
        "origin": {"kind": "task-notification"}});
    assert_eq!(claude.hear(&[empty]), []);
    assert_eq!(claude.hear(&[result("Back.")]), [Effect::CloseStdin]);
    assert_eq!(feed(claude.0, [], SUCCESS).result(), "Back.");
}

#[test]
fn a_task_that_has_ended_stays_listed_until_the_model_is_told() {
    let mut claude = Conversation::begin();
    let server = claude.start_shell("server", "npm run dev");
    let tests = claude.start_shell("tests", "npm test");
    assert_eq!(claude.hear(&[result("Started.")]), []);
    assert_eq!(claude.hear(&[state("idle")]), [Effect::Background(vec![server.clone(), tests])]);

    let failed = json!({"type": "system", "subtype": "task_notification", "task_id": "tests",
        "status": "failed"});
    assert_eq!(claude.hear(&[failed]), []);
    assert_eq!(claude.hear(&[state("running")]), [Effect::Background(Vec::new())]);
    assert_eq!(claude.hear(&[result("Red."), state("idle")]), [Effect::Background(vec![server])]);
}

#[test]
fn when_the_wait_is_over_all_but_the_servers_are_abandoned() {
    let mut claude = Conversation::begin();
    claude.start_shell("server", "npm run dev");
    claude.start_shell("tests", "npm test");
    claude.hear(&[result("Started."), state("idle")]);

    let effects = claude.0.on(Input::StopWaiting { servers: &["server".into()] });

    assert!(matches!(effects[..], [Effect::Send(_), Effect::CloseStdin, Effect::Finished]));
    let played = feed(claude.0, [], SUCCESS);
    assert_eq!(played.result(), "Started.");
    assert_eq!(played.ending.shortfalls.abandoned_work, ["The tests"]);
}

#[test]
fn the_one_way_route_reports_its_background_commands_too() {
    let played = replay("claude-2.1.358/background-killed.jsonl", None, 0);
    let is_listed = |effect: &Effect| {
        matches!(effect, Effect::Background(list)
            if list.iter().any(|it| it.is_process && it.line == "sleep 40; touch done"))
    };
    assert!(played.effects.iter().any(is_listed), "{played:?}");
}
