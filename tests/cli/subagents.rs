//! A subagent takes only its own children, and the main conversation takes them all.

use serde_json::{Value, json};

use crate::support::{Call, Sandbox, check, column, wait_until};

type Variables = Vec<(&'static str, String)>;

/// The variables of the main conversation `root`, or of one of its subagents.
fn variables(provider: &str, subagent: Option<&str>) -> Variables {
    let (own, marked) = (subagent.unwrap_or("root"), subagent.unwrap_or_default());
    let variables = match provider {
        "claude" => {
            vec![("CLAUDE_CODE_SESSION_ID", "root"), ("AGENTCTL_CALLER_SUBAGENT_ID", marked)]
        }
        "codex" => vec![("CODEX_SESSION_ID", "root"), ("CODEX_THREAD_ID", own)],
        "opencode" => {
            vec![("AGENTCTL_SUBAGENT_SESSIONS", "x=y a=root b=root"), ("OPENCODE_SESSION_ID", own)]
        }
        _ => vec![
            ("AGENTCTL_CALLER_PROVIDER", provider),
            ("AGENTCTL_CALLER_NATIVE_SESSION_ID", "root"),
            ("AGENTCTL_CALLER_SUBAGENT_ID", marked),
        ],
    };
    variables.into_iter().map(|(name, value)| (name, value.into())).collect()
}

fn with(variables: &Variables, call: Call) -> Call {
    variables.iter().fold(call, |call, (name, value)| call.env(name, value))
}

fn launch(sandbox: &Sandbox, variables: &Variables, script: &str) -> String {
    with(variables, sandbox.agentctl(["run", "--detach", "--", "sh", "-c", script])).run().id()
}

fn collect(sandbox: &Sandbox, variables: &Variables) -> Vec<String> {
    let collected = with(variables, sandbox.agentctl(["await", "--children"])).run();
    column(&collected.result()["executions"], "id")
}

#[test]
fn a_subagent_takes_only_its_own_and_the_main_conversation_takes_the_rest() {
    for provider in ["claude", "codex", "opencode", "omp"] {
        let sandbox = Sandbox::new();
        let [main, a, b] = [None, Some("a"), Some("b")].map(|it| variables(provider, it));
        let [mains, of_a, of_b] = [&main, &a, &b].map(|by| launch(&sandbox, by, "true"));

        assert_eq!(collect(&sandbox, &a), [of_a], "{provider}");
        assert!(sandbox.stop_hook(provider, "root").run().text().contains(&of_b), "{provider}");
        assert_eq!(collect(&sandbox, &main), [mains, of_b], "{provider}");
    }
}

#[test]
fn a_subagent_finds_only_its_own_by_label_and_in_its_inbox() {
    let sandbox = Sandbox::new();
    let [main, a] = [None, Some("a")].map(|it| variables("codex", it));
    let [_, of_a] = [&main, &a].map(|by| {
        let id = with(by, sandbox.agentctl(["run", "--detach", "--label", "job", "--", "true"]))
            .run()
            .id();
        sandbox.wait_for_end(&id);
        id
    });
    let inbox = with(&a, sandbox.agentctl(["inbox", "--mine"])).run().result();
    assert_eq!(column(&inbox["executions"], "id"), [of_a.as_str()]);
    assert_eq!(with(&a, sandbox.agentctl(["await-any", "--label-prefix", "job"])).run().id(), of_a);
}

#[test]
fn the_subagents_of_a_delegated_agent_are_told_apart_too() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate never", "");
    let turn = sandbox.run(["delegate", "--harness", "claude", "--detach", "task"]).id();
    for provider in ["claude", "codex"] {
        let [main, a] = [None, Some("a")].map(|subagent| {
            [variables(provider, subagent), vec![("AGENTCTL_EXECUTION_ID", turn.clone())]].concat()
        });
        let [mains, of_a] = [&main, &a].map(|by| launch(&sandbox, by, "true"));
        let named = with(&a, sandbox.agentctl(["await", "--children", "--execution", &turn])).run();
        assert_eq!(column(&named.result()["executions"], "id"), [of_a]);
        assert_eq!(collect(&sandbox, &main), [mains]);
    }
}

#[test]
fn a_subagents_wait_covers_only_its_own_and_is_repeated_as_its_own() {
    let sandbox = Sandbox::new();
    let [main, a] = [None, Some("a")].map(|it| variables("claude", it));
    let (mains, of_a) = (launch(&sandbox, &main, "gate never"), launch(&sandbox, &a, "gate a"));
    let waiter = with(&a, sandbox.agentctl(["await", "--children"])).spawn();
    wait_until("only its own is covered", || {
        sandbox.children_of_session("claude", "root") == [mains.as_str()]
    });
    drop(waiter);

    let timed_out = with(&a, sandbox.agentctl(["await", "--children", "--timeout", "1ms"])).run();
    sandbox.open("a");
    let again = sandbox.run_argv(&timed_out.exits(9).json["error"]["next_actions"][0]["argv"]);
    assert_eq!(column(&again.result()["executions"], "id"), [of_a]);
}

/// What the hook turns the command into, if it changes it.
fn marked(sandbox: &Sandbox, agent_id: Option<&str>, command: &str) -> Option<String> {
    let input = json!({"command": command, "timeout": 7});
    let payload = json!({"session_id": "root", "agent_id": agent_id, "tool_input": input});
    let hook = sandbox.agentctl(["hook", "pre-tool-use", "--provider", "claude"]);
    let answer: Value =
        serde_json::from_slice(&hook.stdin(payload.to_string()).run().stdout).ok()?;
    check("hook-answer", &answer);
    let output = &answer["hookSpecificOutput"];
    assert_eq!(
        (&output["updatedInput"]["timeout"], output.get("permissionDecision")),
        (&json!(7), None)
    );
    output["updatedInput"]["command"].as_str().map(Into::into)
}

#[test]
fn claude_codes_hooks_mark_a_subagents_commands_and_leave_its_work_to_it_while_it_runs() {
    const AGENT: &str = "a\n'; touch injected #";
    const LAUNCH: &str = "agentctl run --detach -- true";
    let sandbox = Sandbox::new();
    assert_eq!(marked(&sandbox, None, LAUNCH), None);
    assert_eq!(marked(&sandbox, Some(AGENT), "ls"), None);

    let start = sandbox.agentctl(["hook", "session-start", "--provider", "claude"]);
    let start = start.stdin(r#"{"session_id":"root"}"#).env("CLAUDE_ENV_FILE", sandbox.path("env"));
    assert_eq!(start.run().text(), "");
    let shell = |command: &str| {
        let bash = sandbox.program("bash", ["-c", &format!("{}\n{command}", sandbox.read("env"))]);
        let printed = bash.env("CLAUDE_CODE_SESSION_ID", "root").run().stdout;
        serde_json::from_slice::<Value>(&printed).unwrap()["result"]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (mains, its) = (shell(LAUNCH), shell(&marked(&sandbox, Some(AGENT), LAUNCH).unwrap()));
    assert!(!sandbox.path("project/injected").exists());

    let running = json!([{"id": AGENT, "type": "subagent", "status": "running"}]);
    let payload = json!({"session_id": "root", "background_tasks": running}).to_string();
    let reminder = sandbox.stop_hook("claude", "root").stdin(payload).run().text();
    assert!(reminder.contains(&mains) && !reminder.contains(&its), "{reminder}");
    assert!(sandbox.stop_hook("claude", "root").run().text().contains(&its));
}

#[test]
fn an_empty_wait_names_what_was_lately_collected_and_how_to_read_it_again() {
    let sandbox = Sandbox::new();
    let main = variables("claude", None);
    let wait =
        |format| with(&main, sandbox.agentctl(["await", "--children", "--output", format])).run();
    assert!(wait("json").success().warnings().is_empty());

    let taken = launch(&sandbox, &main, "echo product=$((6 * 7))");
    let others = sandbox.run(["run", "--", "true"]).id();
    assert!(wait("json").success().warnings().is_empty());

    let empty = wait("json");
    assert_eq!(
        (&empty.result()["count"], empty.warnings()),
        (&json!(0), vec!["children_already_collected".into()])
    );
    assert_eq!(sandbox.run_argv(&empty.json["next_actions"][0]["argv"]).text(), "product=42\n");
    for format in ["text", "brief"] {
        let shown = wait(format);
        let shown = shown.success().text() + &shown.stderr;
        assert!(shown.contains(&format!("result {taken}")) && !shown.contains(&others), "{shown}");
    }
}
