//! `run --stream` and `--exit-code`, which let agentctl stand in for the command itself.

use std::fs::File;

use serde_json::Value;

use crate::support::{Sandbox, wait_until};

const SCRIPT: &str = "echo early; echo aside >&2; gate end; echo late; exit 7";

#[test]
fn output_is_shown_as_it_comes_and_only_once() {
    let sandbox = Sandbox::new();
    let launch = sandbox.agentctl(["run", "--stream", "--exit-code", "--", "sh", "-c", SCRIPT]);
    let launch = launch.stdout(File::create(sandbox.path("out")).unwrap()).spawn();
    wait_until("the first line shows", || sandbox.read("out") == "early\n");
    sandbox.open("end");

    let ran = launch.finish();
    assert_eq!((ran.code, sandbox.read("out").as_str()), (7, "early\nlate\n"));
    assert_eq!(ran.stderr.matches("aside").count(), 1, "{ran:?}");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);

    let with_document = sandbox.run(["run", "--stream", "--json", "--", "sh", "-c", SCRIPT]);
    with_document.error(11, "nonzero_exit");
    assert!(["early", "aside", "late"].iter().all(|it| with_document.stderr.contains(it)));
}

#[test]
fn output_past_the_stored_answer_is_streamed_whole() {
    let ran = Sandbox::new().run(["run", "--stream", "--", "sh", "-c", "yes | head -c 3000000"]);
    assert_eq!((ran.code, ran.stdout.len(), ran.stderr.as_str()), (0, 3_000_000, ""));
}

#[test]
fn a_stream_that_cannot_be_written_leaves_the_work_open() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = sandbox.agentctl(["run", "--stream", "--", "echo", "lost"]).stdout(writer).run();
    assert!(ran.code == 70 && ran.stderr.contains("cannot write to stdout"), "{ran:?}");
    assert_eq!(sandbox.ok(["inbox"])["total"], 1);
    for flag in ["--detach", "--no-store-result"] {
        sandbox
            .run(["run", "--stream", flag, "--json", "--", "true"])
            .error(2, "invalid_arguments");
    }
}

#[test]
fn every_collector_can_exit_as_the_command_did() {
    let sandbox = Sandbox::new();
    for (script, status) in [("true", 0), ("exit 42", 42), ("kill -9 $$", 137)] {
        for collector in [&["await"][..], &["result"], &["await-any", "--execution"]] {
            let id = sandbox.launch(script);
            sandbox.wait_for_end(&id);
            sandbox.run([collector, &[&id, "--exit-code"]].concat()).exits(status);
            assert_ne!(sandbox.ok(["status", &id])["acknowledged_at"], Value::Null);
        }
    }
    // The status of a command that agentctl stopped is not its own.
    let late = ["run", "--exit-code", "--timeout", "50ms", "--", "gate", "never"];
    sandbox.run(late).error(11, "deadline_exceeded");
    sandbox.run(["run", "--exit-code", "--detach", "--", "true"]).error(2, "invalid_arguments");
}
