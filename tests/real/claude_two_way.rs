//! Claude Code's two routes, and the wait for its background shells.

use agentctl_testkit::{ModelServer, RealCli, follow_directives};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::sandbox_with;
use crate::support::{Ran, Sandbox, is_running, wait_for, wait_until};

/// A dev server. Like a gate, it ends when the test's home is removed.
pub const SERVE: &str = r#"exec python3 -c '
import os, socket, time
home = os.environ["HOME"]
server = socket.create_server(("127.0.0.1", 0))
open(home + "/project/listening.open", "w")
while os.path.isdir(home): time.sleep(0.1)'"#;
pub const START_SERVER: &str = "[[bg serve]] [[sh gate project/listening]]";

struct Claude {
    sandbox: Sandbox,
    server: ModelServer,
}

impl Claude {
    fn new() -> Self {
        let server = ModelServer::start(follow_directives);
        let sandbox = sandbox_with(RealCli::Claude, &server);
        sandbox.script("serve", SERVE);
        Self { sandbox, server }
    }

    fn delegate(&self, rest: &[&str]) -> Ran {
        let flags = ["delegate", "--harness", "claude", "--model", "sonnet", "--access", "coding"];
        self.sandbox.run([&flags, rest].concat())
    }

    /// Puts a script ahead of the real CLI on `PATH`, which `body` calls as `$real`.
    fn wrap(&self, body: &str) {
        let real = RealCli::Claude.executable();
        let start = format!("real='{}'\necho \"$*\" >> ~/calls", real.display());
        self.sandbox.script("claude", &format!("{start}\n{body}"));
    }

    /// The arguments of each run of that script.
    fn calls(&self) -> Vec<String> {
        self.sandbox.read("calls").lines().map(String::from).collect()
    }

    fn wait_until_it_awaits(&self, id: &str, line: &str) {
        let activity = format!("waiting for its background work: {line}");
        wait_until(&activity, || self.sandbox.ok(["status", id])["activity"] == activity);
    }

    fn last_request_has(&self, text: &str) -> bool {
        self.server.conversations().last().unwrap().contains(text)
    }

    fn job_pid(&self) -> Pid {
        wait_for("the job starts", || {
            self.sandbox.read("job.pid").trim().parse().ok().map(Pid::from_raw)
        })
    }
}

const HANDS_OVER: &str = r#"exec "$real" "$@""#;
const READS_STDIN_FIRST: &str = r#"cat > ~/prompt; "$real" "$@" < ~/prompt"#;

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_failing_shell_is_waited_for_with_no_request_and_its_failure_reaches_the_model() {
    let claude @ Claude { sandbox, server } = &Claude::new();
    let prompt = format!("{START_SERVER} [[bg gate end; exit 37]] [[say Started.]] [[say Red.]]");
    let id = claude.delegate(&["--detach", &prompt]).id();

    claude.wait_until_it_awaits(&id, "gate end; exit 37");
    assert_eq!(sandbox.ok(["status", &id])["state"], "running");
    assert_eq!(server.request_count(), 4);
    sandbox.open("end");

    let ended = sandbox.ok(["await", &id, "--strict"]);
    assert_eq!(server.request_count(), 5);
    assert!(claude.last_request_has("exit code 37"));
    assert_eq!(answer(&ended), "Started.\n\nRed.");
    assert_eq!(ended["outcome"]["usage"]["input_tokens"], 500);
    assert_eq!(ended["outcome"]["left_running"][0]["command"], "serve");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_dev_server_delays_nothing_and_passes_strict_on_either_route() {
    for (wrapper, line) in
        [(None, "serve"), (None, "exec serve"), (Some(READS_STDIN_FIRST), "serve")]
    {
        let claude = Claude::new();
        wrapper.inspect(|body| claude.wrap(body));
        let prompt = format!("[[bg {line}]] [[sh gate project/listening]] [[say Up.]]");

        let ended = claude.delegate(&["--strict", "--require-collected", &prompt]).result();

        assert_eq!((answer(&ended), claude.server.request_count()), (&json!("Up."), 3));
        let left = &ended["outcome"]["left_running"];
        let pid = left[0]["pid"].as_i64().expect("the server is listed");
        assert_eq!(left, &json!([{"command": line, "pid": pid, "ended_with_cli": true}]));
        wait_until("the server ends", || !is_running(Pid::from_raw(pid as i32)));
        if wrapper.is_none() {
            assert_eq!(ended["outcome"]["native_exit_code"], 0, "it was not asked to exit");
        }
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn the_limit_stops_a_shell_and_names_it_and_the_session_goes_on() {
    let claude @ Claude { sandbox, server } = &Claude::new();
    sandbox.hold_for("1s");
    sandbox.script("job", "echo $$ > ~/job.pid; gate never");

    let turn =
        claude.delegate(&["--strict", &format!("{START_SERVER} [[bg job]] [[say Started.]]")]);

    let ended = &turn.error(10, "native_work_abandoned")["details"];
    assert_eq!((answer(ended), server.request_count()), (&json!("Started."), 4));
    // An ID may have a word such as "observe" in it.
    let warnings = turn.json["warnings"].to_string().replace(ended["id"].as_str().unwrap(), "");
    assert!(warnings.contains("job") && !warnings.contains("serve"), "{warnings}");
    wait_until("the job ends", || !is_running(claude.job_pid()));
    let next = sandbox.ok(["continue", ended["id"].as_str().unwrap(), "--strict", "[[say Back.]]"]);
    assert_eq!(answer(&next), "Back.");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_cancel_ends_the_wait_and_the_shell() {
    let claude @ Claude { sandbox, .. } = &Claude::new();
    sandbox.script("job", "echo $$ > ~/job.pid; gate never");
    let id = claude.delegate(&["--detach", "[[bg job]] [[say Started.]]"]).id();
    claude.wait_until_it_awaits(&id, "job");

    sandbox.ok(["cancel", &id]);

    sandbox.wait_for_state(&id, "cancelled");
    wait_until("the job ends", || !is_running(claude.job_pid()));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_resume_that_begins_with_an_empty_result_still_gets_its_answer() {
    let claude @ Claude { sandbox, .. } = &Claude::new();
    sandbox.hold_for("0s");
    // A subagent that was stopped is what the next process first reports.
    let id = claude.delegate(&["[[spawn [[hang]]]] [[say Started.]]"]).id();

    let next = sandbox.ok(["continue", &id, "--strict", "[[say Back.]]"]);

    assert_eq!(answer(&next), "Back.");
    assert!(claude.last_request_has("<task-notification>"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_users_prompt_means_the_same_on_both_routes() {
    for wrapper in [HANDS_OVER, READS_STDIN_FIRST] {
        let claude @ Claude { sandbox, .. } = &Claude::new();
        claude.wrap(wrapper);
        sandbox.write("project/note.txt", "the note's text");
        sandbox.write("project/.claude/commands/greet.md", "Greet $ARGUMENTS warmly.");

        claude.delegate(&["Read @note.txt now."]).success();
        assert!(claude.last_request_has("the note's text"), "{wrapper}");
        claude.delegate(&["/greet Ada"]).success();
        assert!(claude.last_request_has("Greet Ada warmly."), "{wrapper}");
        claude.delegate(&["Go.", "--", "--max-turns", "3", "An operand."]).success();
        assert!(claude.last_request_has("An operand."), "{wrapper}");
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_session_of_either_route_resumes_on_the_other() {
    let claude @ Claude { sandbox, .. } = &Claude::new();
    let too_old = format!("[ \"$1\" = --version ] && echo 2.0.0 && exit\n{HANDS_OVER}");
    claude.wrap(&too_old);
    let id = claude.delegate(&["Remember the walrus."]).id();
    claude.wrap(HANDS_OVER);
    sandbox.ok(["continue", &id, "--strict", "Remember the otter."]);
    claude.wrap(READS_STDIN_FIRST);
    sandbox.ok(["continue", &id, "--latest", "--strict", "Go on."]);

    assert!(claude.last_request_has("walrus") && claude.last_request_has("otter"));
    let kind = |call: &String| match call.as_str() {
        "--version" => "probe",
        call if call.contains("--input-format stream-json") => "two-way",
        _ => "one-way",
    };
    let kinds: Vec<_> = claude.calls().iter().map(kind).collect();
    assert_eq!(kinds, ["probe", "one-way", "probe", "two-way", "one-way"]);
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn the_relays_in_its_sandbox_make_no_command_a_server() {
    let claude @ Claude { sandbox, .. } = &Claude::new();
    let settings = json!({"sandbox": {"enabled": true, "failIfUnavailable": true}});
    sandbox.write("project/.claude/settings.json", settings.to_string());
    let prompt = format!("[[bg gate end; exit 37]] {START_SERVER} [[say Started.]] [[say Red.]]");
    let id = claude.delegate(&["--detach", &prompt]).id();

    claude.wait_until_it_awaits(&id, "gate end; exit 37");
    sandbox.open("end");

    let ended = sandbox.ok(["await", &id, "--strict"]);
    assert!(claude.last_request_has("exit code 37"));
    assert_eq!(ended["outcome"]["left_running"][0]["command"], "serve");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn another_claude_code_in_the_background_is_no_server() {
    let claude @ Claude { sandbox, .. } = &Claude::new();
    let task = "[[sh touch ~/asked.open; gate end]]";
    sandbox.script("ask", &format!("echo '{task}' | claude -p --allowedTools Bash"));
    let id = claude.delegate(&["--detach", "[[bg ask]] [[sh gate asked]] [[say Asked.]]"]).id();

    claude.wait_until_it_awaits(&id, "ask");
    sandbox.open("end");

    sandbox.ok(["await", &id, "--strict"]);
    assert!(claude.last_request_has("exit code 0"));
}
