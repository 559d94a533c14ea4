//! What it costs a delegated agent to wait for a slow child. `docs/performance.md` has the counts.

use std::thread;
use std::time::Duration;

use agentctl_testkit::{Conversation, ModelServer, NO_MORE_OFFERS, RealCli, Reply, follow_offers};
use serde_json::json;

use crate::sandbox_with;
use crate::support::wait_for;

/// Longer than any CLI waits for a silent command. The most patient is Gemini CLI, with 300 s.
const CHILD_TIME: Duration = Duration::from_secs(310);
const TASK: &str = "[[sh agentctl run --detach --output brief -- multiply]] [[say Later.]]";
/// The child puts this together, so no prompt or command line holds it.
const ANSWER: &str = "product=42";

/// Runs what it is offered, and then repeats the child's answer if it has been shown one.
fn report_the_product(conversation: &Conversation) -> Reply {
    let reply = follow_offers(conversation);
    let product = conversation.last_shell_output().lines().find(|it| it.starts_with("product="));
    product.filter(|_| reply == Reply::say(NO_MORE_OFFERS)).map_or(reply, Reply::say)
}

/// The model requests of the first turn, those while the child ran on, and those after its end.
fn requests(cli: RealCli, config: &serde_json::Value) -> [usize; 3] {
    let server = ModelServer::start(report_the_product);
    let sandbox = sandbox_with(cli, &server);
    sandbox.config(config.clone());
    sandbox.script("multiply", "gate end; echo product=$((6 * 7))");
    let access = if cli == RealCli::Codex { "full" } else { "coding" };
    let flags = ["--harness", cli.harness(), "--model", cli.model(), "--access", access];
    let caller =
        sandbox.agentctl([&["delegate", TASK, "--require-collected"][..], &flags].concat());
    let caller = caller.spawn();

    let first_turn = wait_for("the first turn ends", || {
        let recent = sandbox.ok(["recent"])["executions"].take();
        recent.as_array()?.iter().find(|it| it["superseded_by"].is_string())?;
        Some(server.conversations().iter().filter(|it| !it.contains("No second reminder")).count())
    });
    // This is the child's work, and not a wait for something to happen.
    thread::sleep(CHILD_TIME);
    let before_the_end = server.request_count();
    sandbox.open("end");

    let last = caller.finish().result();
    assert_eq!(last["outcome"]["content"]["text"], ANSWER, "{cli:?}: {last:#}");
    let told = server.conversations().pop().unwrap();
    assert!(told.last_shell_output().contains(ANSWER), "{cli:?}: {:#?}", told.entries);
    assert!(!told.user_texts().any(|prompt| prompt.contains(ANSWER)), "{cli:?}");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0, "{cli:?}");
    [first_turn, before_the_end - first_turn, server.request_count() - before_the_end]
}

/// One test, so that they all sleep at the same time however few tests run at once.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_held_turn_makes_no_model_request_while_its_child_runs() {
    use RealCli::{Claude, Codex, Gemini, Omp, OpenCode1, OpenCode2};
    let no_hold = json!({"profiles": {"default": {"delegation": {"hold": "0s"}}}});
    thread::scope(|scope| {
        for cli in [Claude, Codex, Gemini, Omp, OpenCode1, OpenCode2] {
            scope.spawn(move || {
                let counts = requests(cli, &json!({}));
                println!("{cli:?}: {counts:?}");
                assert_eq!(counts, [2, 0, 2], "{cli:?}");
            });
        }
        // This shows that requests made while waiting would be counted.
        let counts = requests(Codex, &no_hold);
        println!("Codex with no hold: {counts:?}");
        assert!(counts[1] > 5, "{counts:?}");
    });
}
