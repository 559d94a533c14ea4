//! Work that is not meant to end holds nobody up, and is collected once it does end.

use agentctl_guard::{Children, Error, Launch, Outcome};
use serde_json::json;

use crate::support::{Ran, Sandbox, column};

const SERVE: &str = "agentctl run --detach --service --name server -- gate crash > /dev/null";

fn in_session(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.agentctl(line.split(' ')).env("CLAUDE_CODE_SESSION_ID", "s").run()
}

fn hook(sandbox: &Sandbox, event: &str) -> String {
    let hook = sandbox.agentctl(["hook", event, "--provider", "claude"]);
    hook.stdin(r#"{"session_id":"s"}"#).run().success().text()
}

#[test]
fn a_running_service_gets_its_parent_no_second_turn_and_its_end_reaches_the_inbox() {
    let sandbox = Sandbox::new();
    sandbox.claude(&format!("{SERVE}; echo started"), "exit 1");
    let ran = sandbox.run(["delegate", "--harness", "claude", "--require-collected", "serve"]);
    let parent = ran.id();
    assert_eq!((sandbox.turns().len(), ran.warnings().len()), (1, 0));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    let service = sandbox.ok(["tree"])["families"][0]["executions"][1].take();
    assert_eq!((&service["service"], &service["coverage"]), (&json!(true), &json!("covered")));
    assert!(sandbox.run(["tree", "--output", "text"]).text().contains(" service"));

    sandbox.open("crash");
    let service = service["id"].as_str().unwrap();
    sandbox.wait_for_end(service);
    let inbox = sandbox.ok(["inbox"]);
    assert_eq!(column(&inbox["executions"], "id"), [&parent, service]);
    assert_eq!(inbox["executions"][1]["service"], true);
    sandbox.run(["await", &parent, "--require-collected"]).error(10, "uncollected_children");
    assert_eq!(sandbox.ok(["await", "--children", "--execution", &parent])["count"], 1);
}

#[test]
fn a_service_is_outstanding_only_once_its_owner_is_lost() {
    let sandbox = Sandbox::new();
    let service = in_session(&sandbox, "run --detach --service -- gate never").id();
    let other = in_session(&sandbox, "run --detach -- true").id();
    let collected = in_session(&sandbox, "await --children").result();
    assert_eq!(column(&collected["executions"], "id"), [other]);
    assert_eq!(collected["pending_count"], 0);
    let children = in_session(&sandbox, "children --all").result();
    assert_eq!((&children["count"], &children["covered"]), (&json!(0), &json!(1)));
    assert_eq!(children["executions"][0]["service"], true);
    assert_eq!(hook(&sandbox, "stop"), "");
    let started = hook(&sandbox, "session-start");
    assert!(started.contains(&service) && !started.contains("agentctl await"), "{started}");
    let children = in_session(&sandbox, "children").result();
    assert_eq!(column(&children["services"], "id"), [service.as_str()]);
    assert_eq!(children["executions"], json!([]));
    for line in ["children --output brief", "children --all --output text"] {
        let text = in_session(&sandbox, line).text();
        assert!(text.contains("1 service") && text.matches(&service).count() == 1, "{text}");
    }

    sandbox.work_pid(&service);
    sandbox.kill_owner(&service);
    assert_eq!(in_session(&sandbox, "children").result()["count"], 1);
    assert!(hook(&sandbox, "stop").contains(&service));
    let collected = in_session(&sandbox, "await --children").error(11, "children_failed");
    assert_eq!(column(&collected["details"]["executions"], "state"), ["orphaned"]);
}

#[test]
fn a_receipt_says_that_it_is_a_service_and_offers_no_wait() {
    let sandbox = Sandbox::new();
    for format in ["json", "text", "brief"] {
        let line = format!("run --detach --service --output {format} -- gate never");
        let receipt = sandbox.run(line.split(' ')).success().text();
        assert!(receipt.contains("service") && !receipt.contains("await"), "{receipt}");
        assert!(format != "brief" || receipt.len() <= 200 + "gate never".len(), "{receipt}");
    }
    assert_eq!(sandbox.ok(["run", "--plan", "--service", "--", "true"])["service"], true);
}

#[test]
fn a_request_key_tells_a_service_from_other_work() {
    let sandbox = Sandbox::new();
    let launch = |flags| sandbox.run(format!("run --request-key k {flags} -- true").split(' '));
    assert_eq!(launch("--service").id(), launch("--service").id());
    launch("--wait").error(8, "request_key_conflict");
}

#[test]
fn an_embedded_service_is_not_outstanding() {
    let sandbox = Sandbox::new();
    let begin = |launch: Launch| launch.begin(sandbox.journal());
    let turn = begin(Launch::new("my-agent", "a turn")).unwrap();
    let launch = Launch::new("my-agent", "a server").child_of(turn.id()).request_key("k");
    let _server = begin(launch.clone().service()).unwrap();
    assert!(matches!(begin(launch), Err(Error::KeyConflict(_))));
    assert_eq!(turn.end(Outcome::completed("")).unwrap().children, Children::Accounted);
}

#[test]
fn a_services_stdin_stays_open_unless_it_was_given_input() {
    let sandbox = Sandbox::new();
    // At the end of its input, `read` returns at once. Only on an open pipe does it time out.
    let probe = "read -t 1; [ $? -gt 128 ] && echo open";
    let service = |flags: &[&str], script: &str| {
        sandbox.agentctl(
            [&["run", "--service", "--content"], flags, &["--", "bash", "-c", script]].concat(),
        )
    };
    assert_eq!(service(&[], probe).run().text(), "open\n");
    assert_eq!(service(&["--prompt-stdin"], "cat").stdin("input").run().success().text(), "input");
    // An agent reads its stdin to the end before it begins.
    let agent = r#"cat; echo '{"type":"result","result":"Done"}'"#;
    assert_eq!(service(&["--adapter", "claude"], agent).run().success().text(), "Done");
}
