//! Hermes and OpenClaw, which `tests/install-extra-clis` installs.

use agentctl_testkit::{ExtraCli, ModelServer, follow_directives, processes_in};
use serde_json::Value;

use crate::support::{Ran, Sandbox, wait_until};

struct Agent {
    cli: ExtraCli,
    sandbox: Sandbox,
    server: ModelServer,
}

impl Agent {
    fn new(cli: ExtraCli) -> Self {
        let (server, mut sandbox) = (ModelServer::start(follow_directives), Sandbox::new());
        let environment = cli.configure(sandbox.home(), &server.url());
        let path = [sandbox.path("bin")].into_iter().chain(environment.path);
        let path = std::env::join_paths(path.chain(["/usr/bin".into(), "/bin".into()])).unwrap();
        // They run commands in a login shell, where the system's profile may reset `PATH`.
        sandbox.write(".profile", "PATH=$HOME/bin:$PATH\n");
        let variables = environment.variables.into_iter().map(|(name, value)| (name.into(), value));
        sandbox.env.extend(variables.chain([("PATH".into(), path)]));
        Self { cli, sandbox, server }
    }

    fn delegate(&self, flags: &[&str], prompt: &str) -> Ran {
        let words = ["delegate", "--harness", self.cli.harness(), "--model", self.cli.model()];
        self.sandbox.agentctl([&words, &["--prompt-stdin"][..], flags].concat()).stdin(prompt).run()
    }
}

fn answer(execution: &Value) -> &str {
    execution["outcome"]["content"]["text"].as_str().unwrap().trim_end()
}

fn answers_and_is_flagged_for_a_forgotten_child(cli: ExtraCli) {
    let agent = Agent::new(cli);
    let prompt = "--go [[sh agentctl run --detach -- true && touch made]] [[say All done.]]";

    let turn = agent.delegate(&[], prompt).result();

    assert_eq!(answer(&turn), "All done.");
    assert!(agent.sandbox.path("project/made").exists());
    let asked = agent.server.conversations().into_iter().find(|it| it.offers_shell()).unwrap();
    assert!(asked.contains("--go") && asked.model == "chosen-model", "{asked:#?}");
    assert_eq!(turn["child_exit_guard"]["auto_continue"], "unavailable", "{turn}");
    if cli == ExtraCli::OpenClaw {
        assert_eq!(turn["outcome"]["usage"]["input_tokens"], 200);
    }
}

fn fails_with_its_model(cli: ExtraCli) {
    let code = if cli == ExtraCli::Hermes { "nonzero_exit" } else { "native_turn_failed" };
    Agent::new(cli).delegate(&[], "[[fail 400]]").error(11, code);
}

fn leaves_no_process_after_a_cancel(cli: ExtraCli) {
    let agent = Agent::new(cli);
    let id = agent.delegate(&["--detach"], "[[sh gate never]]").id();
    let processes = || processes_in(agent.sandbox.home());
    wait_until("its command runs", || processes().iter().any(|it| it.command.contains("bin/gate")));

    assert_eq!(agent.sandbox.ok(["cancel", &id])["state"], "cancelled");

    wait_until("no process is left", || processes().is_empty());
}

macro_rules! on_both {
    ($($test:ident)+) => {
        on_both!(@one hermes Hermes $($test)+);
        on_both!(@one openclaw OpenClaw $($test)+);
    };
    (@one $module:ident $cli:ident $($test:ident)+) => {
        mod $module {$(
            #[test]
            #[ignore = "needs tests/install-extra-clis and tests/offline"]
            fn $test() {
                super::$test(super::ExtraCli::$cli);
            }
        )+}
    };
}

on_both!(
    answers_and_is_flagged_for_a_forgotten_child
    fails_with_its_model
    leaves_no_process_after_a_cancel
);

#[test]
#[ignore = "needs tests/install-extra-clis and tests/offline"]
fn hermes_runs_a_command_that_it_thinks_dangerous_only_with_full_access() {
    for (access, is_removed) in [("coding", false), ("full", true)] {
        let agent = Agent::new(ExtraCli::Hermes);
        let file = agent.sandbox.write("project/old/file", "");
        let ran = agent.delegate(&["--access", access], "[[sh rm -rf old]] [[say Done.]]");
        assert_eq!(answer(&ran.result()), "Done.");
        assert_eq!(ran.warnings() == ["permissions_denied"], !is_removed, "{ran:?}");
        assert_eq!(!file.exists(), is_removed, "{access}");
    }
}

#[test]
#[ignore = "needs tests/install-extra-clis and tests/offline"]
fn a_time_limit_of_the_user_replaces_the_one_that_openclaw_is_given() {
    let agent = Agent::new(ExtraCli::OpenClaw);
    let error =
        agent.delegate(&["--", "--timeout", "1"], "[[hang]]").error(11, "native_turn_failed");
    assert_eq!(error["details"]["outcome"]["native_exit_code"], 2, "{error}");
}

#[test]
#[ignore = "needs tests/install-extra-clis and tests/offline"]
fn a_turn_that_hermes_halts_at_its_limit_fails() {
    let agent = Agent::new(ExtraCli::Hermes);
    let ran = agent.delegate(&["--", "--max-turns", "1"], "[[sh true]] [[sh true]]");
    let error = ran.error(11, "native_turn_failed");
    let outcome = &error["details"]["outcome"];
    assert!(
        outcome["native_exit_code"] == 0 && outcome["content"]["source"] == "partial",
        "{error}"
    );
}

#[test]
#[ignore = "needs tests/install-extra-clis and tests/offline"]
fn a_turn_for_which_hermes_has_no_reply_fails() {
    let ran = Agent::new(ExtraCli::Hermes).delegate(&[], &"[[say ]]".repeat(8));
    let error = ran.error(11, "native_turn_failed");
    assert_eq!(error["details"]["outcome"]["native_exit_code"], 0, "{error}");
}
