//! Command lines, and what is refused before one is built.

use super::*;
use crate::args::MAX_ARGUMENT_BYTES;

fn command_line(recipe: &Recipe, resume: Option<&Session>) -> String {
    launch(recipe, resume).invocation.args.join(" ")
}

#[track_caller]
fn refusal(recipe: &Recipe) -> &'static str {
    vet(recipe).unwrap_err().diagnostic_code
}

#[test]
fn a_bare_recipe_passes_no_permission_flag_and_delivers_the_prompt_once() {
    for (harness, expected) in [
        ("claude", "-p --output-format stream-json --verbose"),
        ("codex", "exec --json --skip-git-repo-check -"),
        ("opencode", "run --format json --print-logs --log-level ERROR"),
        ("omp", "-p --mode json --allow-home"),
        ("gemini", "-o stream-json"),
        ("cursor", "--print --output-format stream-json"),
        ("zcode", "--json --prompt hello"),
        ("hermes", "chat -Q -q hello"),
        ("openclaw", "agent exec --json --timeout 0 --message-file -"),
        ("mine", ""),
    ] {
        let stdin = if expected.ends_with("hello") { "" } else { "hello" };
        let expected =
            Invocation { args: words(expected), stdin: stdin.into(), ..Invocation::default() };
        assert_eq!(launch(&recipe(harness), None).invocation, expected);
    }
}

#[test]
fn a_resumed_turn_repeats_the_wrapper_model_access_and_extra_arguments() {
    for (harness, expected) in [
        (
            "claude",
            "-p --output-format stream-json --verbose --model M --resume ID \
             --permission-mode acceptEdits --allowedTools Bash --extra",
        ),
        ("codex", "exec --extra --json --skip-git-repo-check -m M -s workspace-write resume ID -"),
        ("opencode", "run --format json --print-logs --log-level ERROR -m M --session ID --extra"),
        ("omp", "-p --mode json --allow-home --model M --resume ID --extra"),
        (
            "gemini",
            "-o stream-json -m M --resume ID --allowed-tools run_shell_command \
             --approval-mode auto_edit --extra",
        ),
        (
            "cursor",
            "--print --output-format stream-json --model M --resume ID --trust --force --extra",
        ),
        ("zcode", "--json --mode yolo --resume ID --extra --prompt hello"),
        ("devin", "acp --model M --extra"),
        ("acp", "--extra"),
    ] {
        let recipe = Recipe {
            model: (harness != "zcode").then(|| "M".into()),
            args: words("--extra"),
            launch_args: words("wrapped"),
            ..with_access(harness, Access::Coding)
        };
        let resumed = command_line(&recipe, Some(&session(harness, "ID")));
        assert_eq!(resumed, format!("wrapped {expected}"));
    }
}

#[test]
fn read_only_and_full_have_flags_of_their_own() {
    use Access::{Full, ReadOnly};
    for (harness, access, flags) in [
        (
            "claude",
            ReadOnly,
            "--permission-mode dontAsk --tools Read,Grep,Glob --strict-mcp-config",
        ),
        ("claude", Full, "--permission-mode bypassPermissions"),
        ("codex", ReadOnly, "-s read-only"),
        ("codex", Full, "-s danger-full-access"),
        ("opencode", Full, "--auto"),
        ("omp", ReadOnly, "--tools read,grep,glob --approval-mode always-ask"),
        ("omp", Full, "--approval-mode yolo"),
        ("gemini", Full, "--approval-mode yolo"),
        ("cursor", ReadOnly, "--mode ask --trust"),
        ("cursor", Full, "--trust --force"),
        ("zcode", Full, "--mode yolo"),
        ("hermes", Full, "--yolo"),
    ] {
        let limited = command_line(&with_access(harness, access), None);
        assert!(limited.contains(flags), "{limited}");
        assert_eq!(limited.replace(&format!(" {flags}"), ""), command_line(&recipe(harness), None));
    }
}

#[test]
fn some_settings_travel_in_the_environment() {
    let env = launch(&with_access("opencode", Access::ReadOnly), None).invocation.env;
    let config: Value = serde_json::from_str(&env[0].1).unwrap();
    assert_eq!(env[0].0, "OPENCODE_CONFIG_CONTENT");
    assert_eq!(config["permission"], json!({"bash": "deny", "edit": "deny", "task": "deny"}));
}

#[test]
fn the_users_own_inline_config_is_kept_and_a_broken_one_is_refused() {
    let with = |theirs: &str| {
        let mut invocation = launch(&with_access("opencode", Access::ReadOnly), None).invocation;
        invocation.merge_inherited(&|_| Some(theirs.into())).map(|()| invocation.env.remove(0).1)
    };
    let config =
        with("\u{feff}{\"model\": \"m\", /* all */ \"permission\": \"ask\",}\r\n").unwrap();
    assert!(
        config.starts_with(r#"{"model":"m","permission":{"*":"ask","bash":"deny","#),
        "{config}"
    );
    for broken in [r#""secret""#, r#"{"key": secret}"#] {
        let message = with(broken).unwrap_err().message;
        assert!(
            message.contains("OPENCODE_CONFIG_CONTENT") && !message.contains("secret"),
            "{message}"
        );
    }
}

#[test]
fn an_access_level_that_cannot_be_enforced_is_refused() {
    use Access::{Coding, Full, ReadOnly};
    let printing = |access| Recipe { args: words("-p"), ..with_access("devin", access) };
    let mut refused = vec![printing(ReadOnly), printing(Coding)];
    refused
        .extend(["gemini", "acp", "devin", "hermes", "zcode"].map(|it| with_access(it, ReadOnly)));
    for harness in ["openclaw", "mine"] {
        refused.extend([ReadOnly, Coding, Full].map(|access| with_access(harness, access)));
    }
    for recipe in &refused {
        assert_eq!(refusal(recipe), "access_unenforceable", "{recipe:?}");
        let stored = start_version(&TurnRequest::new(recipe, "hello", None), "");
        assert_eq!(stored.unwrap_err().code, FailureCode::SpawnFailed);
    }
    assert_eq!(command_line(&printing(Full), None), "--permission-mode bypass -p -- hello");
}

#[test]
fn only_a_sandboxed_codex_is_given_the_mcp_server() {
    let is_served =
        |recipe| !crate::with_mcp_server(recipe, "/bin/agentctl", &|_| None).args.is_empty();
    assert!(is_served(recipe("codex")) && is_served(with_access("codex", Access::ReadOnly)));
    assert!(!is_served(with_access("codex", Access::Full)) && !is_served(recipe("claude")));
}

#[test]
fn extra_arguments_cannot_break_the_protocol_or_choose_the_session() {
    for (harness, args) in [
        ("claude", "--output-format=text"),
        ("claude", "--effort high --resume other"),
        ("claude", "-rother"),
        ("codex", "resume --last"),
        ("codex", "--"),
        ("opencode", "--attach http://localhost:1"),
        ("omp", "--no-session"),
        ("gemini", "-o json"),
        ("cursor", "--continue"),
        ("zcode", "--prompt other"),
    ] {
        assert_eq!(refusal(&with_args(harness, args)), "native_argument_reserved", "{args}");
    }
    assert!(vet(&with_args("claude", "--resume-like --effort high")).is_ok());
}

#[test]
fn extra_arguments_may_set_model_and_permissions_only_where_agentctl_does_not() {
    let free = with_args("claude", "--model opus --dangerously-skip-permissions");
    assert!(vet(&free).is_ok());
    let with_model = Recipe { model: Some("sonnet".into()), ..free.clone() };
    assert_eq!(refusal(&with_model), "native_argument_reserved");
    let with_access = Recipe { access: Some(Access::ReadOnly), ..free };
    assert_eq!(refusal(&with_access), "native_argument_reserved");
}

#[test]
fn a_model_cannot_pass_for_a_flag() {
    for model in ["--yolo", "", "a\nb"] {
        let recipe = Recipe { model: Some(model.into()), ..recipe("gemini") };
        assert_eq!(refusal(&recipe), "model_invalid");
    }
}

#[test]
fn a_prompt_in_argv_stays_text_or_fails_clearly() {
    for (recipe, ending) in [
        (recipe("zcode"), "--prompt=--force"),
        (recipe("hermes"), "-q=--force"),
        (with_args("devin", "--print"), "-- --force"),
    ] {
        let start = |prompt: &str| start_version(&TurnRequest::new(&recipe, prompt, None), "");
        assert!(start("--force").unwrap().invocation.args.ends_with(&words(ending)));
        assert!(start(&"x".repeat(MAX_ARGUMENT_BYTES)).is_ok());
        assert!(
            start(&"x".repeat(MAX_ARGUMENT_BYTES + 1)).unwrap_err().message.contains("128 KiB")
        );
        assert!(start("a\0b").unwrap_err().message.contains("NUL"));
    }
}

#[test]
fn a_declared_harness_fills_its_placeholders_once() {
    let recipe = Recipe {
        model: Some("{session}".into()),
        args: words("{model}"),
        launch_args: words("new --model={model}"),
        resume_args: Some(words("again {session}/{model}")),
        ..recipe("mine")
    };
    assert_eq!(command_line(&recipe, None), "new --model={session} {model}");
    let resumed = command_line(&recipe, Some(&session("mine", "{model}")));
    assert_eq!(resumed, "again {model}/{session} {model}");
}

#[test]
fn placeholders_and_values_must_match() {
    for recipe in [
        Recipe { resume_args: Some(words("--continue")), ..declared() },
        Recipe { launch_args: words("{session}"), ..declared() },
        Recipe { launch_args: words("{model}"), ..declared() },
        Recipe { model: Some("M".into()), launch_args: words("{model}"), ..declared() },
        Recipe { launch_args: words("{model}"), ..recipe("acp") },
    ] {
        assert_eq!(refusal(&recipe), "placeholder_mismatch", "{recipe:?}");
    }
}

#[test]
fn run_detects_a_known_cli_only_with_its_structured_output() {
    for (command, adapter) in [
        ("/opt/bin/claude -p --output-format stream-json --verbose", "claude"),
        ("claude --output-format=stream-json", "claude"),
        ("codex exec --json -", "codex"),
        ("opencode2 run --format json", "opencode"),
        ("omp -p --mode json", "omp"),
        ("gemini -o stream-json", "gemini"),
        ("cursor-agent --print --output-format stream-json", "cursor"),
        ("zcode --json --prompt hi", "zcode"),
        ("hermes chat -Q -q hi", "hermes"),
        ("openclaw agent exec --json", "openclaw"),
        ("openclaw agent --local --json", "openclaw"),
        ("devin -p -- hi", "devin"),
        ("claude -p hi", "process"),
        ("claude -p -- --output-format stream-json", "process"),
        ("codex mcp list --json", "process"),
        ("devin acp", "process"),
        ("echo claude --output-format stream-json", "process"),
        ("", "process"),
    ] {
        let argv: Vec<OsString> = command.split_whitespace().map(OsString::from).collect();
        assert_eq!(detect(&argv).as_str(), adapter, "{command}");
        assert!(run_adapters().any(|listed| listed == adapter));
    }
}

#[test]
fn acp_and_declared_harnesses_have_no_default_program_and_cannot_serve_run() {
    assert_eq!(default_program(&name("cursor")), Some("cursor-agent"));
    for harness in [name("acp"), name("mine")] {
        assert_eq!(default_program(&harness), None);
        assert!(driver(&harness).is_none());
    }
}
