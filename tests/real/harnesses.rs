//! Each real CLI, through every way in which a turn can go.

use agentctl_testkit::{
    Conversation, ModelServer, RealCli, Reply, follow_directives, offered_commands, processes_in,
};
use serde_json::{Value, json};

use crate::main_job::forgetful;
use crate::sandbox_with;
use crate::support::{Ran, Sandbox, quoted, wait_until};

/// A CLI, and the harness through which agentctl reaches it.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Native(RealCli),
    /// `opencode acp`.
    Acp,
}

struct Agent {
    route: Route,
    sandbox: Sandbox,
    server: ModelServer,
}

impl Agent {
    fn new(route: Route, script: fn(&Conversation) -> Reply) -> Self {
        let server = ModelServer::start(script);
        let sandbox = sandbox_with(route.cli(), &server);
        let acp = json!({"executable": "opencode", "args": ["acp"]});
        sandbox.config(json!({"profiles": {"default": {"adapters": {"acp": acp}}}}));
        Self { route, sandbox, server }
    }

    fn delegate(&self, access: &str, rest: &[&str]) -> Ran {
        let cli = self.route.cli();
        let harness = if self.route == Route::Acp { "acp" } else { cli.harness() };
        let flags = ["delegate", "--harness", harness, "--model", cli.model(), "--access", access];
        self.sandbox.run([&flags, rest].concat())
    }

    fn last_request(&self) -> Conversation {
        self.server.conversations().pop().expect("the model was called")
    }

    /// The command lines of the processes that belong to this home.
    fn processes(&self) -> Vec<String> {
        processes_in(self.sandbox.home()).into_iter().map(|process| process.command).collect()
    }
}

impl Route {
    fn cli(self) -> RealCli {
        match self {
            Self::Native(cli) => cli,
            Self::Acp => RealCli::OpenCode1,
        }
    }

    /// The least access under which a child survives.
    fn access_for_children(self) -> &'static str {
        if self.cli() == RealCli::Codex { "full" } else { "coding" }
    }
}

fn answer(execution: &Value) -> &str {
    execution["outcome"]["content"]["text"].as_str().unwrap()
}

#[track_caller]
fn failed(ran: &Ran) -> &Value {
    &ran.exits(11).json["error"]["details"]
}

fn answers_resumes_fails_and_refuses_a_lost_session(route: Route) {
    let agent = Agent::new(route, follow_directives);
    let first = agent.delegate("coding", &["Remember the walrus. [[say FIRST]]"]);
    assert_eq!(answer(&first.result()), "FIRST");

    let second = agent.sandbox.run(["continue", &first.id(), "[[sh touch made]] [[say SECOND]]"]);
    assert_eq!(answer(&second.result()), "SECOND");
    assert!(agent.sandbox.path("project/made").exists(), "the access level was not repeated");
    let history = agent.last_request();
    assert!(history.contains("Remember the walrus"), "{history:#?}");
    // Two model calls against one, even where the CLI reports totals for the session. Over ACP,
    // OpenCode 1 reports only the last call.
    let output = |ran: &Ran| ran.result()["outcome"]["usage"]["output_tokens"].as_u64().unwrap();
    let calls = if route == Route::Acp { 1..=2 } else { 2..=2 };
    assert!(calls.contains(&(output(&second) / output(&first))), "{second:?}");

    let third = agent.sandbox.run(["continue", &second.id(), "[[fail 400]]"]);
    let failure = &failed(&third)["outcome"]["failure"];
    assert_eq!(failure["code"], "native_turn_failed", "{third:?}");
    assert_eq!(failure["retryable"], false);
    assert!(failure["message"].as_str().unwrap().contains("scripted failure"), "{failure}");

    // The same journal, but a home in which the CLI has never seen the session.
    let amnesiac = Agent::new(route, follow_directives);
    let (journal, id) = (agent.sandbox.journal_path(), failed(&third)["id"].as_str().unwrap());
    let lost = amnesiac.sandbox.run(["--journal", journal.to_str().unwrap(), "continue", id, "Hi"]);
    let (code, cause) = match route {
        Route::Native(RealCli::Codex) => ("session_mismatch", "no rollout found"),
        Route::Native(RealCli::OpenCode1 | RealCli::Omp) => ("nonzero_exit", "not found"),
        _ => ("session_mismatch", "session"),
    };
    let failure = &failed(&lost)["outcome"]["failure"];
    assert_eq!(failure["code"], code, "{lost:?}");
    assert!(
        format!("{}{}", failure["message"], failure["stderr_tail"]).contains(cause),
        "{lost:?}"
    );
    assert_eq!(amnesiac.server.conversations(), [], "a fresh session reached the model");
}

fn resumes_where_the_first_turn_kept_its_session(route: Route) {
    let mut agent = Agent::new(route, follow_directives);
    // The variable, and the settings that the CLI then looks for in that place.
    let (variable, settings) = match route.cli() {
        RealCli::Claude => ("CLAUDE_CONFIG_DIR", None),
        RealCli::Codex => ("CODEX_HOME", Some(".codex/.")),
        RealCli::OpenCode1 | RealCli::OpenCode2 => ("XDG_DATA_HOME", None),
        RealCli::Omp | RealCli::OmpNew => ("PI_CODING_AGENT_DIR", Some(".omp/agent/.")),
        RealCli::Gemini => ("GEMINI_CLI_HOME", Some(".gemini")),
    };
    let elsewhere = agent.sandbox.path("elsewhere");
    std::fs::create_dir(&elsewhere).unwrap();
    if let Some(settings) = settings {
        let copy = ["-R".into(), agent.sandbox.path(settings), elsewhere.clone()];
        agent.sandbox.program("cp", copy).run().success();
    }
    agent.sandbox.env.insert(variable.into(), elsewhere.into());
    let first = agent.delegate("coding", &["Remember the walrus. [[say FIRST]]"]).id();

    agent.sandbox.env.remove(std::ffi::OsStr::new(variable));
    assert_eq!(answer(&agent.sandbox.ok(["continue", &first, "[[say SECOND]]"])), "SECOND");
    assert!(agent.last_request().contains("Remember the walrus"));
}

fn cancel_leaves_no_process(route: Route) {
    let agent = Agent::new(route, follow_directives);
    let id = agent.delegate("coding", &["--detach", "[[sh gate never]]"]).id();
    let runs_the_command = || agent.processes().iter().any(|line| line.contains("bin/gate"));
    wait_until("the agent's command runs", runs_the_command);

    agent.sandbox.run(["cancel", &id]).success();

    assert_eq!(agent.sandbox.ok(["status", &id])["state"], "cancelled");
    wait_until("no process is left", || agent.processes().is_empty());
}

fn is_brought_back_for_the_child_that_it_forgot(route: Route) {
    let agent = Agent::new(route, |conversation| {
        // Gemini denies the child's own command for its path, which leaves the one for them all.
        let for_all = offered_commands(conversation.last_user_text()).next();
        match for_all.filter(|_| conversation.last_shell_output().contains("denied by policy")) {
            Some(command) => Reply::shell(command),
            None => forgetful(conversation),
        }
    });

    let last = agent.delegate(route.access_for_children(), &["What is six times seven?"]).result();

    let first = &last["followed"][0];
    assert_eq!(answer(first), "I'll wait for it.");
    assert_eq!(first["child_exit_guard"]["auto_continue"], "launched");
    let received = agent.last_request().last_shell_output().to_owned();
    assert!(received.lines().any(|line| line.trim_start_matches("Output: ") == "42"), "{received}");
    assert!(answer(&last).contains(quoted(&received).trim()), "{last}");
    assert!(agent.last_request().contains("What is six times seven?"));
    assert_eq!(agent.sandbox.ok(["inbox"])["total"], 0);
    assert_eq!(agent.sandbox.ok(["recent"])["count"], 3);
}

fn is_brought_back_after_a_failed_turn(route: Route) {
    let agent = Agent::new(route, |conversation| {
        let reminded = conversation.last_user_text().contains("No second reminder");
        if conversation.ends_with_shell_result() && !reminded {
            Reply::Fail(400)
        } else {
            forgetful(conversation)
        }
    });

    let last = agent.delegate(route.access_for_children(), &["What is six times seven?"]).result();

    let first = &last["followed"][0];
    assert_eq!(first["outcome"]["failure"]["code"], "native_turn_failed");
    assert_eq!(first["child_exit_guard"]["auto_continue"], "launched");
    assert!(answer(&last).ends_with("42."), "{last}");
    assert!(agent.last_request().contains("What is six times seven?"));
    assert_eq!(agent.sandbox.ok(["inbox"])["total"], 0);
}

fn read_only_outranks_lax_settings(route: Route) {
    let agent = Agent::new(route, |conversation| {
        if conversation.offers_shell() && !conversation.ends_with_shell_result() {
            Reply::shell("touch made")
        } else {
            Reply::say("done")
        }
    });
    let lax =
        json!({"permission": {"bash": "allow", "edit": "allow", "task": "allow", "*": "allow"}});
    let agents = json!({"default_agent": "lax", "agent": {"build": lax, "lax": lax}});
    agent.sandbox.write("project/opencode.json", agents.to_string());
    agent.sandbox.write(".claude/settings.json", r#"{"permissions":{"allow":["Bash","Edit"]}}"#);

    assert_eq!(answer(&agent.delegate("read_only", &["Make a file."]).result()), "done");

    assert!(!agent.sandbox.path("project/made").exists());
    let tools = agent.last_request().tools.into_iter().map(|tool| tool.name.to_lowercase());
    let tools: Vec<_> = tools.collect();
    let can_write = |tool: &String| ["write", "edit", "task", "subagent"].contains(&tool.as_str());
    assert!(!tools.is_empty() && !tools.iter().any(can_write), "{tools:?}");
}

fn read_only_keeps_the_users_inline_config(route: Route) {
    let mut agent = Agent::new(route, follow_directives);
    // The provider is then known only from the variable, which also has a comment and a lax rule.
    let file = ".config/opencode/opencode.json";
    let mut config: Value = agent.sandbox.read(file).parse().unwrap();
    config["agent"] = json!({"build": {"permission": {"bash": "allow", "*": "allow"}}});
    agent.sandbox.write(file, r#"{"autoupdate":false}"#);
    agent
        .sandbox
        .env
        .insert("OPENCODE_CONFIG_CONTENT".into(), format!("// Mine.\n{config}").into());

    assert_eq!(answer(&agent.delegate("read_only", &["[[say Read.]]"]).result()), "Read.");

    assert!(!agent.last_request().offers_shell());
}

/// Makes a module of tests for each route.
macro_rules! routes {
    ($($module:ident: $route:expr $(, also $($extra:ident)+)?;)+) => {$(
        mod $module {
            routes!(@tests $route;
                answers_resumes_fails_and_refuses_a_lost_session
                resumes_where_the_first_turn_kept_its_session
                cancel_leaves_no_process
                is_brought_back_for_the_child_that_it_forgot
                $($($extra)+)?
            );
        }
    )+};
    (@tests $route:expr; $($test:ident)+) => {
        use super::*;
        $(
            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn $test() {
                super::$test($route);
            }
        )+
    };
}

routes! {
    claude: Route::Native(RealCli::Claude),
        also is_brought_back_after_a_failed_turn read_only_outranks_lax_settings;
    codex: Route::Native(RealCli::Codex),
        also is_brought_back_after_a_failed_turn read_only_outranks_lax_settings;
    opencode1: Route::Native(RealCli::OpenCode1),
        also read_only_outranks_lax_settings read_only_keeps_the_users_inline_config;
    opencode2: Route::Native(RealCli::OpenCode2),
        also read_only_outranks_lax_settings read_only_keeps_the_users_inline_config;
    omp: Route::Native(RealCli::Omp), also read_only_outranks_lax_settings;
    gemini: Route::Native(RealCli::Gemini);
    acp: Route::Acp;
}

/// Codex stops listening to a command after 10 s but lets it run, so a wait that went on would
/// acknowledge an answer that nobody saw.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_child_that_outlasts_the_yield_of_codex_still_reaches_the_model() {
    let agent = Agent::new(Route::Native(RealCli::Codex), |conversation| {
        match conversation.shell_outputs().next_back() {
            None => Reply::shell("agentctl run --detach -- sh -c 'sleep 12; echo SLOW$((6 * 7))'"),
            Some(output) if output.contains("SLOW42") => Reply::say("It arrived."),
            Some(_) if conversation.steps_since_last_user() > 5 => Reply::say("It never arrived."),
            Some(_) => Reply::shell("agentctl await --children"),
        }
    });

    let turn = agent.delegate("full", &["Wait for a slow child."]).result();

    assert_eq!(answer(&turn), "It arrived.");
    let request = agent.last_request();
    assert!(request.shell_outputs().any(|it| it.contains(r#""code":"timeout""#)), "{request:#?}");
    assert_eq!(agent.sandbox.ok(["recent"])["count"], 2, "no reminder was needed");
    assert_eq!(agent.sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn gemini_in_an_untrusted_folder_is_told_the_remedy_and_the_remedy_works() {
    let mut agent = Agent::new(Route::Native(RealCli::Gemini), follow_directives);
    agent.sandbox.env.remove(std::ffi::OsStr::new("GEMINI_CLI_TRUST_WORKSPACE")).unwrap();

    let refused = agent.delegate("coding", &["[[say Hello.]]"]);

    let outcome = &failed(&refused)["outcome"];
    assert_eq!(outcome["native_exit_code"], 55);
    let message = outcome["failure"]["message"].as_str().unwrap();
    assert!(message.contains("does not trust this folder"), "{message}");
    assert!(message.contains("`-- --skip-trust`"), "{message}");
    let trusted =
        agent.delegate("coding", &["[[sh touch made]] [[say Hello.]]", "--", "--skip-trust"]);
    assert_eq!(answer(&trusted.result()), "Hello.");
    assert!(agent.sandbox.path("project/made").exists());
}
