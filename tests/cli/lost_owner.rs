//! An owner that is killed while its work runs on.

use crate::support::{Sandbox, column, is_running, wait_until};

#[test]
fn work_that_outlives_its_owner_is_said_to_run_and_keeps_its_output_so_far() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("echo so far; echo why >&2; gate never");
    let logged =
        |stream| sandbox.read(&format!(".local/state/agentctl/journal.redb.d/logs/{id}.{stream}"));
    wait_until("it has printed", || logged("stdout") == "so far\n" && logged("stderr") == "why\n");
    let work = sandbox.work_pid(&id);
    sandbox.kill_owner(&id);

    let status = sandbox.run(["status", &id]);
    assert_eq!(status.result()["runs_without_owner"], true);
    assert_eq!(status.warnings(), ["owner_lost"]);
    let item = &sandbox.ok(["inbox"])["executions"][0];
    assert!(column(&item["reasons"], "summary")[0].contains("`await` stops it"), "{item:#}");
    for actions in [&status.json["next_actions"], &item["next_actions"]] {
        assert!(column(actions, "label")[0].starts_with("Stop it"), "{actions:#}");
    }
    assert!(is_running(work), "a read stopped it");

    let ran = sandbox.run(["await", &id]);
    let outcome = &ran.exits(13).json["error"]["details"]["outcome"];
    assert_eq!(outcome["content"]["text"], "so far\n");
    assert_eq!(outcome["content"]["source"], "partial");
    assert_eq!(outcome["failure"]["stderr_tail"], "why\n");
    wait_until("the work is stopped", || !is_running(work));
}

#[test]
fn work_that_has_ended_since_is_not_said_to_run() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("gate work");
    sandbox.work_pid(&id);
    sandbox.kill_owner(&id);
    sandbox.open("work");
    wait_until("status sees it", || sandbox.run(["status", &id]).warnings().is_empty());
}

#[test]
fn an_agent_that_lost_its_owner_can_be_resumed_as_suggested() {
    let sandbox = Sandbox::new();
    sandbox.claude(r#"echo "in $CLAUDE_CODE_SESSION_ID" >&2; gate never"#, "echo resumed");
    let id = sandbox.run(["delegate", "--harness", "claude", "--detach", "go"]).id();
    wait_until("its session is recorded and has printed", || {
        let read =
            |now: &agentctl_journal::internal::Snapshot<'_>| now.execution(id.parse().unwrap());
        let journal = sandbox.journal();
        journal.read(journal.busy_deadline(), read).unwrap().session.is_some()
            && journal.side_files().logs().exists()
    });
    sandbox.kill_owner(&id);

    let ran = sandbox.run(["await", &id]);
    assert!(!ran.exits(13).text().contains("scripted-session"), "{ran:?}");
    let actions = ran.json["error"]["next_actions"].as_array().unwrap();
    let resume =
        actions.iter().find(|action| action["argv"].as_array().unwrap().contains(&"resume".into()));
    sandbox.run_argv(&resume.unwrap_or_else(|| panic!("{ran:?}"))["argv"]).success();
    let resumed = sandbox.run(["await", &id, "--follow"]);
    assert_eq!(resumed.result()["outcome"]["content"]["text"], "resumed");
}
