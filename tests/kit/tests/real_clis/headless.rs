//! Each real CLI, started without a terminal, does what the scripted model says.

use std::fs::{self, File};
use std::process::Command;

use agentctl_testkit::{Entry, ModelServer, RealCli, Reply, follow_directives, long_text};

use crate::Home;

const PROMPT: &str = "Multiply six by seven.";
const COMMAND: &str = "echo product=$((6 * 7))";

const CLAUDE: &str = "-p --permission-mode dontAsk --allowedTools Bash";
const CODEX: &str = "exec --skip-git-repo-check -s danger-full-access";

/// Returns what the CLI printed.
fn run(cli: RealCli, arguments: &str, server: &ModelServer, prompt: &str) -> String {
    let home = Home::new(cli, server);
    let prompt_file = home.path().join("prompt");
    fs::write(&prompt_file, prompt).unwrap();
    let output = Command::new("timeout")
        .args(["--kill-after=5", "120"])
        .arg(cli.executable())
        .args(arguments.split(' '))
        .args(["--model", cli.model()])
        .env_clear()
        .envs(&home.variables)
        .current_dir(home.project())
        .stdin(File::open(prompt_file).unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn runs_a_command_then_answers(cli: RealCli, arguments: &str) {
    let server = ModelServer::start(|conversation| match conversation.steps_since_last_user() {
        0 => Reply::say_then_shell("Let me see.", COMMAND),
        _ => Reply::say("It is forty-two."),
    });
    let printed = run(cli, arguments, &server, PROMPT);

    assert!(printed.contains("It is forty-two."), "{printed}");
    let [_, second] = &server.conversations()[..] else { panic!("expected two requests") };
    assert_eq!(second.user_texts().map(str::trim).collect::<Vec<_>>(), [PROMPT]);
    assert!(second.entries.contains(&Entry::ShellCall(COMMAND.into())), "{:#?}", second.entries);
    assert!(second.ends_with_shell_result(), "{:#?}", second.entries);
    assert!(second.last_shell_output().contains("product=42"), "{:#?}", second.entries);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude() {
    runs_a_command_then_answers(RealCli::Claude, CLAUDE);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex() {
    runs_a_command_then_answers(RealCli::Codex, CODEX);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode1() {
    runs_a_command_then_answers(RealCli::OpenCode1, "run");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode2() {
    runs_a_command_then_answers(RealCli::OpenCode2, "run --standalone");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp() {
    runs_a_command_then_answers(RealCli::Omp, "-p");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn gemini() {
    runs_a_command_then_answers(RealCli::Gemini, "-o stream-json --approval-mode yolo");
}

fn waits_for_a_subagent_that_runs_a_command(cli: RealCli, arguments: &str) {
    let server = ModelServer::start(follow_directives);
    let script = format!("[[sh {COMMAND}]] [[say Multiplied.]]");
    let printed =
        run(cli, arguments, &server, &format!("[[subagent {script}]] [[long 60000 End.]]"));

    let (subagent, parent): (Vec<_>, Vec<_>) = (server.conversations().into_iter())
        .partition(|conversation| conversation.last_user_text().trim() == script);
    let (subagent, parent) = (subagent.last().unwrap(), parent.last().unwrap());
    assert!(subagent.last_shell_output().contains("product=42"), "{:#?}", subagent.entries);
    assert!(parent.tool_results().any(|it| it.contains("Multiplied.")), "{:#?}", parent.entries);
    assert_eq!(parent.shell_outputs().count(), 0);
    assert!(printed.trim() == long_text(60_000, "End."), "{printed:.1000}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_waits_for_a_subagent() {
    waits_for_a_subagent_that_runs_a_command(RealCli::Claude, CLAUDE);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_waits_for_a_subagent() {
    waits_for_a_subagent_that_runs_a_command(RealCli::Codex, CODEX);
}
