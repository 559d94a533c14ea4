//! Messages that meet the end of a turn, on the two-way routes.

use agentctl_journal::internal::ControlId;

use super::*;

struct Conversation {
    driver: Box<dyn Driver>,
    message: ControlId,
}

impl Conversation {
    fn begin(harness: &str, version: &str) -> Self {
        let recipe = recipe(harness);
        let prompt_id = ControlId::generate().ok();
        let turn = TurnRequest { prompt_id, ..TurnRequest::new(&recipe, "hello", None) };
        let driver = start_version(&turn, version).unwrap().driver;
        Self { driver, message: ControlId::generate().unwrap() }
    }

    fn hear(&mut self, event: Value) -> Vec<Effect> {
        let mut effects = self.driver.on(Input::Stdout(lines(&[event]).as_bytes()));
        effects.retain(|effect| !matches!(effect, Effect::Activity(_)));
        effects
    }

    fn steer(&mut self) -> Vec<Effect> {
        self.driver.on(Input::Message { id: self.message, text: "Go left." })
    }
}

#[track_caller]
fn sent(effects: &[Effect]) -> Value {
    let line = |effect: &Effect| match effect {
        Effect::Send(line) => serde_json::from_slice(line).ok(),
        _ => None,
    };
    effects.iter().find_map(line).expect("something is sent")
}

fn state(state: &str) -> Value {
    json!({"type": "system", "subtype": "session_state_changed", "state": state})
}

#[test]
fn claudes_stdin_stays_open_until_a_message_has_started_or_has_been_dropped() {
    for is_dropped in [false, true] {
        let mut claude = Conversation::begin("claude", "2.1.358");
        claude.hear(state("running"));
        let uuid = sent(&claude.steer())["uuid"].clone();
        let lifecycle =
            |it| json!({"type": "command_lifecycle", "command_uuid": uuid, "state": it});
        let result = json!({"type": "result", "result": "Done.", "num_turns": 1});

        // It had ended its round before it read the message.
        assert_eq!(claude.hear(result.clone()), []);
        assert_eq!(claude.hear(state("idle")), []);
        assert_eq!(claude.hear(lifecycle("queued")), []);
        if !is_dropped {
            assert_eq!(
                claude.hear(lifecycle("started")),
                [Effect::MessageReceived(claude.message)]
            );
        }

        assert_eq!(
            claude.hear(if is_dropped { state("idle") } else { result }),
            [Effect::CloseStdin]
        );
        assert_eq!(claude.steer(), []);
    }
}

#[test]
fn a_message_that_codex_refuses_as_too_late_starts_a_turn_while_a_command_keeps_the_server() {
    let text = recording("codex-0.177.3/server-background.jsonl");
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let end = lines.iter().rposition(|line| line.contains(r#""turn/completed""#)).unwrap();
    let mut codex = Conversation::begin("codex", "codex-cli 0.177.3");
    codex.driver.on(Input::Stdout(lines[..end].concat().as_bytes()));

    let steer = sent(&codex.steer());
    assert_eq!(steer["method"], "turn/steer");
    codex.driver.on(Input::Stdout(lines[end].as_bytes()));
    let error = json!({"code": -32600, "message": "no active turn to steer"});
    let effects = codex.hear(json!({"id": steer["id"], "error": error}));

    assert_eq!(effects[0], Effect::Background(Vec::new()));
    let start = sent(&effects);
    assert_eq!(start["method"], "turn/start");
    assert_eq!(start["params"]["input"], steer["params"]["input"]);

    // Even once the server has been told to end, its receipt keeps the message from a further round.
    assert_eq!(codex.driver.on(Input::Stop), [Effect::CloseStdin]);
    let item = json!({"type": "userMessage", "clientId": start["params"]["clientUserMessageId"]});
    let params = json!({"threadId": start["params"]["threadId"], "item": item});
    let effects = codex.hear(json!({"method": "item/completed", "params": params}));
    assert_eq!(effects, [Effect::MessageReceived(codex.message)]);
}

#[test]
fn a_message_that_codex_confirms_and_never_answers_is_not_delivered() {
    let text = recording("codex-0.177.3/server-background.jsonl");
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let end = lines.iter().rposition(|line| line.contains(r#""turn/completed""#)).unwrap();
    let mut codex = Conversation::begin("codex", "codex-cli 0.177.3");
    codex.driver.on(Input::Stdout(lines[..end].concat().as_bytes()));
    let steer = &sent(&codex.steer())["params"];

    let item = json!({"type": "userMessage", "clientId": steer["clientUserMessageId"]});
    let params = json!({"threadId": steer["threadId"], "item": item});
    codex.hear(json!({"method": "item/completed", "params": params}));
    let effects = codex.driver.on(Input::Stdout(lines[end].as_bytes()));

    assert!(effects.contains(&Effect::MessageRefused(codex.message)), "{effects:?}");
}

#[test]
fn a_message_that_codex_neither_confirms_nor_rejects_is_not_left_for_a_further_round() {
    let text = recording("codex-0.177.3/server-background.jsonl");
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let end = lines.iter().rposition(|line| line.contains(r#""turn/completed""#)).unwrap();
    let mut codex = Conversation::begin("codex", "codex-cli 0.177.3");
    codex.driver.on(Input::Stdout(lines[..end].concat().as_bytes()));
    codex.steer();
    codex.driver.on(Input::Stdout(lines[end].as_bytes()));

    let effects = codex.driver.on(Input::Exit(SUCCESS));

    assert!(effects.contains(&Effect::MessageRefused(codex.message)), "{effects:?}");
}
