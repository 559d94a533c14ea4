//! Naming work without its whole ID, and choosing work by a filter.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, column, wait_until};

/// Launches a script with some flags. Returns its ID.
fn launch(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    let words = ["run", "--detach"].into_iter().chain(flags.split_whitespace());
    sandbox.run(words.chain(["--", "sh", "-c", script])).id()
}

fn names(listing: &Value) -> Vec<String> {
    let mut names = column(&listing["executions"], "name");
    names.sort();
    names
}

#[test]
fn a_prefix_or_a_name_works_wherever_an_id_does() {
    let sandbox = Sandbox::new();
    let id = launch(&sandbox, "--name tests", "echo passed");
    sandbox.wait_for_end(&id);
    let words = id.split('-').skip(1).take(2).collect::<Vec<_>>().join("-");
    let subscribe = "subscribe create --destination file --target told --execution";
    for reference in [format!("exec-{words}"), words, "name:tests".into()] {
        for command in [
            "status",
            "logs",
            "events",
            "tree",
            "cancel",
            "children --execution",
            subscribe,
            "subscribe list --execution",
            "await",
            "result",
            "dismiss",
            "await --children --execution",
        ] {
            let ran = sandbox.run(command.split(' ').chain([reference.as_str()]));
            let is_silent = ["dismiss", "await --children --execution"].contains(&command);
            assert!(ran.success().text().contains(&id) || is_silent, "{ran:?}");
        }
        sandbox.run(["continue", &reference, "more"]).error(5, "continue_launch_plan_missing");
    }
    let other = launch(&sandbox, "--name lint", "true");
    assert_eq!(sandbox.run(["await-any", "--execution", "name:lint"]).id(), other);
}

#[test]
fn a_reference_to_nothing_or_to_several_changes_nothing() {
    let sandbox = Sandbox::new();
    let old = sandbox.run(["run", "--name", "twin", "--", "true"]).id();
    assert_eq!(sandbox.run(["status", "name:twin"]).id(), old);
    let first = launch(&sandbox, "--name twin", "gate end");
    assert_eq!(sandbox.run(["status", "name:twin"]).id(), first, "the newest wins");
    let (second, done) = (launch(&sandbox, "--name twin", "gate end"), sandbox.launch("true"));
    sandbox.wait_for_end(&done);

    for command in [&["cancel"][..], &["await"], &["dismiss", &done], &["await", &done]] {
        let error = sandbox.run([command, &["name:twin"]].concat()).error(4, "ambiguous_name");
        assert_eq!(error["details"]["candidates"], json!([second, first]));
        sandbox.run([command, &["name:twi"]].concat()).error(3, "execution_not_found");
    }
    for command in ["cancel", "await"] {
        sandbox.run([command, "--label", "mistyped"]).error(3, "execution_not_found");
        for unreadable in ["name:", "twin-peaks!", ""] {
            sandbox.run([command, unreadable]).error(2, "invalid_arguments");
        }
    }
    assert_eq!(sandbox.ok(["status", &done])["acknowledged_at"], Value::Null);
    assert_eq!(sandbox.ok(["recent", "--state", "starting,running"])["count"], 2);
}

#[test]
fn here_is_a_repository_with_its_worktrees_or_else_a_directory() {
    let sandbox = Sandbox::new();
    let git = "git init -q one && git init -q two && git init -q one/vendored && mkdir .git one/src plain plain2 &&
        git -C one -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m t &&
        git -C one worktree add -q ../linked";
    sandbox.program("sh", ["-c", git]).run().success();
    for place in ["one/src", "linked", "one/vendored", "two", "plain", "plain2"] {
        sandbox.wait_for_end(&launch(&sandbox, &format!("--cwd {place} --name {place}"), "true"));
    }
    let here = |directory: &str, words: &[&str]| {
        let mut call = sandbox.agentctl([words, &["--here"]].concat());
        call.command.current_dir(sandbox.path("project").join(directory));
        call.run().result()
    };
    for command in ["inbox", "recent"] {
        assert_eq!(names(&here("one", &[command])), ["linked", "one/src"]);
        assert_eq!(names(&here("linked", &[command])), ["linked", "one/src"]);
        assert_eq!(names(&here("plain", &[command])), ["plain"]);
        assert_eq!(here(".", &[command])["count"], 6);
    }
    let next = &sandbox.run(["inbox", "--here", "--limit", "4"]).json["next_actions"][0]["argv"];
    assert!(next.as_array().unwrap().contains(&json!("--here")), "{next}");
    sandbox.wait_for_end(&launch(&sandbox, "--cwd one/src --name build", "true"));
    for listing in ["inbox", "recent"] {
        let text = sandbox.run([listing, "--output", "text"]).text();
        assert!(text.lines().any(|row| row.contains("build") && row.contains(" src ")), "{text}");
    }
    let plan = sandbox.run(["dismiss", "--name", "build", "--plan", "--output", "text"]).text();
    assert!(plan.trim_end().ends_with("build"), "{plan}");
    assert_eq!(here("two", &["dismiss"])["count"], 1);
    assert_eq!(sandbox.ok(["inbox"])["total"], 6);
}

#[test]
fn filters_combine_and_a_plan_changes_nothing() {
    let sandbox = Sandbox::new();
    for (flags, script) in
        [("--name a --label x", "false"), ("--name b --label x", "true"), ("--name ab", "false")]
    {
        sandbox.wait_for_end(&launch(&sandbox, flags, script));
    }
    let running = launch(&sandbox, "--name c --label x", "gate end");
    for command in ["inbox", "recent"] {
        assert_eq!(names(&sandbox.ok([command, "--state", "failed"])), ["a", "ab"]);
        assert_eq!(
            names(&sandbox.ok([command, "--state", "failed,completed", "--label", "x"])),
            ["a", "b"]
        );
        assert_eq!(names(&sandbox.ok([command, "--name", "a"])), ["a"]);
    }
    assert_eq!(sandbox.ok(["dismiss", "--label", "x", "--plan"])["count"], 2);
    assert_eq!(sandbox.ok(["dismiss", "--label", "x", "--before", "1h"])["count"], 0);
    assert_eq!(sandbox.ok(["dismiss", "--label", "x", "--state", "failed"])["count"], 1);
    assert_eq!(names(&sandbox.ok(["inbox"])), ["ab", "b"]);
    sandbox.run(["dismiss", &running, "--here"]).error(2, "invalid_arguments");
    sandbox.run(["dismiss"]).error(2, "invalid_arguments");
}

#[test]
fn a_label_cancels_its_work_but_never_the_caller() {
    let sandbox = Sandbox::new();
    let [caller, first, second] = [(); 3].map(|()| launch(&sandbox, "--label batch", "gate end"));
    let (child, other) = (sandbox.launch_under(&first, "gate end"), sandbox.launch("gate end"));
    let cancel = |more: &[&str]| {
        let call =
            sandbox.agentctl([&["cancel", "--label", "batch", "--recursive"], more].concat());
        call.env("AGENTCTL_EXECUTION_ID", &caller).run().result()["stopped"].clone()
    };
    let cancelled = || sandbox.ok(["recent", "--state", "cancelled"])["count"].clone();

    assert_eq!(cancel(&["--plan"]), json!([first, child, second]));
    assert_eq!(sandbox.ok(["cancel", &other, "--plan"])["stopped"], json!([other]));
    assert_eq!(cancelled(), 0);
    assert_eq!(cancel(&[]), json!([first, child, second]));
    assert_eq!(cancelled(), 3);
}

#[test]
fn several_ids_or_a_label_are_awaited_and_covered_as_children_are() {
    for by_label in [false, true] {
        let sandbox = Sandbox::new();
        let parent = sandbox.launch("gate never");
        let [first, second] = ["gate end; echo one", "gate end; exit 3"].map(|script| {
            let words = ["run", "--detach", "--label", "batch", "--", "sh", "-c", script];
            sandbox.agentctl(words).env("AGENTCTL_EXECUTION_ID", &parent).run().id()
        });
        let bystander = sandbox.launch("true");
        let words =
            if by_label { ["await", "--label", "batch"] } else { ["await", &second, &first] };

        let early =
            sandbox.run([&words[..], &["--timeout", "0s"]].concat()).error(9, "wait_timeout");
        assert_eq!(early["details"]["pending_count"], 2);
        sandbox.run([&words[..], &["--content"]].concat()).exits(2);
        let waiter = sandbox.agentctl(words).spawn();
        wait_until("both are covered", || {
            sandbox.ok(["children", "--execution", &parent])["covered"] == 2
        });
        sandbox.open("end");

        let details = &waiter.finish().error(11, "children_failed")["details"];
        assert_eq!(column(&details["executions"], "id"), [first.as_str(), &second]);
        assert_eq!(details["executions"][0]["outcome"]["content"]["text"], "one\n");
        assert_eq!(sandbox.run_argv(&early["next_actions"][0]["argv"]).result()["count"], 0);
        sandbox.wait_for_end(&bystander);
        assert_eq!(column(&sandbox.ok(["inbox"])["executions"], "id"), [bystander]);
    }
}

#[test]
fn continue_goes_on_from_the_latest_turn_with_lasting_overrides() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo later");
    fs::create_dir(sandbox.path("project/sub")).unwrap();
    let flags =
        ["--harness", "claude", "--name", "review", "--model", "small", "--access", "read_only"];
    let first = sandbox.run([&["delegate", "go"][..], &flags].concat()).id();
    let overrides = ["--model", "large", "--access", "coding", "--cwd", "sub"];
    let second = sandbox.ok([&["continue", "name:review", "more"][..], &overrides].concat());
    sandbox.run(["continue", &first, "again"]).error(8, "continue_not_latest");
    let keyed = ["continue", &first, "--latest", "--request-key", "k", "again"];
    let third = sandbox.ok(keyed);

    assert_eq!(third["supersedes"], json!([second["id"]]));
    assert_eq!(sandbox.ok(keyed)["id"], third["id"]);
    let (turns, sub) = (sandbox.turns(), sandbox.path("project/sub").display().to_string());
    assert_eq!(turns.len(), 3);
    for (document, turn) in [second, third].iter().zip(&turns[1..]) {
        assert_eq!(
            [&document["model"], &document["access"], &document["cwd"]],
            ["large", "coding", &sub]
        );
        let args = turn.args.join(" ");
        assert!(args.contains("--model large") && args.contains("acceptEdits"), "{args}");
        assert_eq!(turn.cwd, sub);
    }
    assert_eq!(sandbox.ok(["status", &first])["access"], "read_only");
}

#[test]
fn an_override_that_the_cli_cannot_honour_records_nothing() {
    let sandbox = Sandbox::new();
    sandbox.script(
        "gemini",
        r#"echo '{"type":"init","session_id":"s"}
{"type":"message","role":"assistant","content":"hi"}
{"type":"result","status":"success"}'"#,
    );
    let id = sandbox.run(["delegate", "--harness", "gemini", "go", "--", "-m", "own"]).id();
    for (flag, value, code, diagnostic) in [
        ("--cwd", "..", 5, "cwd_fixed"),
        ("--cwd", "nowhere", 2, "cwd_missing"),
        ("--access", "read_only", 5, "access_unenforceable"),
        ("--model", "other", 5, "native_argument_reserved"),
    ] {
        sandbox.run(["continue", &id, flag, value, "more"]).error(code, diagnostic);
    }
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
    sandbox.ok(["continue", &id, "--cwd", ".", "more"]);
}

#[test]
fn a_managed_agent_gives_no_more_access_than_it_has() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo later");
    let delegate = ["delegate", "--harness", "claude", "go"];
    let agent = sandbox.run([&delegate[..], &["--access", "coding"]].concat()).id();
    let (unstated, other) = (sandbox.run(delegate).id(), sandbox.run(delegate).id());
    let command = sandbox.launch_under(&agent, "gate end");
    let resume = ["continue", &other, "--latest", "more"];
    let with = |caller: &str, words: [&str; 4], access| {
        let call = sandbox.agentctl(words.into_iter().chain(["--access", access]));
        call.env("AGENTCTL_EXECUTION_ID", caller).run()
    };
    for (caller, words) in
        [(&agent, resume), (&agent, delegate), (&command, delegate), (&unstated, resume)]
    {
        with(caller, words, "full").error(7, "access_exceeds_caller");
        with(caller, words, "coding").success();
    }
    let wide = with(&unstated, delegate, "full").id();
    let inheriting = sandbox.agentctl(["continue", &wide, "more"]);
    inheriting.env("AGENTCTL_EXECUTION_ID", &agent).run().error(7, "access_exceeds_caller");
}

#[test]
fn a_read_only_agent_starts_no_turn_under_the_users_own_settings() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo later");
    let delegate = ["delegate", "--harness", "claude", "go"];
    let at = |access| sandbox.run([&delegate[..], &["--access", access]].concat()).id();
    let (reader, coder, unstated) = (at("read_only"), at("coding"), sandbox.run(delegate).id());
    for words in [delegate, ["continue", &unstated, "--latest", "more"]] {
        let from = |caller| sandbox.agentctl(words).env("AGENTCTL_EXECUTION_ID", caller).run();
        from(&reader).error(7, "access_exceeds_caller");
        from(&coder).success();
    }
}

#[test]
fn open_becomes_the_terminal_ui_of_a_session_that_nobody_else_uses() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate turn; echo first", "echo later");
    fs::create_dir(sandbox.path("project/sub")).unwrap();
    let id =
        sandbox.run(["delegate", "--harness", "claude", "--cwd", "sub", "--detach", "go"]).id();
    sandbox.run(["open", &id]).error(8, "session_in_use");
    sandbox.open("turn");
    sandbox.ok(["await", &id]);
    sandbox.run(["open", &id]).error(2, "terminal_required");
    sandbox.run(["open", &sandbox.launch("true")]).error(5, "open_unavailable");

    sandbox.script(
        "claude",
        r#"echo "UI $* in ${PWD##*/} as ${AGENTCTL_EXECUTION_ID:-nobody}"; gate quit; exit 7"#,
    );
    let terminal = sandbox.terminal(100, 24, &["open", &id]);
    terminal.sees("UI --resume scripted-session-1 in sub as nobody");
    sandbox.run(["open", &id]).error(8, "session_in_use");
    sandbox.run(["continue", &id, "more"]).error(8, "session_in_use");
    sandbox.open("quit");
    terminal.sees("[exit 7]");
    sandbox.claude("false", "echo later");
    sandbox.ok(["continue", &id, "more"]);
}

#[test]
fn a_long_answer_does_not_hide_the_other_named_work_or_drop_a_check() {
    let sandbox = Sandbox::new();
    let [first, second] = [(); 2].map(|()| {
        sandbox.claude("seq 100000 104000", "true");
        sandbox.run(["delegate", "--harness", "claude", "--detach", "the task"]).id()
    });
    let words = ["await", &first, &second, "--strict", "--output", "brief", "--max-bytes", "4000"];
    let text = sandbox.run(words).exits(9).text();
    assert!(text.len() <= 4000, "{} bytes", text.len());
    let line = |with: &str| text.lines().find(|line| line.contains(with)).expect(with);
    assert!(line("--offset").contains("--strict"), "{text}");
    assert!(line("agentctl await").contains(&second), "{text}");
}
