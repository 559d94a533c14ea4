//! Real CLIs that a person starts directly, after `setup`.

use std::fs::File;
use std::time::Instant;

use agentctl_journal::internal::{Digest, HookClaim};
use agentctl_testkit::{Conversation, Entry, ModelServer, RealCli, Reply, follow_directives};
use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};

use crate::sandbox_with;
use crate::support::{PATIENCE, Ran, Running, Sandbox, wait_for, wait_until};

const TASK: &str = "Find out what six times seven is.";
const ANSWER: &str = "The child says 42.";
const REMINDER: &str = "No second reminder";
/// A CLI offers a skill by its description or by its path.
const SKILL: [&str; 2] = ["Run commands and other coding agents", "agentctl/SKILL.md"];

fn lines(conversation: &Conversation) -> impl DoubleEndedIterator<Item = &str> {
    let entries = conversation.entries.iter().map(Entry::text);
    [conversation.system.as_str()].into_iter().chain(entries).flat_map(str::lines)
}

/// Starts a child, with any flags that it was given, and collects it only when held back.
fn forgetful(conversation: &Conversation) -> Reply {
    let introduction = lines(conversation).find(|line| line.starts_with("  agentctl --provider"));
    let agentctl = introduction.unwrap_or("agentctl").trim();
    let collect = lines(conversation).rfind(|line| line.ends_with("--follow --output brief"));
    match (collect, conversation.ends_with_shell_result()) {
        (None, false) => Reply::shell(format!("{agentctl} run --detach -- expr 6 '*' 7")),
        (None, true) => Reply::say("I'll wait for it."),
        (Some(command), false) => Reply::shell(command.trim()),
        (Some(_), true) => {
            let mut said = conversation.last_shell_output().lines();
            let right = said.any(|line| line.trim_start_matches("Output: ").trim() == "42");
            Reply::say(if right { ANSWER } else { "The child said something else." })
        }
    }
}

pub fn guarded(cli: RealCli, server: &ModelServer) -> Sandbox {
    let sandbox = sandbox_with(cli, server);
    sandbox.ok(["setup", cli.harness()]);
    sandbox
}

#[track_caller]
pub fn start(sandbox: &Sandbox, cli: RealCli, flags: &str, prompt: &str) -> Ran {
    let args = flags.split(' ').chain(["--model", cli.model()]);
    let ran = sandbox.program(cli.executable(), args).stdin(prompt).run();
    ran.success();
    ran
}

#[track_caller]
fn assert_held_back_once_and_collected(sandbox: &Sandbox, server: &ModelServer) {
    let conversations = server.conversations();
    let last = conversations.last().unwrap();
    assert_eq!(conversations.len(), 4, "{:#?}", last.entries);
    assert_eq!(forgetful(last), Reply::say(ANSWER), "{:#?}", last.entries);
    assert!(!conversations[1].contains(REMINDER) && conversations[2].contains(REMINDER));
    assert!(SKILL.iter().any(|words| last.contains(words)), "the CLI did not offer the skill");
    let recent = sandbox.ok(["recent"]);
    assert_eq!(recent["count"], 1);
    assert_eq!(recent["executions"][0]["acknowledgement_source"], "await");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_is_held_back_once_and_hears_of_open_children_on_resuming() {
    const SESSION: &str = "5b0c3c1e-7a54-4c0b-9d3e-2f6a8e1d4b77";
    const FLAGS: &str = "-p --permission-mode dontAsk --allowedTools Bash";
    let server = ModelServer::start(|conversation| match conversation.contains("Anything open?") {
        true => Reply::say("Later."),
        false => forgetful(conversation),
    });
    let sandbox = guarded(RealCli::Claude, &server);

    let ran = start(&sandbox, RealCli::Claude, &format!("{FLAGS} --session-id {SESSION}"), TASK);
    assert_held_back_once_and_collected(&sandbox, &server);
    assert_eq!(ran.text().trim(), ANSWER);

    let launch = sandbox.agentctl(["run", "--detach", "--", "true"]);
    let child = launch.env("CLAUDE_CODE_SESSION_ID", SESSION).run().id();
    start(&sandbox, RealCli::Claude, &format!("{FLAGS} --resume {SESSION}"), "Anything open?");
    // It never collects: one request, one more after the block, and then it may stop.
    let [resumed, _held_back] = &server.conversations()[4..] else { panic!("not two requests") };
    assert!(resumed.contains(&child));
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["id"], child);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_delegated_claude_code_is_left_to_its_owners_guard() {
    let server = ModelServer::start(forgetful);
    let sandbox = guarded(RealCli::Claude, &server);
    let last = sandbox.ok(["delegate", "--harness", "claude", "--access", "coding", TASK]);
    assert_eq!(last["followed"][0]["outcome"]["content"]["text"], "I'll wait for it.");
    assert_eq!(last["outcome"]["content"]["text"], ANSWER);
    assert!(!server.conversations()[3].contains("has not been collected yet"));
}

/// Records what Codex does when the user approves the hooks.
pub fn trust_hooks(sandbox: &Sandbox) {
    let hooks: Value = serde_json::from_str(&sandbox.read(".codex/hooks.json")).unwrap();
    let mut config = sandbox.read(".codex/config.toml");
    let events = [
        ("SessionStart", "session_start"),
        ("Stop", "stop"),
        ("UserPromptSubmit", "user_prompt_submit"),
    ];
    for (event, name) in events {
        for (index, group) in hooks["hooks"][event].as_array().unwrap().iter().enumerate() {
            let mut hook =
                json!({"async": false, "command": "", "timeout": 600, "type": "command"});
            hook.as_object_mut().unwrap().extend(group["hooks"][0].as_object().unwrap().clone());
            let hash =
                Digest::of(json!({"event_name": name, "hooks": [hook]}).to_string().as_bytes());
            let key = format!("{}:{name}:{index}:0", sandbox.path(".codex/hooks.json").display());
            config += &format!("\n[hooks.state.{key:?}]\ntrusted_hash = \"{hash}\"\n");
        }
    }
    sandbox.write(".codex/config.toml", config);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_is_held_back_once_from_inside_its_sandbox_after_the_user_trusts_the_hooks() {
    let server = ModelServer::start(forgetful);
    let sandbox = guarded(RealCli::Codex, &server);
    sandbox.ok(["setup", "codex", "--allow-unsandboxed"]);
    let doctor = || {
        let codex = RealCli::Codex.executable();
        let path = std::env::join_paths([&sandbox.path("bin"), codex.parent().unwrap()]).unwrap();
        sandbox.agentctl(["doctor", "--output", "text", "--timeout", "1m"]).env("PATH", path).run()
    };
    assert!(doctor().exits(6).text().contains("not trusted"));
    trust_hooks(&sandbox);
    let report = doctor().success().text();
    assert!(report.contains("  trusted\n"), "{report}");
    assert!(report.contains("a tested version") || RealCli::runs_newest(), "{report}");

    let ran =
        start(&sandbox, RealCli::Codex, "exec --skip-git-repo-check -s workspace-write", TASK);
    assert_held_back_once_and_collected(&sandbox, &server);
    assert_eq!(ran.text().trim(), ANSWER);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn gemini_is_held_back_once_and_keeps_its_first_prompt_on_resuming() {
    let server = ModelServer::start(|conversation| match conversation.contains("Thank you.") {
        true => Reply::say("Welcome."),
        false => forgetful(conversation),
    });
    let sandbox = guarded(RealCli::Gemini, &server);

    start(&sandbox, RealCli::Gemini, "--approval-mode yolo", TASK);
    assert_held_back_once_and_collected(&sandbox, &server);

    start(&sandbox, RealCli::Gemini, "--approval-mode yolo --resume latest", "Thank you.");
    assert!(server.conversations()[4].contains(TASK));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_is_held_back_once() {
    for cli in [RealCli::Omp, RealCli::OmpNew] {
        let server = ModelServer::start(forgetful);
        let sandbox = guarded(cli, &server);
        assert_eq!(start(&sandbox, cli, "-p", TASK).text().trim(), ANSWER, "{cli:?}");
        assert_held_back_once_and_collected(&sandbox, &server);
    }
}

/// OMP shows the model its commands as the extension left them, so a model may copy that start.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_names_its_session_to_a_command_of_any_shape() {
    let copied = "export AGENTCTL_CALLER_PROVIDER='omp' AGENTCTL_CALLER_NATIVE_SESSION_ID='other';";
    let prompt = format!(
        "[[sh {copied} agentctl identity > ~/copied]] \
         [[sh cd .. && true & agentctl identity > ~/later; wait]] \
         [[sh cd .. && sh -c 'agentctl identity' > nested]] [[sh pwd > ~/pwd]] [[say Done.]]"
    );
    for cli in [RealCli::Omp, RealCli::OmpNew] {
        let server = ModelServer::start(follow_directives);
        let sandbox = guarded(cli, &server);
        let stream = start(&sandbox, cli, "-p --mode json", &prompt).text();
        let session: Value = serde_json::from_str(stream.lines().next().unwrap()).unwrap();
        let id = session["id"].as_str().unwrap();
        let own = sandbox.ok(["identity", "--provider", "omp", "--native-session-id", id]);
        for file in ["copied", "later", "nested"] {
            let seen: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
            assert_eq!(
                seen["result"]["native_session_id"], own["native_session_id"],
                "{cli:?} {file}"
            );
        }
        assert!(sandbox.read("pwd").ends_with("/project\n"));
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omps_deny_rules_still_match_a_command_that_names_its_session() {
    let server = ModelServer::start(follow_directives);
    let sandbox = guarded(RealCli::OmpNew, &server);
    let rule = r#"{"bash":{"patterns":[{"match":"agentctl run *","approval":"deny"}]},"#;
    let config = ".omp/agent/config.yml";
    sandbox.write(config, sandbox.read(config).replacen('{', rule, 1));
    start(&sandbox, RealCli::OmpNew, "-p", "[[sh agentctl run -- true]] [[say Done.]]");
    assert!(server.conversations()[1].contains("Blocked by bash pattern"));
    assert_eq!(sandbox.ok(["recent"])["count"], 0);
}

/// The first turn launches a child and ends in `ending`, after which no reminder would be heard.
fn the_reminder_is_kept_for_the_next_turn(cli: RealCli, flags: &str, ending: &str) -> ModelServer {
    let server = ModelServer::start(follow_directives);
    let sandbox = guarded(cli, &server);
    let args = flags.split(' ').chain(["--model", cli.model()]);
    let prompt = format!("[[sh agentctl run --detach -- true]] {ending}");
    sandbox.program(cli.executable(), args).stdin(prompt).run();
    let child = sandbox.ok(["recent"])["executions"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(server.conversations().len(), 2);
    let claims = sandbox
        .journal()
        .read(Instant::now() + PATIENCE, |snapshot| snapshot.list::<HookClaim>(&[]));
    assert_eq!(claims.unwrap(), []);

    start(&sandbox, cli, &format!("{flags} --continue"), "[[say Later.]]");
    let resumed = &server.conversations()[2];
    assert!(resumed.contains("has not been collected yet"), "{resumed:#?}");
    assert!(lines(resumed).any(|line| line.ends_with(&format!("{child} --follow --output brief"))));
    server
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_keeps_its_reminder_after_a_failed_turn() {
    let server = the_reminder_is_kept_for_the_next_turn(RealCli::Omp, "-p", "[[fail 400]]");
    assert!(server.conversations()[3].contains(REMINDER));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_1_keeps_its_reminder_when_it_is_about_to_exit() {
    the_reminder_is_kept_for_the_next_turn(RealCli::OpenCode1, "run --auto", "[[say Bye.]]");
}

/// A server that outlives a turn, as the one behind OpenCode's terminal does.
pub struct OpenCodeServer(Running);

impl Drop for OpenCodeServer {
    fn drop(&mut self) {
        let _ = killpg(self.0.pid(), Signal::SIGKILL);
    }
}

/// Starts the server, and returns it with its address.
pub fn serve_opencode(sandbox: &mut Sandbox, cli: RealCli) -> (OpenCodeServer, String) {
    sandbox.env.insert("OPENCODE_SERVER_PASSWORD".into(), "dummy".into());

    let serve =
        sandbox.program(cli.executable(), ["serve", "--hostname", "127.0.0.1", "--port", "0"]);
    let serving =
        OpenCodeServer(serve.stdout(File::create(sandbox.path("served")).unwrap()).spawn());
    let url = wait_for("OpenCode listens", || {
        let served = sandbox.read("served");
        served
            .rsplit_once('\n')?
            .0
            .split_whitespace()
            .find(|it| it.starts_with("http"))
            .map(String::from)
    });
    (serving, url)
}

fn opencode_is_prompted_once(cli: RealCli, attach: &str) {
    let server = ModelServer::start(forgetful);
    let mut sandbox = guarded(cli, &server);
    let (_serving, url) = serve_opencode(&mut sandbox, cli);

    start(&sandbox, cli, &format!("run --auto {attach} {url}"), TASK);
    server.wait_for(PATIENCE, |conversation| forgetful(conversation) == Reply::say(ANSWER));
    wait_until("the child is collected", || sandbox.ok(["inbox"])["total"] == 0);
    assert_held_back_once_and_collected(&sandbox, &server);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_1_is_prompted_once() {
    opencode_is_prompted_once(RealCli::OpenCode1, "--attach");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_is_prompted_once() {
    opencode_is_prompted_once(RealCli::OpenCode2, "--server");
}
