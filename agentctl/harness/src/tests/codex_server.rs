//! Codex's app server: when it is used, and what its recorded conversations come to.

use super::*;

const VERSION: &str = "codex-cli 0.177.3";
const EXEC: &str = "exec";

fn prepare(recipe: &Recipe) -> PreparedTurn {
    start_version(&TurnRequest::new(recipe, "hello", None), VERSION).unwrap()
}

fn subcommand(recipe: &Recipe) -> String {
    prepare(recipe).invocation.args.remove(recipe.launch_args.len())
}

/// A driver that has been given a recording up to the end of the main thread's turn.
struct AfterTurn {
    driver: Box<dyn Driver>,
    /// What the turn's end caused.
    effects: Vec<Effect>,
    rest: String,
}

fn after_turn(name: &str, edit: fn(String) -> String) -> AfterTurn {
    let text = edit(recording(&format!("codex-0.177.3/server-{name}.jsonl")));
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let end = lines.iter().rposition(|line| line.contains(r#""turn/completed""#)).unwrap();
    let mut driver = prepare(&recipe("codex")).driver;
    let before = driver.on(Input::Stdout(lines[..end].concat().as_bytes()));
    assert!(!before.contains(&Effect::CloseStdin));
    let effects = driver.on(Input::Stdout(lines[end].as_bytes()));
    AfterTurn { driver, effects, rest: lines[end + 1..].concat() }
}

fn commands(effect: &Effect) -> &[BackgroundCommand] {
    let Effect::Background(commands) = effect else { panic!("{effect:?}") };
    commands
}

fn shell_lines(effect: &Effect) -> Vec<&str> {
    commands(effect).iter().map(|command| command.line.as_str()).collect()
}

fn sent(effect: &Effect) -> Value {
    let Effect::Send(line) = effect else { panic!("{effect:?}") };
    serde_json::from_slice(line).unwrap()
}

#[test]
fn the_server_runs_only_what_it_understands() {
    let known = "-c a=1 --config=b=2 -cc=3 --enable x --skip-git-repo-check --add-dir d -m M";
    let args = prepare(&with_args("codex", known)).invocation.args;
    assert_eq!(args.join(" "), "app-server -c a=1 --config b=2 -c c=3 --enable x");

    for args in ["-p work", "--oss", "-i a.png", "-c", "-c -p", "word", "--output-schema /", "é"] {
        assert_eq!(subcommand(&with_args("codex", args)), EXEC, "{args}");
    }
    let configured = |args| Recipe { launch_args: words(args), ..recipe("codex") };
    assert_eq!(subcommand(&configured("-c a=1")), "app-server");
    assert_eq!(subcommand(&configured("-s read-only")), EXEC);
}

#[test]
fn an_old_codex_a_wrapper_and_a_key_that_only_exec_reads_all_get_exec() {
    let recipe = recipe("codex");
    let turn = TurnRequest::new(&recipe, "hello", None);
    let key = |name: &str| (name == "CODEX_API_KEY").then(|| "dummy".into());
    for (turn, version) in [
        (turn, "codex-cli 0.176.9"),
        (turn, ""),
        (TurnRequest { program: Program::Wrapper, ..turn }, VERSION),
        (TurnRequest { variables: &key, ..turn }, VERSION),
    ] {
        assert_eq!(start_version(&turn, version).unwrap().invocation.args[0], EXEC);
    }
}

#[test]
fn the_server_stays_for_the_commands_that_outlast_the_turn() {
    for is_server in [false, true] {
        let AfterTurn { mut driver, effects, rest } = after_turn("background", |text| text);
        assert_eq!(effects.len(), 1, "{effects:?}");
        assert_eq!(shell_lines(&effects[0]), ["sleep 8; echo BG-OUT; exit 3", "sleep 300"]);
        let [short, long] = commands(&effects[0]) else { unreachable!() };
        assert!(!short.wakes_model);

        let end = rest.lines().find(|line| line.contains(r#""exitCode":3"#)).unwrap();
        let output = Some(b"BG-OUT\n".to_vec());
        let ended = BackgroundEnd { id: short.id.clone(), exit_code: Some(3), output };
        let text = "3: shell: /bin/bash -lc 'sleep 8; echo BG-OUT; exit 3'".into();
        let exit = Effect::Activity(crate::Activity { kind: crate::ActivityKind::Exit, text });
        assert_eq!(
            driver.on(Input::Stdout(format!("{end}\n").as_bytes())),
            [exit, Effect::BackgroundEnded(ended), Effect::Background(vec![long.clone()])]
        );

        let servers = Vec::from_iter(is_server.then(|| long.id.clone()));
        let effects = driver.on(Input::StopWaiting { servers: &servers });
        assert_eq!(effects, [Effect::CloseStdin]);
        let played = feed(driver, [], SUCCESS);
        assert_eq!(played.result(), "LAUNCHED");
        let abandoned = Vec::from_iter((!is_server).then_some("shell: /bin/bash -lc 'sleep 300'"));
        assert_eq!(played.ending.shortfalls.abandoned_work, abandoned);
        let usage = played.usage();
        assert_eq!((usage.input_tokens, usage.output_tokens), (Some(300), Some(30)));
        assert_eq!((usage.context_tokens, usage.context_window), (Some(110), Some(258_400)));
    }
}

#[test]
fn a_waiter_that_no_model_reads_is_ended_and_not_waited_for() {
    let awaits = |text: String| text.replace("sleep 300", "agentctl await --children");
    let AfterTurn { effects, .. } = after_turn("background", awaits);
    let request = sent(&effects[0]);
    assert_eq!(request["method"], "thread/backgroundTerminals/terminate");
    assert_eq!(request["params"]["processId"], "98793");
    assert_eq!(shell_lines(&effects[1]), ["sleep 8; echo BG-OUT; exit 3"]);
}

#[test]
fn a_subagent_does_not_answer_for_the_turn_but_its_commands_are_waited_for() {
    let AfterTurn { mut driver, effects, rest } = after_turn("subagents", |text| text);
    assert_eq!(sent(&effects[0])["method"], "turn/interrupt");
    let quoted = r#"echo "it's $HOME" \\ !; sleep 2; exit 3"#;
    assert_eq!(shell_lines(&effects[1]), ["sleep 4; echo s", quoted]);

    let effects = driver.on(Input::Stdout(rest.as_bytes()));
    let last = [Effect::Background(Vec::new()), Effect::CloseStdin];
    assert!(effects.ends_with(&last), "{effects:?}");
    let played = feed(driver, [], SUCCESS);
    assert_eq!(played.result(), "MAIN");
    assert_eq!(played.ending.shortfalls.abandoned_work, ["a subagent"]);
}

#[test]
fn a_cancel_interrupts_the_turn_and_waits_for_no_command() {
    let text = recording("codex-0.177.3/server-background.jsonl");
    let (before, after) = text.split_at(text.find(r#"{"method":"turn/completed""#).unwrap());
    let mut driver = prepare(&recipe("codex")).driver;
    driver.on(Input::Stdout(before.as_bytes()));

    let request = sent(&driver.on(Input::Stop)[0]);

    assert_eq!(request["method"], "turn/interrupt");
    assert_eq!(request["params"]["turnId"], "01a2cdda-11cd-7f80-8d83-85c454ac7430");
    assert_eq!(driver.on(Input::Stdout(after.as_bytes())), [Effect::CloseStdin]);
}

#[test]
fn a_turn_that_codex_starts_by_itself_ends_the_wait_and_must_end_too() {
    let AfterTurn { mut driver, .. } = after_turn("background", |text| text);
    let params = json!({"threadId": "01a2cdda-1168-7300-b21b-9ec04f30ee85", "turn": {"id": "2"}});
    let started = lines(&[json!({"method": "turn/started", "params": params})]);

    assert_eq!(driver.on(Input::Stdout(started.as_bytes())), [Effect::Background(Vec::new())]);
    assert_eq!(feed(driver, [], SUCCESS).failure().code, FailureCode::ResultExtractionFailed);
}

#[test]
fn a_server_that_exits_0_anywhere_before_the_turns_end_has_not_completed() {
    let text = recording("codex-0.177.3/server-subagents.jsonl");
    let end = text.rfind(r#"{"method":"turn/completed""#).unwrap();
    for (cut, _) in text[..end].match_indices('\n') {
        let played = feed(prepare(&recipe("codex")).driver, [&text.as_bytes()[..cut]], SUCCESS);
        assert_eq!(played.failure().code, FailureCode::ResultExtractionFailed);
    }
}
