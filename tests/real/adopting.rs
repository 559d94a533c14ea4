//! What a model leaves running when it has never heard of agentctl. `docs/performance.md` has the
//! counts of model requests.

use std::fs;
use std::thread;
use std::time::Duration;

use agentctl_testkit::{
    Conversation, ModelServer, RealCli, Reply, follow_directives, processes_in,
};
use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::collecting::{automatic_prompt, collect_as_told};
use crate::sandbox_with;
use crate::support::{Sandbox, column, wait_for};

/// The job puts this together, so no prompt or command line holds it.
const FAILURE: &str = "42 tests failed";
/// How long the job goes on after the turn.
const JOB_TIME: Duration = Duration::from_secs(5);

/// Plays the task. In the automatic turn it does as it is told, and reports what it has been shown.
fn report_failures(conversation: &Conversation) -> Reply {
    let Some(prompt) = automatic_prompt(conversation) else {
        return follow_directives(conversation);
    };
    match conversation.steps_since_last_user() {
        0 => collect_as_told(prompt),
        _ if conversation.tool_results().any(|it| it.contains(FAILURE)) => Reply::say(FAILURE),
        _ => Reply::say("Nothing was shown."),
    }
}

struct Agent {
    cli: RealCli,
    sandbox: Sandbox,
    server: ModelServer,
}

impl Agent {
    fn new(cli: RealCli) -> Self {
        let server = ModelServer::start(report_failures);
        let sandbox = sandbox_with(cli, &server);
        fs::remove_file(sandbox.path("bin/agentctl")).unwrap();
        let job = r#"touch "$HOME/started.open"; gate end; echo $((6 * 7)) tests failed; exit 3"#;
        sandbox.script("run-tests", job);
        Self { cli, sandbox, server }
    }

    /// The arguments of a strict launch whose commands run in no sandbox.
    fn delegate<'a>(&self, task: &'a str) -> Vec<&'a str> {
        let access = if self.cli == RealCli::Codex { "full" } else { "coding" };
        [&self.delegate_with_no_access(task)[..], &["--access", access]].concat()
    }

    fn delegate_with_no_access<'a>(&self, task: &'a str) -> Vec<&'a str> {
        let Self { cli, .. } = self;
        vec!["delegate", task, "--strict", "--harness", cli.harness(), "--model", cli.model()]
    }

    /// A task in which the model starts `job` in the background, runs `then` and says that it is done.
    /// Codex kills a job that stays in the command's process group.
    fn task_that_leaves(&self, job: &str, then: &str) -> String {
        let detach = if self.cli == RealCli::Codex { "setsid nohup" } else { "nohup" };
        format!("[[sh {detach} {job} > job.log 2>&1 & {then}]] [[say All done.]]")
    }

    fn task_that_leaves_tests(&self) -> String {
        self.task_that_leaves("run-tests", "gate started")
    }

    fn executions(&self) -> Vec<Value> {
        self.sandbox.ok(["recent"])["executions"].as_array().unwrap().clone()
    }

    /// The document of the first turn, once that has ended.
    fn first_turn(&self) -> Value {
        let oldest = wait_for("the turn is recorded", || self.executions().pop());
        self.sandbox.wait_for_end(oldest["id"].as_str().unwrap())
    }

    fn runs(&self, program: &str) -> bool {
        processes_in(self.sandbox.home()).iter().any(|process| process.command.contains(program))
    }

    /// Runs a task that leaves nothing to wait for, and returns the commands in `left_running`.
    #[track_caller]
    fn run_unheld(&self, task: &str) -> Vec<String> {
        let caller = self.sandbox.agentctl(self.delegate(task)).spawn();
        self.first_turn();
        assert_eq!(self.executions().len(), 1, "{:#?}", self.executions());
        let turn = caller.finish().result();
        assert!(self.server.conversations().iter().all(|it| automatic_prompt(it).is_none()));
        match &turn["outcome"]["left_running"] {
            Value::Null => Vec::new(),
            listed => column(listed, "command"),
        }
    }
}

/// Daemons do not notice that their home has gone.
impl Drop for Agent {
    fn drop(&mut self) {
        for process in processes_in(self.sandbox.home()) {
            let _ = kill(process.pid, Signal::SIGKILL);
        }
    }
}

/// Runs the launch `args`, whose task starts the job.
fn is_waited_for(agent: &Agent, args: &[&str]) {
    let Agent { sandbox, server, .. } = agent;
    let mut caller = sandbox.agentctl(args).spawn();
    let first = agent.first_turn();
    assert!(first["superseded_by"].is_string(), "{first:#}");
    let first_turn = server.request_count();
    // This is the job's work, and not a wait for something to happen.
    thread::sleep(JOB_TIME);
    assert!(!caller.has_ended());
    let before_the_end = server.request_count();
    sandbox.open("end");

    let last = caller.finish().result();

    let counts = [first_turn, before_the_end - first_turn, server.request_count() - before_the_end];
    println!("{:?}: {counts:?}", agent.cli);
    assert_eq!(counts, [2, 0, 2]);
    let told = server.conversations().pop().unwrap();
    let prompt = automatic_prompt(&told).unwrap();
    assert!(prompt.contains("run-tests\" failed with exit status 3"), "{prompt}");
    assert!(!prompt.contains(FAILURE), "{prompt}");
    assert_eq!(last["outcome"]["content"]["text"], FAILURE, "{:#?}", told.since_last_user());
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

fn a_failing_job_is_waited_for(cli: RealCli) {
    let agent = Agent::new(cli);
    is_waited_for(&agent, &agent.delegate(&agent.task_that_leaves_tests()));
}

/// Codex keeps the command running, but would never tell the model how it ended.
mod codex_own_command {
    use super::*;

    /// Returns the IDs of the turn and of the child that it has adopted.
    fn leave_tests(agent: &Agent) -> (String, String) {
        let task = "[[bg run-tests]] [[say All done.]]";
        let flags = ["--harness", "codex", "--model", "mock-model", "--access", "coding"];
        let turn = agent.sandbox.run([&["delegate", task, "--detach"][..], &flags].concat()).id();
        let adopted = || agent.executions().into_iter().find(|it| it["adopted"] == true);
        let child = wait_for("the command is adopted", adopted);
        assert!(child["name"] == "run-tests" && child["parent_execution_id"] == turn, "{child:#}");
        (turn, child["id"].as_str().unwrap().into())
    }

    #[test]
    #[ignore = "needs tests/install-clis and tests/offline"]
    fn is_adopted_and_its_failure_reaches_the_model() {
        let agent = Agent::new(RealCli::Codex);
        let (turn, child) = leave_tests(&agent);
        assert_eq!(agent.server.request_count(), 2);
        agent.sandbox.open("end");

        let last = agent.sandbox.ok(["await", &turn, "--follow", "--strict"]);

        assert_eq!(last["outcome"]["content"]["text"], FAILURE);
        assert_eq!(agent.server.request_count(), 4);
        assert_eq!(agent.sandbox.ok(["result", &child])["outcome"]["native_exit_code"], 3);
    }

    #[test]
    #[ignore = "needs tests/install-clis and tests/offline"]
    fn does_not_delay_the_failure_of_its_turn() {
        let agent = Agent::new(RealCli::Codex);
        let task = "[[bg run-tests]] [[fail 400]]";

        let ran = agent.sandbox.run([
            "delegate",
            task,
            "--harness",
            "codex",
            "--model",
            "mock-model",
            "--access",
            "coding",
        ]);

        assert!(ran.exits(11).text().contains("native_turn_failed"), "{ran:?}");
        assert!(ran.text().contains("native_work_abandoned"), "{ran:?}");
    }

    #[test]
    #[ignore = "needs tests/install-clis and tests/offline"]
    fn can_be_cancelled_by_itself() {
        let agent = Agent::new(RealCli::Codex);
        let (turn, child) = leave_tests(&agent);

        agent.sandbox.ok(["cancel", &child]);

        agent.sandbox.wait_for_state(&child, "cancelled");
        assert_eq!(agent.sandbox.wait_for_end(&turn)["state"], "completed");
        assert!(!agent.runs("run-tests"));
    }

    #[test]
    #[ignore = "needs tests/install-clis and tests/offline"]
    fn is_stopped_and_named_at_the_limit() {
        let agent = Agent::new(RealCli::Codex);
        agent.sandbox.hold_for("1s");
        let (turn, child) = leave_tests(&agent);

        let ran = agent.sandbox.run(["await", &turn, "--follow", "--strict"]);

        ran.error(10, "native_work_abandoned");
        assert_eq!(agent.sandbox.wait_for_end(&child)["state"], "failed");
        assert!(!agent.runs("run-tests"));
    }
}

fn strict_does_not_pass_a_job_that_nobody_saw(cli: RealCli) {
    let agent = Agent::new(cli);
    let no_turn = json!({"delegation": {"child_exit_auto_continue": false}});
    agent.sandbox.config(json!({"profiles": {"default": no_turn}}));

    let ran = agent.sandbox.run(agent.delegate(&agent.task_that_leaves_tests()));

    assert!(ran.exits(10).text().contains("run-tests"), "{ran:?}");
}

fn a_dev_server_delays_nothing(cli: RealCli) {
    let agent = Agent::new(cli);
    // The model waits until the server answers, as it would before it used it.
    agent.sandbox.script("until-up", r#"until [ -S "$1" ]; do sleep 0.1; done"#);
    let task =
        agent.task_that_leaves("socat UNIX-LISTEN:dev.sock,fork STDOUT", "until-up dev.sock");

    let left = agent.run_unheld(&task);

    assert!(agent.runs("UNIX-LISTEN"));
    assert!(left.iter().any(|command| command.contains("socat")), "{left:?}");
}

fn daemons_are_not_adopted(cli: RealCli) {
    let agent = Agent::new(cli);
    // Git has its file monitor only on some systems. The sockets' paths are relative to be short.
    let start = "ssh-agent -a agent.sock
                 tmux -S tmux.sock new-session -d gate never
                 git init -q . && git fsmonitor--daemon start
                 true";
    agent.sandbox.script("start-daemons", start);

    let left = agent.run_unheld("[[sh start-daemons]] [[say They run.]]");

    for daemon in ["ssh-agent", "tmux"] {
        assert!(agent.runs(daemon), "{daemon}: {:#?}", agent.server.conversations().pop());
        assert!(left.iter().any(|command| command.contains(daemon)), "{daemon}: {left:?}");
    }
}

/// Adds an MCP server to the CLI's own settings, as a user would.
fn register_server(agent: &Agent, program: &str) {
    let sandbox = &agent.sandbox;
    let (file, key, entry) = match agent.cli {
        RealCli::Codex => {
            let entry = format!("[mcp_servers.notes]\ncommand = {program:?}\nrequired = true\n");
            sandbox.write(".codex/config.toml", sandbox.read(".codex/config.toml") + &entry);
            return;
        }
        RealCli::Claude => (".claude.json", "mcpServers", json!({"command": program})),
        RealCli::Gemini => (".gemini/settings.json", "mcpServers", json!({"command": program})),
        RealCli::Omp | RealCli::OmpNew => {
            (".omp/agent/mcp.json", "mcpServers", json!({"command": program}))
        }
        RealCli::OpenCode1 | RealCli::OpenCode2 => (
            ".config/opencode/opencode.json",
            "mcp",
            json!({"type": "local", "command": [program]}),
        ),
    };
    let mut settings: Value = sandbox.read(file).parse().unwrap_or_else(|_| json!({}));
    settings[key]["notes"] = entry;
    sandbox.write(file, settings.to_string());
}

fn mcp_servers_are_not_adopted(cli: RealCli) {
    // The second is like a server with a timer that nothing clears, behind a launcher such as `npx`.
    // It goes on when its stdin ends, and a signal to the launcher does not reach it.
    let serve = format!(r#"touch "$HOME/served.open"; {} mcp"#, crate::support::AGENTCTL);
    for body in [serve.clone(), format!("trap '' TERM INT HUP; ({serve}; gate never); true")] {
        let agent = Agent::new(cli);
        register_server(&agent, agent.sandbox.script("notes-server", &body).to_str().unwrap());
        let left = agent.run_unheld("[[sh gate served]] [[say Noted.]]");
        // Some CLIs kill the server's whole tree.
        assert_eq!(!left.is_empty(), agent.runs("gate never"), "{left:?}");
    }
}

macro_rules! on_each_cli {
    ($($module:ident: $cli:ident,)*) => {$(
        mod $module {
            on_each_cli!(
                @ $cli:
                a_failing_job_is_waited_for
                strict_does_not_pass_a_job_that_nobody_saw
                a_dev_server_delays_nothing
                daemons_are_not_adopted
                mcp_servers_are_not_adopted
            );
        }
    )*};
    (@ $cli:ident: $($test:ident)*) => {$(
        #[test]
        #[ignore = "needs tests/install-clis and tests/offline"]
        fn $test() {
            super::$test(super::RealCli::$cli);
        }
    )*};
}

on_each_cli! {
    claude: Claude,
    codex: Codex,
    opencode1: OpenCode1,
    opencode2: OpenCode2,
    omp: Omp,
    omp_new: OmpNew,
    gemini: Gemini,
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_collects_a_job_when_its_settings_allow_only_that_job() {
    let agent = Agent::new(RealCli::Claude);
    agent.sandbox.script("start-tests", "nohup run-tests > tests.log 2>&1 &");
    let settings = json!({"permissions": {"allow": ["Bash(start-tests)"]}});
    agent.sandbox.write(".claude/settings.json", settings.to_string());
    is_waited_for(&agent, &agent.delegate_with_no_access("[[sh start-tests]] [[say All done.]]"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_job_that_codex_kills_is_named() {
    let task = "[[sh nohup run-tests > job.log 2>&1 & gate started]] [[say All done.]]";
    // The last argument takes the turn to `codex exec`.
    for flags in [&["--access", "full"][..], &["--access", "coding"], &["--", "--ignore-rules"]] {
        let agent = Agent::new(RealCli::Codex);
        // In a sandbox the job cannot say that it has started.
        agent.sandbox.open("started");

        let ran = agent.sandbox.run([&agent.delegate_with_no_access(task)[..], flags].concat());

        let shown = ran.exits(10).text();
        assert!(shown.contains("native_work_abandoned") && shown.contains("run-tests"), "{ran:?}");
        assert!(!agent.runs("run-tests"), "{flags:?}");
        assert_eq!(agent.server.request_count(), 2, "{flags:?}");
    }
}

/// Gemini CLI and OpenCode 1 wait for such a job themselves, because it holds the command's output.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn the_model_hears_how_a_job_ended_whose_output_was_not_redirected() {
    for (cli, fate) in [
        (RealCli::Claude, "failed with exit status 3"),
        (RealCli::Omp, "was killed by SIGPIPE"),
        (RealCli::OpenCode2, "was killed by SIGPIPE"),
    ] {
        let agent = Agent::new(cli);
        let task = "[[sh nohup run-tests & gate started]] [[say All done.]]";
        let caller = agent.sandbox.agentctl(agent.delegate(task)).spawn();
        agent.first_turn();
        agent.sandbox.open("end");
        caller.finish();

        let told = agent.server.conversations().pop().unwrap();
        assert!(automatic_prompt(&told).is_some_and(|it| it.contains(fate)), "{cli:?}: {told:#?}");
    }
}
