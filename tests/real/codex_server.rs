//! Where Codex's app server differs from `codex exec`, a delegated turn must not.

use agentctl_testkit::{ModelServer, RealCli, follow_directives, processes_in};
use serde_json::{Value, json};

use crate::hooks::trust_hooks;
use crate::mcp::{results, run};
use crate::sandbox_with;
use crate::support::{Ran, Sandbox, wait_until};

const CONFIG: &str = ".codex/config.toml";
/// The server has no such flag, so a turn that is given it runs in `exec`.
const FORCE_EXEC: [&str; 3] = ["--", "--color", "never"];

struct Codex {
    sandbox: Sandbox,
    server: ModelServer,
}

impl Codex {
    fn new() -> Self {
        let server = ModelServer::start(follow_directives);
        let codex = Self { sandbox: sandbox_with(RealCli::Codex, &server), server };
        // The checkout, and so this home, may itself be in /tmp.
        codex.append_config("[sandbox_workspace_write]\nexclude_slash_tmp = true");
        codex
    }

    fn append_config(&self, lines: &str) {
        self.sandbox.write(CONFIG, format!("{}\n{lines}\n", self.sandbox.read(CONFIG)));
    }

    fn edit_config(&self, old: &str, new: &str) {
        let config = self.sandbox.read(CONFIG);
        assert!(config.contains(old), "{config}");
        self.sandbox.write(CONFIG, config.replace(old, new));
    }

    fn delegate(&self, rest: &[&str]) -> Ran {
        self.sandbox.run([&["delegate", "--harness", "codex"], rest].concat())
    }

    fn has(&self, file: &str) -> bool {
        self.sandbox.path(file).exists()
    }

    /// All that Codex has recorded of its threads.
    fn rollouts(&self) -> String {
        let read = "cat ~/.codex/sessions/*/*/*/*.jsonl";
        self.sandbox.program("sh", ["-c", read]).run().text()
    }

    fn was_started_by_server(&self) -> bool {
        self.rollouts().contains(r#""originator":"agentctl""#)
    }
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn no_turn_trusts_the_project_or_touches_the_users_config() {
    let codex = Codex::new();
    codex.sandbox.repository();
    codex.sandbox.write("project/.codex/config.toml", "model = \"the-projects-model\"");
    let before = codex.sandbox.read(CONFIG);

    let first = codex.delegate(&["--access", "coding", "[[sh touch made]]"]);
    assert_eq!(first.result()["outcome"]["native_exit_code"], 0, "it was not left to exit");
    codex.sandbox.ok(["continue", &first.id(), "--access", "full", "Go on."]);

    assert!(codex.was_started_by_server() && codex.has("project/made"));
    assert_eq!(codex.sandbox.read(CONFIG), before);
    assert!(codex.server.conversations().iter().all(|request| request.model == "mock-model"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn extra_arguments_mean_what_they_mean_to_exec() {
    let codex = Codex::new();
    let listed = codex.sandbox.path("listed");
    codex.append_config(&format!("writable_roots = [{}]", json!(listed)));
    for directory in ["listed", "added", "other"] {
        codex.sandbox.write(&format!("{directory}/.keep"), "");
    }
    let touch =
        |file: &str| format!("[[sh touch {file} ~/listed/{file} ~/added/{file} ~/other/{file}]]");
    let extras = "-- -m chosen -s workspace-write --add-dir ../added --skip-git-repo-check \
                  -c developer_instructions=walrus";

    let prompt = touch("first");
    let words: Vec<_> = [prompt.as_str()].into_iter().chain(extras.split(' ')).collect();
    let first = codex.delegate(&words).id();
    codex.sandbox.ok(["continue", &first, &touch("second")]);

    assert!(codex.was_started_by_server());
    for file in ["first", "second"] {
        let written =
            ["project", "listed", "added", "other"].map(|it| codex.has(&format!("{it}/{file}")));
        assert_eq!(written, [true, true, true, false], "{file}");
    }
    let request = codex.server.conversations().pop().unwrap();
    assert_eq!(request.model, "chosen");
    assert!(request.system_texts().any(|text| text.contains("walrus")));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn without_access_the_users_settings_decide_as_they_do_for_exec() {
    for is_trusted in [false, true] {
        for route in [&[][..], &FORCE_EXEC] {
            let codex = Codex::new();
            if is_trusted {
                let project = json!(codex.sandbox.path("project"));
                codex.append_config(&format!("[projects.{project}]\ntrust_level = \"trusted\""));
            }

            codex.delegate(&[&["[[sh touch made ~/made]]"], route].concat()).success();

            assert_eq!(codex.was_started_by_server(), route.is_empty());
            assert_eq!((codex.has("project/made"), codex.has("made")), (is_trusted, false));
        }
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_resumed_thread_keeps_nothing_that_the_settings_have_taken_back() {
    let codex = Codex::new();
    codex.sandbox.write("listed/.keep", "");
    let roots = format!("writable_roots = [{}]", json!(codex.sandbox.path("listed")));
    codex.append_config(&roots);
    codex.edit_config("approval_policy", "sandbox_mode = \"workspace-write\"\napproval_policy");
    let first = codex.delegate(&["[[sh touch ~/listed/first]]"]).id();
    let again = |prompt| codex.sandbox.ok(["continue", &first, "--latest", prompt]);
    assert!(codex.has("listed/first"));

    codex.edit_config(&roots, "");
    again("[[sh touch second ~/listed/second]]");
    assert!(codex.has("project/second") && !codex.has("listed/second"));

    codex.edit_config("workspace-write", "read-only");
    codex.edit_config("\"never\"", "\"on-request\"");
    again("[[sh touch third]]");
    assert!(!codex.has("project/third"));
    assert!(codex.rollouts().contains(r#""approval_policy":"on-request""#));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn every_request_for_approval_is_refused_and_reported() {
    let codex = Codex::new();
    codex.edit_config("\"never\"", "\"on-request\"");
    let escalated = json!({
        "cmd": "touch ~/made", "sandbox_permissions": "require_escalated", "justification": "Please",
    });
    let patch =
        "apply_patch <<'END'\n*** Begin Patch\n*** Add File: ../made\n+x\n*** End Patch\nEND";
    let task = json!({"harness": "codex", "prompt": "Go."});
    let prompt = format!(
        "[[tool exec_command {escalated}]] [[sh {patch}]] [[mcp delegate {task}]] [[say Done]]"
    );

    let turn = codex.delegate(&["--access", "coding", "--strict", &prompt]);

    assert_eq!(answer(&turn.error(10, "permissions_denied")["details"]), "Done");
    let warnings = turn.json["warnings"].to_string();
    assert!(
        ["shell", "edit", "mcp__agentctl"].iter().all(|it| warnings.contains(it)),
        "{warnings}"
    );
    assert!(!codex.has("made"));
    assert_eq!(codex.server.request_count(), 4);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn rules_that_cannot_be_read_fail_the_turn_before_it_begins() {
    let codex = Codex::new();
    codex.sandbox.write(".codex/rules/a.rules", r#"prefix_rule(pattern=["touch"], decision="#);

    let turn = codex.delegate(&["--access", "coding", "[[sh touch made]]"]);

    let message = &turn.exits(11).json["error"]["details"]["outcome"]["failure"]["message"];
    assert!(message.to_string().contains("a.rules"), "{message}");
    assert_eq!(codex.server.request_count(), 0);
}

/// `CODEX_API_KEY` chooses the route, so it can differ between the turns of one session.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_session_resumes_on_the_other_route_and_each_turn_has_its_own_usage() {
    for starts_in_server in [true, false] {
        let codex = Codex::new();
        let turn = |in_server: bool, args: &[&str]| {
            let key = if in_server { "" } else { "dummy" };
            let execution = codex.sandbox.agentctl(args).env("CODEX_API_KEY", key).run().result();
            let usage = &execution["outcome"]["usage"];
            assert_eq!(usage["context_tokens"].is_u64(), in_server, "{usage}");
            (execution["id"].as_str().unwrap().to_owned(), usage["output_tokens"].as_u64().unwrap())
        };

        let (id, first) = turn(starts_in_server, &["delegate", "--harness", "codex", "A walrus."]);
        let (_, second) = turn(!starts_in_server, &["continue", &id, "[[sh true]]"]);

        assert_eq!(codex.was_started_by_server(), starts_in_server);
        assert!(codex.server.conversations().pop().unwrap().contains("A walrus."));
        assert_eq!(second, 2 * first);
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_subagents_end_is_not_the_turns_and_one_that_runs_on_is_named() {
    let codex = Codex::new();
    let awaited = codex.delegate(&["--strict", "[[subagent [[say Inner]]]] [[say Outer]]"]);
    assert_eq!(answer(&awaited.result()), "Outer");

    let left = codex.delegate(&["--strict", "[[spawn [[hang]]]] [[say Outer]]"]);
    left.error(10, "native_work_abandoned");
    assert!(left.json["warnings"].to_string().contains("a subagent"), "{left:?}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_command_outlives_the_models_turn_but_a_waiter_does_not() {
    let codex @ Codex { sandbox, .. } = &Codex::new();
    let prompt = "[[sh agentctl run --detach -- gate child]] \
                  [[bg agentctl await --children --timeout 90s]] \
                  [[bg gate end; touch ~/finished]] [[say Started]]";
    let runs = |text| processes_in(sandbox.home()).iter().any(|it| it.command.contains(text));
    let id = codex.delegate(&["--access", "full", "--detach", prompt]).id();

    wait_until("the turn ends", || codex.rollouts().contains(r#""type":"task_complete""#));
    wait_until("the waiter is ended", || !runs("await --children"));
    assert_eq!(sandbox.ok(["status", &id])["state"], "running");
    assert_eq!(codex.server.request_count(), 4);
    sandbox.open("end");

    let ended = sandbox.wait_for_end(&id);
    assert!(ended["state"] == "completed" && codex.has("finished"), "{ended}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_cancel_is_recorded_in_the_thread_and_leaves_no_process() {
    let codex @ Codex { sandbox, .. } = &Codex::new();
    let prompt = "[[bg gate never]] [[hang]]";
    let id = codex.delegate(&["--access", "full", "--detach", prompt]).id();
    wait_until("the model hangs", || codex.server.request_count() == 2);

    sandbox.ok(["cancel", &id]);

    assert_eq!(sandbox.wait_for_end(&id)["state"], "cancelled");
    assert!(codex.rollouts().contains(r#""type":"turn_aborted""#));
    wait_until("nothing is left", || processes_in(sandbox.home()).is_empty());
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_launch_has_the_shells_variables_even_if_codex_takes_no_snapshot() {
    let mut codex = Codex::new();
    codex.sandbox.env.insert("ANIMAL".into(), "walrus".into());
    let prompt = format!("{} [[mcp await {{}}]]", run("echo a $ANIMAL"));

    codex.delegate(&["--access", "coding", &prompt, "--", "--disable", "shell_snapshot"]).success();

    assert!(codex.was_started_by_server());
    let results = results(&codex.server).concat();
    assert!(results.contains("a walrus"), "{results}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn the_hooks_leave_a_delegated_server_to_its_owner() {
    let codex @ Codex { sandbox, .. } = &Codex::new();
    sandbox.ok(["setup", "codex"]);
    trust_hooks(sandbox);
    let prompt = "[[sh agentctl run --detach -- true]] [[say Later.]] [[say Held back.]]";

    let id = codex.delegate(&["--access", "full", "--detach", prompt]).id();

    let first = sandbox.wait_for_end(&id);
    assert_eq!(sandbox.run(["result", &id, "--content"]).text().trim(), "Later.");
    sandbox.wait_for_end(
        first["child_exit_guard"]["continuation_id"].as_str().expect("an automatic turn"),
    );
    assert!(codex.was_started_by_server());
}
