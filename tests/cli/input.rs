//! What is handed to a launch: it reaches the work or draws a warning, and no prompt is kept.

use std::io::Write;

use crate::support::Sandbox;

#[test]
fn input_that_no_flag_asked_for_draws_a_warning_and_stays_unread() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo second");
    sandbox.write("task", "task");
    let turn = sandbox.run(["delegate", "--harness", "claude", "task"]).id();
    for launch in [
        "run -- cat",
        "run --content -- cat",
        "run --output brief -- cat",
        "run --detach --output brief -- cat",
        "run --plan --output text -- cat",
        "run --prompt-file ~/task -- cat",
        "delegate --harness claude review",
        &format!("continue {turn} more"),
    ] {
        let script = format!("agentctl {launch} > ~/reply 2>&1; cat");
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"piped").unwrap();
        drop(writer);
        let mut shell = sandbox.program("sh", ["-c", &script]);
        shell.command.stdin(reader);
        assert_eq!(shell.run().text(), "piped", "{launch}");
        assert!(sandbox.read("reply").contains("add --prompt-stdin"), "{launch}");
    }
    let from_file = |args: &[&str]| sandbox.agentctl(args).stdin("saved").run().warnings();
    assert_eq!(from_file(&["run", "--", "cat"]), ["stdin_ignored"]);
    assert_eq!(from_file(&["run", "--prompt-stdin", "--", "cat"]), [""; 0]);
    assert_eq!(from_file(&["run", "--prompt-file", "/dev/stdin", "--", "cat"]), [""; 0]);
}

#[test]
fn an_idle_pipe_delays_nothing_and_a_slow_one_is_noticed() {
    let sandbox = Sandbox::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let launch = |script| {
        let mut launch = sandbox.agentctl(["run", "--", "sh", "-c", script]);
        launch.command.stdin(reader.try_clone().unwrap());
        launch.spawn()
    };
    assert_eq!(launch("cat").finish().success().warnings(), [""; 0]);

    let waiting = launch("touch ~/began.open; gate written");
    sandbox.program("gate", ["began"]).run();
    writer.write_all(b"late").unwrap();
    sandbox.open("written");
    assert_eq!(waiting.finish().success().warnings(), ["stdin_ignored"]);
}

#[test]
fn a_prompt_and_its_input_are_both_sent() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo second");
    let send = |args: &[&str], input: &str| {
        sandbox.agentctl(args.iter().chain(&["--prompt-stdin"])).stdin(input).run()
    };
    let first = send(&["delegate", "--harness", "claude", "review"], "\u{feff}-a\r\n+b\r\n");
    assert_eq!(first.warnings(), [""; 0]);
    send(&["continue", &first.id(), "and now?"], "").success();
    let delegate = ["delegate", "--harness", "claude", "review"];
    send(&delegate, &"x".repeat(8 << 20)).error(2, "prompt_too_large");
    let prompts = Vec::from_iter(sandbox.turns().into_iter().map(|turn| turn.prompt));
    assert_eq!(prompts, ["review\n\n-a\n+b\n", "and now?"]);
}

#[test]
fn a_command_line_that_may_hold_a_prompt_is_not_the_name() {
    let sandbox = Sandbox::new();
    for program in ["claude", "codex", "opencode2", "npx"] {
        sandbox.script(program, "");
    }
    for (argv, name) in [
        (&["--", "claude", "-p", "hush-hush"][..], "claude"),
        (&["--", "../bin/codex", "exec", "hush-hush"], "codex"),
        (&["--", "opencode2", "run", "hush-hush"], "opencode2"),
        (&["--adapter=process", "--", "codex", "exec", "--json", "hush-hush"], "codex"),
        (&["--", "env", "A=1", "claude", "hush-hush"], "env … claude"),
        (&["--", "sh", "-c", "echo hush-hush|claude -p"], "sh … claude"),
        (&["--", "npx", "@google/gemini-cli@latest", "-p", "hush-hush"], "npx … gemini"),
        (&["--", "echo", "compile", ".claude/codex.md"], "echo compile .claude/codex.md"),
    ] {
        assert_eq!(sandbox.ok(["run"].iter().chain(argv))["name"], name);
    }
    let holds_it = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"hush-hush").is_some();
    assert!(!sandbox.state().values().any(holds_it));
}
