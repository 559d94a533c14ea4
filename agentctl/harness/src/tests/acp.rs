//! Conversations with ACP agents.

use super::*;

/// What the client said after its greeting.
fn sent(played: &Played) -> Vec<Value> {
    let parse = |effect: &Effect| match effect {
        Effect::Send(bytes) => serde_json::from_slice(bytes).ok(),
        _ => None,
    };
    played.effects.iter().filter_map(parse).collect()
}

fn methods(played: &Played) -> Vec<String> {
    sent(played).iter().filter_map(|message| Some(message["method"].as_str()?.into())).collect()
}

fn reply(id: u64, result: Value) -> Value {
    json!({"id": id, "result": result})
}

fn update(update: Value) -> Value {
    json!({"method": "session/update", "params": {"sessionId": "ID", "update": update}})
}

fn chunk(text: &str) -> Value {
    update(
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
    )
}

/// The agent's replies up to an open session, of which it says `settings`.
fn opening(mut settings: Value) -> Vec<Value> {
    settings["sessionId"] = "ID".into();
    vec![reply(1, json!({"agentCapabilities": {"loadSession": true}})), reply(2, settings)]
}

fn answering(id: u64) -> Vec<Value> {
    vec![chunk("hi"), reply(id, json!({"stopReason": "end_turn"}))]
}

fn converse(recipe: &Recipe, resumed: bool, agent: &[Vec<Value>]) -> Played {
    let session = resumed.then(|| session("acp", "ID"));
    play(recipe, session.as_ref(), lines(&agent.concat()), SUCCESS)
}

#[test]
fn a_reply_to_a_message_of_the_agents_own_cli_replaces_the_one_before() {
    let nudge = update(json!({"sessionUpdate": "user_message_chunk"}));
    let agent = [opening(json!({})), vec![chunk("Before."), nudge], answering(3)];
    assert_eq!(converse(&recipe("acp"), false, &agent).result(), "hi");
}

#[test]
fn the_client_says_what_real_agents_accepted() {
    for cli in ["omp-18.2.3", "gemini-0.72.0", "opencode-2.2.5"] {
        let path = format!("{cli}/acp-tool-call.jsonl");
        let recorded = half(&std::fs::read_to_string(streams().join(&path)).unwrap(), "send");
        let prompt = recorded[2]["params"]["prompt"][0]["text"].as_str().unwrap();
        let recipe = with_access("acp", Access::Coding);
        let turn = TurnRequest::new(&recipe, prompt, None);
        let PreparedTurn { invocation, driver } = start_version(&turn, "").unwrap();
        let played = feed(driver, [recording(&path).as_bytes()], SUCCESS);

        assert!(invocation.converses);
        let mut greeting = recorded[0].clone();
        greeting["params"]["clientInfo"] =
            json!({"name": "agentctl", "version": env!("CARGO_PKG_VERSION")});
        assert_eq!(serde_json::from_slice::<Value>(&invocation.stdin).unwrap(), greeting);
        assert_eq!(sent(&played), recorded[1..], "{cli}");
        assert!(played.effects.ends_with(&[Effect::CloseStdin, Effect::Finished]));
        assert_eq!(played.result(), "FIRST ANSWER");
        assert_eq!(played.usage().input_tokens, Some(200));
        assert!(played.usage().context_window > played.usage().context_tokens);
    }
}

#[test]
fn what_a_loaded_session_replays_is_not_the_answer() {
    for (cli, id) in [
        ("opencode-1.19.5", "ses_d534493d9ffevdnHnxwx3EEWgK"),
        ("gemini-0.72.0", "9766a57a-0263-4311-b439-6da26358aaac"),
    ] {
        let played = replay(&format!("{cli}/acp-load.jsonl"), Some(&session("acp", id)), 0);
        assert_eq!(methods(&played), ["session/load", "session/prompt"]);
        assert_eq!(played.result(), "SECOND ANSWER");
    }
}

#[test]
fn an_error_is_a_mismatch_when_loading_and_a_failed_turn_when_prompting() {
    let session = session("acp", "ses_d534493d9ffevdnHnxwx3EEWgK");
    let unknown = replay("opencode-1.19.5/acp-load-unknown.jsonl", Some(&session), 0);
    assert_eq!(unknown.failure().code, FailureCode::SessionMismatch);
    assert_eq!(methods(&unknown), ["session/load"]);

    let failed = replay("opencode-1.19.5/acp-load-fail-400.jsonl", Some(&session), 0);
    assert_eq!(failed.failure().code, FailureCode::NativeTurnFailed);
    assert!(failed.failure().message.contains("mock failure 400"));
    assert_eq!((failed.answer(), &failed.session), (None, &Some(session)));
}

#[test]
fn only_end_turn_completes() {
    let cut = vec![chunk("half"), reply(3, json!({"stopReason": "max_tokens"}))];
    let played = converse(&recipe("acp"), false, &[opening(json!({})), cut]);
    assert!(played.failure().message.ends_with("max_tokens"));
    assert_eq!(played.answer(), Some(("half", ContentSource::Partial)));
}

#[test]
fn without_load_session_nothing_is_resumed() {
    let agent = [vec![reply(1, json!({})), reply(2, json!({"sessionId": "ID"}))], answering(3)];
    let first = converse(&recipe("acp"), false, &agent);
    assert_eq!(first.result(), "hi");
    let verdict = resumes_automatically(&recipe("acp"), &first.session.unwrap(), &first.ending);
    assert!(verdict.unwrap_err().contains("loadSession"));

    let resumed = converse(&recipe("acp"), true, &agent);
    assert_eq!(resumed.failure().code, FailureCode::SessionMismatch);
    assert_eq!(resumed.effects, [Effect::Abort]);
}

#[test]
fn the_model_is_set_and_confirmed_before_the_prompt() {
    let devin = Recipe { model: Some("swe-2".into()), ..recipe("devin") };
    let on = |model| json!({"configOptions": [{"id": "model", "currentValue": model}]});
    let turn = |resumed, confirmation| {
        converse(
            &devin,
            resumed,
            &[opening(on("other")), vec![reply(3, confirmation)], answering(4)],
        )
    };

    let confirmed = turn(true, on("swe-2"));
    assert_eq!(confirmed.result(), "hi");
    let asked = json!({"sessionId": "ID", "configId": "model", "value": "swe-2"});
    assert_eq!(sent(&confirmed)[1]["params"], asked);
    assert_eq!(confirmed.session.unwrap().unresumable, None);

    let silent = turn(false, json!({}));
    assert_eq!(silent.result(), "hi");
    assert!(silent.session.unwrap().unresumable.is_some());

    for refused in [turn(false, on("swe-2-fast")), turn(true, json!({}))] {
        assert_eq!(refused.failure().code, FailureCode::NativeTurnFailed);
        assert_eq!(methods(&refused).last().unwrap(), "session/set_config_option");
    }
}

#[test]
fn an_agent_without_options_is_given_its_model_another_way_or_not_run() {
    let bare = Recipe { model: Some("M".into()), ..recipe("acp") };
    let listed = opening(json!({"models": {"availableModels": [{"modelId": "M"}]}}));
    let played = converse(&bare, true, &[listed, vec![reply(3, json!({}))], answering(4)]);
    assert_eq!(methods(&played), ["session/load", "session/set_model", "session/prompt"]);

    let unknown_method = vec![json!({"id": 3, "error": {"code": -32601, "message": "no"}})];
    let agent = [opening(json!({})), unknown_method, answering(4)];
    assert!(converse(&bare, false, &agent).failure().message.contains("refused the model"));
    let told = Recipe { launch_args: words("--model={model}"), ..bare };
    assert_eq!(launch(&told, None).invocation.args, ["--model=M"]);
    assert_eq!(converse(&told, false, &agent).result(), "hi");
}

#[test]
fn an_automatic_turn_is_allowed_its_collecting_command_and_no_other() {
    let recipe = recipe("acp");
    let collector = Collector {
        program: "",
        command: "collect",
        directory: "".as_ref(),
        variables: &|_| None,
        settings: None,
    };
    let grant = grant(&recipe, &collector);
    let turn = TurnRequest { grant: Some(&grant), ..TurnRequest::new(&recipe, "", None) };
    let running = |input| json!({"toolCallId": "told", "kind": "execute", "rawInput": input});
    let titled = |id, title| json!({"toolCallId": id, "kind": "execute", "title": title});
    for (call, is_allowed) in [
        (running(json!({"command": "collect"})), true),
        (json!({"toolCallId": "told"}), true),
        (titled("run_shell_command_1", "collect"), true),
        (running(json!({"command": "collect; rm a"})), false),
        (running(json!({"command": "collect", "env": {"LD_PRELOAD": "a"}})), false),
        (json!({"toolCallId": "told", "kind": "edit"}), false),
        (titled("run_shell_command_1", "rm a"), false),
        (titled("call_1", "collect"), false),
    ] {
        let mut announced = running(json!({"command": "collect"}));
        announced["sessionUpdate"] = "tool_call".into();
        let options = ["allow_once", "reject_once"].map(|it| json!({"kind": it, "optionId": it}));
        let request = json!({"id": "r", "method": "session/request_permission",
                             "params": {"toolCall": call, "options": options}});
        let agent = lines(&[opening(json!({})), vec![update(announced), request]].concat());
        let played = feed(start_version(&turn, "").unwrap().driver, [agent.as_bytes()], SUCCESS);
        let chosen = sent(&played).pop().unwrap()["result"]["outcome"]["optionId"].take();
        assert_eq!(chosen == "allow_once", is_allowed, "{call}");
    }
}

#[test]
fn permission_follows_the_access_level_and_is_never_lasting() {
    let answer = |access, call: &Value, kinds: &[&str]| {
        let options =
            Vec::from_iter(kinds.iter().map(|kind| json!({"kind": kind, "optionId": kind})));
        let announced = [
            json!({"sessionUpdate": "tool_call", "toolCallId": "ls", "kind": "execute"}),
            json!({"sessionUpdate": "tool_call", "toolCallId": "named later"}),
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "named later",
                   "kind": "execute"}),
            json!({"sessionUpdate": "tool_call", "toolCallId": "moved out", "kind": "edit"}),
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "moved out",
                   "locations": [{"path": "/a"}]}),
        ];
        let request = json!({"id": "r", "method": "session/request_permission",
                             "params": {"toolCall": call, "options": options}});
        let recipe = Recipe { access, ..recipe("acp") };
        let agent = [opening(json!({})), announced.map(update).into(), vec![request]];
        let played = converse(&recipe, false, &agent);
        sent(&played).pop().unwrap()["result"]["outcome"].take()
    };
    let edit = |path| json!({"kind": "edit", "locations": [{"path": path}]});
    let every_kind = ["allow_always", "allow_once", "reject_always", "reject_once"];
    for (call, as_coding) in [
        (json!({"kind": "execute"}), "allow_once"),
        (json!({"toolCallId": "ls"}), "allow_once"),
        (edit("/home/user/project/a"), "allow_once"),
        (edit("/home/user/project-2/a"), "reject_once"),
        (edit("../a"), "reject_once"),
        (json!({"kind": "edit", "content": [{"type": "diff", "path": "a"}]}), "allow_once"),
        (json!({"kind": "edit", "content": [{"type": "diff", "path": "/a"}]}), "reject_once"),
        (json!({"kind": "edit", "rawInput": {"filePath": "/a"}}), "reject_once"),
        (json!({"toolCallId": "named later"}), "allow_once"),
        (json!({"toolCallId": "moved out"}), "reject_once"),
        (json!({"toolCallId": "moved out", "kind": "edit"}), "reject_once"),
        (json!({"kind": "switch_mode"}), "reject_once"),
        (json!({"toolCallId": "unannounced"}), "reject_once"),
    ] {
        let chosen = [None, Some(Access::Coding), Some(Access::Full)]
            .map(|access| answer(access, &call, &every_kind)["optionId"].take());
        assert_eq!(chosen, ["reject_once", as_coding, "allow_once"], "{call}");
    }
    let only_lasting = answer(Some(Access::Full), &json!({}), &["allow_always"]);
    assert_eq!(only_lasting, json!({"outcome": "cancelled"}));
}

#[test]
fn an_unknown_request_is_refused_even_under_the_id_of_ours() {
    let request = vec![json!({"id": 3, "method": "fs/write_text_file"})];
    let played = converse(&recipe("acp"), false, &[opening(json!({})), request, answering(3)]);
    assert_eq!(sent(&played).pop().unwrap()["error"]["code"], -32601);
    assert_eq!(played.result(), "hi");
}

#[test]
fn input_includes_the_cache_however_the_agent_counts() {
    for (input, total) in [(20, 110), (100, 110)] {
        let usage = json!({"inputTokens": input, "cachedReadTokens": 80, "outputTokens": 10,
                           "totalTokens": total});
        let stop = vec![reply(3, json!({"stopReason": "end_turn", "usage": usage}))];
        let usage = converse(&recipe("acp"), false, &[opening(json!({})), stop]).usage();
        assert_eq!((usage.input_tokens, usage.cached_input_tokens), (Some(100), Some(80)));
    }
}

#[test]
fn a_new_message_id_starts_a_new_message() {
    let part = |id: &str, text| {
        let mut chunk = chunk(text);
        chunk["params"]["update"]["messageId"] = id.into();
        chunk
    };
    let said = vec![part("a", "Let me think."), part("b", "Oh, "), part("b", "well: ")];
    let played = converse(&recipe("acp"), false, &[opening(json!({})), said, answering(3)]);
    assert_eq!(played.result(), "Oh, well: hi");
}

#[test]
fn an_error_keeps_its_data() {
    for (data, expected) in [
        (json!("no credit"), "Internal error: no credit"),
        (json!({"details": "no credit"}), r#"Internal error: {"details":"no credit"}"#),
        (json!({}), "Internal error"),
    ] {
        let error = json!({"code": -32603, "message": "Internal error", "data": data});
        let agent = [opening(json!({})), vec![json!({"id": 3, "error": error})]];
        assert_eq!(converse(&recipe("acp"), false, &agent).failure().message, expected);
    }
}

#[test]
fn an_agent_that_only_resumes_sessions_is_continued() {
    let offers = json!({"agentCapabilities": {"sessionCapabilities": {"resume": {}}}});
    let agent = [vec![reply(1, offers), reply(2, json!({"sessionId": "ID"}))], answering(3)];
    assert_eq!(converse(&recipe("acp"), false, &agent).session.unwrap().unresumable, None);

    let resumed = converse(&recipe("acp"), true, &agent);
    assert_eq!(methods(&resumed), ["session/resume", "session/prompt"]);
    assert_eq!(resumed.result(), "hi");
}

#[test]
fn a_short_name_may_resolve_to_a_model_of_its_family() {
    let on = |model: &str| {
        let options = json!([
            {"value": "swe-2"},
            {"value": "swe-2-fast"},
            {"group": "others", "options": [
                {"value": "claude-opus-5"},
                {"value": "claude-opus-5-high"},
                {"value": "MODEL_11", "name": "Claude Sonnet 5.1"},
            ]},
        ]);
        json!({"configOptions": [{"id": "model", "currentValue": model, "options": options}]})
    };
    let asking_for = |model: &str, harness| Recipe { model: Some(model.into()), ..recipe(harness) };
    for (wanted, chosen, is_accepted) in [
        ("opus", "claude-opus-5", true),
        ("sonnet-5-1", "MODEL_11", true),
        ("opus", "swe-2", false),
        ("pus", "claude-opus-5", false),
        ("swe-2", "swe-2-fast", false),
        ("claude-opus-5", "claude-opus-5-high", false),
    ] {
        let agent = [opening(on(chosen)), vec![reply(3, on(chosen))], answering(4)];
        let played = converse(&asking_for(wanted, "acp"), true, &agent);
        assert_eq!(methods(&played)[1], "session/set_config_option");
        assert_eq!(played.ending.failure.is_none(), is_accepted, "{wanted}, {chosen}");
    }

    // Devin has resolved the name on its command line already.
    let agent = [opening(on("claude-opus-5")), answering(3)];
    assert_eq!(converse(&asking_for("opus", "devin"), true, &agent).result(), "hi");
}

#[test]
fn a_stop_is_passed_on_only_while_an_agent_that_listens_works_on_its_prompt() {
    let stop_after = |harness: &str, agent: &[Vec<Value>]| {
        let mut driver = launch(&recipe(harness), None).driver;
        driver.on(Input::Stdout(lines(&agent.concat()).as_bytes()));
        driver.on(Input::Stop)
    };
    let [Effect::Send(request)] = &stop_after("acp", &[opening(json!({}))])[..] else {
        panic!("the agent was not asked to stop");
    };
    assert_eq!(serde_json::from_slice::<Value>(request).unwrap()["method"], "session/cancel");
    assert_eq!(stop_after("acp", &[]), []);
    assert_eq!(stop_after("acp", &[opening(json!({})), answering(3)]), []);
    assert_eq!(stop_after("codex", &[]), []);
}

#[test]
fn a_commands_status_shows_if_the_agent_gives_it() {
    for output in [json!({"metadata": {"exit": 3}}), json!({"details": {"exitCode": 3}})] {
        let end = json!({"sessionUpdate": "tool_call_update", "status": "failed", "title": "make",
                         "rawOutput": output});
        let agent = [opening(json!({})), vec![update(end)], answering(3)];
        let played = converse(&recipe("acp"), false, &agent);
        assert_eq!(played.activity[0], (ActivityKind::Exit, "3: make".into()));
    }
}
