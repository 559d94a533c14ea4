//! The config's `notify.command`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FakeClaude, Sandbox, check, column, repository, wait_until};

/// A home whose `notify.command` is a script that records what it is told, and then runs `rest`.
fn notifying(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("ring", &format!("cat >> \"$HOME/rung\"\n{rest}"));
    sandbox.config(json!({"notify": {"command": ["ring", "--token=hunter22"]}}));
    sandbox
}

/// What the command has been told, once nothing is queued any more.
#[track_caller]
fn rung(sandbox: &Sandbox) -> Value {
    let is_sent = || sandbox.ok(["reconcile", "--plan"])["undelivered"] == json!([]);
    wait_until("the queue of notifications is empty", is_sent);
    let parse = |line| {
        let notification = serde_json::from_str(line).unwrap();
        check("notification", &notification);
        notification
    };
    sandbox.read("rung").lines().map(parse).collect::<Vec<Value>>().into()
}

#[track_caller]
fn finish(sandbox: &Sandbox, gate: &str, id: &str) {
    sandbox.open(gate);
    sandbox.wait_for_end(id);
}

#[test]
fn it_hears_of_a_result_that_nobody_waits_for_and_its_command_line_is_not_stored() {
    let sandbox = notifying("");
    let id = sandbox.run(["run", "--detach", "--name=night job", "--", "sh", "-c", "exit 3"]).id();
    sandbox.wait_for_end(&id);

    let told = rung(&sandbox);
    assert_eq!(column(&told, "execution_id"), [&*id]);
    let said = ["name", "reason", "state", "final"].map(|member| &told[0][member]);
    assert_eq!(json!(said), json!(["night job", "ended", "failed", true]));
    assert_eq!(sandbox.ok(["inbox"])["total"], 1);
    assert_eq!(sandbox.ok(["subscribe", "list"])["total"], 0);
    let has_token = |bytes: &Vec<u8>| bytes.windows(8).any(|window| window == b"hunter22");
    assert!(!sandbox.state().values().any(has_token));
    sandbox.run(["data", "verify"]).success();
}

#[test]
fn it_is_silent_while_somebody_else_will_see_the_result() {
    let sandbox = notifying("");
    for _ in 0..5 {
        sandbox.run(["run", "--", "true"]).success();
    }

    let awaited = sandbox.launch("gate awaited");
    let waiter = sandbox.agentctl(["await", &awaited]).spawn();
    let files = sandbox.journal();
    wait_until("it waits", || !files.side_files().live_waiters(|_| true).is_empty());
    // A waiter that is stopped stays a waiter, and cannot acknowledge.
    waiter.signal(nix::sys::signal::SIGSTOP);
    finish(&sandbox, "awaited", &awaited);

    let parent = sandbox.launch("gate never");
    sandbox.wait_for_end(&sandbox.launch_under(&parent, "true"));
    sandbox.run(["cancel", &sandbox.launch("gate never")]).success();

    let terminal = FakeClaude::open(&sandbox, &[]);
    let early = terminal.launch("a-session", "gate early");
    let late = terminal.launch("a-session", "gate late");
    finish(&sandbox, "early", &early);
    assert_eq!(rung(&sandbox), json!([]));

    drop(terminal);
    finish(&sandbox, "late", &late);
    assert_eq!(column(&rung(&sandbox), "execution_id"), [late]);
}

#[test]
fn it_covers_no_child_and_hears_only_of_the_last_turn() {
    let sandbox = notifying("");
    let forgets = "agentctl run --detach -- gate child >/dev/null; echo later";
    sandbox.claude(forgets, Sandbox::OBEY_THE_REMINDER);
    let parent = sandbox.run(["delegate", "--harness=claude", "--detach", "task"]).id();
    let ended = sandbox.wait_for_end(&parent);
    assert_eq!(ended["uncollected_children"][0]["reason"], "running_without_known_waiter");
    let held = ended["child_exit_guard"]["continuation_id"].as_str().unwrap();

    finish(&sandbox, "child", held);
    assert_eq!(column(&rung(&sandbox), "execution_id"), [held]);
}

#[test]
fn it_hears_of_work_that_a_command_left_running() {
    let sandbox = notifying("");
    let parent = sandbox.ok(["run", "--", "sh", "-c", "gate stray >/dev/null 2>&1 &"]);
    let stray = parent["uncollected_children"][0]["id"].as_str().unwrap();
    finish(&sandbox, "stray", stray);
    assert_eq!(column(&rung(&sandbox), "execution_id"), [stray]);
}

#[test]
fn it_hears_of_each_request_for_attention_even_if_a_parent_runs() {
    let sandbox = notifying("");
    let asks = r#"for n in 1 2; do gate $n; echo "{\"type\":\"attention\",\"message\":\"q$n\"}"; done
        gate never"#;
    let launch = ["run", "--detach", "--adapter=generic-process", "--", "sh", "-c", asks];
    let parent = sandbox.launch("gate never");
    let id = sandbox.agentctl(launch).env("AGENTCTL_EXECUTION_ID", parent).run().id();
    for n in 1..=2 {
        sandbox.open(&n.to_string());
        wait_until("it asks", || {
            sandbox.ok(["status", &id])["attention_message"] == format!("q{n}")
        });
        assert_eq!(column(&rung(&sandbox), "reason"), vec!["attention"; n]);
    }
}

#[test]
fn one_that_hangs_holds_up_no_result_and_no_queue_and_one_that_fails_is_tried_again() {
    let sandbox = notifying(r#"gate ring; [ -e "$HOME/mended" ]"#);
    let queue = |script| {
        let flags = ["run", "--detach", "--pool=p", "--max-parallel=1", "--"];
        sandbox.run(flags.into_iter().chain(["sh", "-c", script])).id()
    };
    let first = queue("gate first");
    let second = queue("gate second; gate never");
    let owner_exit = sandbox.owner_exit(&first);
    sandbox.open("first");
    wait_until("it rings", || !sandbox.read("rung").is_empty());
    sandbox.wait_for_state(&second, "running");
    let subscription = || sandbox.ok(["subscribe", "list"])["subscriptions"][0].take();
    assert_eq!(subscription()["undelivered"][0]["attempts"], 0, "the first attempt still hangs");

    sandbox.open("ring");
    owner_exit();
    assert_eq!(subscription()["undelivered"][0]["attempts"], 3);
    sandbox.write("mended", "");
    assert_eq!(sandbox.ok(["reconcile"])["delivered"], 1);
    assert_eq!(column(&rung(&sandbox), "execution_id"), [&*first; 4]);
}

#[test]
fn it_finds_no_program_that_the_work_could_have_written() {
    let mut sandbox = notifying("");
    let planted = sandbox.script("planted", r#"touch "$HOME/escaped""#);
    fs::create_dir(sandbox.path("project/bin")).unwrap();
    for name in ["ring", "cat"] {
        fs::hard_link(&planted, sandbox.path("project/bin").join(name)).unwrap();
    }
    let mut path = sandbox.path("project/bin:").into_os_string();
    path.push(&sandbox.env[std::ffi::OsStr::new("PATH")]);
    sandbox.env.insert("PATH".into(), path);

    let id = sandbox.launch("true");
    sandbox.wait_for_end(&id);
    assert_eq!(column(&rung(&sandbox), "execution_id"), [id]);
    assert!(!sandbox.path("escaped").exists());
}

#[test]
fn a_program_that_is_missing_is_named_by_the_launch_and_by_doctor() {
    let sandbox = Sandbox::new();
    sandbox.config(json!({"notify": {"command": ["no-such-program"]}}));
    assert_eq!(
        sandbox.run(["run", "--", "true"]).success().warnings(),
        ["notify_command_not_found"]
    );
    assert!(sandbox.run(["doctor"]).text().contains("nobody will be notified"));

    sandbox.config(json!({"notify": {"command": "notify-send done"}}));
    let error = sandbox.run(["run", "--", "true"]).error(2, "config_invalid");
    assert_eq!(error["details"]["key"], "notify.command");
}

#[test]
fn the_manuals_examples_pass_any_name_on_as_text() {
    let page = fs::read_to_string(repository().join("docs/night.md")).unwrap();
    let examples: Vec<_> = page.lines().filter(|line| line.starts_with(r#"{"notify""#)).collect();
    let name = r#"-x"; touch "$HOME/ran"; $(touch "$HOME/ran") `id` ' & do shell script "id""#;
    let message = format!("completed: {name}");
    assert_eq!(examples.len(), 3);
    for (example, program) in examples.into_iter().zip(["notify-send", "osascript", "curl"]) {
        let sandbox = Sandbox::new();
        sandbox.script(program, r#"printf '%s\n' "$@" > "$HOME/args"; cat >> "$HOME/rung""#);
        sandbox.write(".config/agentctl/config.json", example);
        let id = sandbox.run(["run", "--detach", &format!("--name={name}"), "--", "true"]).id();
        sandbox.wait_for_end(&id);

        assert_eq!(column(&rung(&sandbox), "name"), [name], "{program}");
        let args = sandbox.read("args");
        let with_name: Vec<_> = args.lines().filter(|word| word.contains("touch")).collect();
        let expected = if program == "curl" { &[][..] } else { &[&*message] };
        assert_eq!(with_name, expected, "{program}");
        assert!(!sandbox.path("ran").exists(), "{program}");
    }
}

#[test]
fn an_agent_that_asks_the_same_thing_twice_is_heard_twice() {
    let sandbox = notifying("");
    sandbox.asker(&[&[json!("make")], &[json!("make")]]);
    let mut config: Value = sandbox.read(".config/agentctl/config.json").parse().unwrap();
    config["notify"] = json!({"command": ["ring"]});
    sandbox.config(config);
    let id = sandbox.run(["delegate", "--harness=acp", "--ask", "--detach", "Go."]).id();
    for (count, request) in [(1, "r1"), (2, "r2")] {
        wait_until("it asks", || sandbox.ok(["status", &id])["requests"][0]["id"] == request);
        assert_eq!(column(&rung(&sandbox), "reason"), vec!["attention"; count]);
        sandbox.ok(["answer", &id, "--allow"]);
    }
}
