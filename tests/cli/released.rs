//! A journal that a release wrote opens, whole, in every later one.
//!
//! The files in `tests/journals` are never regenerated. If this fails, write a migration.

use std::fs;

use serde_json::{Value, json};

use crate::support::release::THIRD_RELEASE;
use crate::support::{Sandbox, column, repository};

/// Fields may have been added since. Collect commands name the journal's place, which has moved.
#[track_caller]
pub fn assert_still_shows(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, then) in fields.iter().filter(|(name, _)| *name != "collect_argv") {
                let now = now.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                assert_still_shows(now, then, &format!("{place}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_still_shows(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn a_journal_of_format_1_is_read_whole_and_can_be_written() {
    let sandbox = Sandbox::new();
    let fixture =
        |kind| fs::read(repository().join("tests/journals/format-1").with_extension(kind));
    sandbox.write(".local/state/agentctl/journal.redb", fixture("redb").unwrap());
    // The fixture only gets older, and the stand-ins that it was made with are gone.
    sandbox.config(json!({"journal": {"retention": {"enabled": false}}}));
    sandbox.script("ssh", "exit 255");
    sandbox.script("multica", "exit 2");

    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
    let tables = &sandbox.ok(["data", "inventory"])["tables"];
    let filled = tables.as_object().unwrap().values().filter(|rows| rows.as_u64() > Some(0));
    assert!(filled.count() >= 16, "a kind of record is missing: {tables:#}");

    let inbox = sandbox.ok(["inbox"]);
    assert_eq!(inbox["complete"], true);
    let most_urgent = &column(&inbox["executions"], "work_health")[..2];
    assert_eq!(most_urgent, ["child_collection_required", "attention_required"]);
    let session = ["children", "--provider", "claude", "--native-session-id", "a-calling-session"];
    assert_eq!(column(&sandbox.ok(session)["executions"], "name"), ["uncollected"]);
    let hook = sandbox.agentctl(["hook", "stop", "--provider", "claude"]);
    assert_eq!(hook.stdin(r#"{"session_id":"a-calling-session"}"#).run().success().text(), "");
    assert_eq!(sandbox.ok(["subscribe", "list"])["subscriptions"][0]["destination"], "unix");
    sandbox
        .run(["run", "--request-key", "expired", "--", "true"])
        .error(8, "execution_replay_expired");
    sandbox
        .run(["run", "--request-key", "retained", "--", "true"])
        .error(8, "request_key_conflict");

    let shown = String::from_utf8(fixture("jsonl").unwrap()).unwrap();
    assert_eq!(sandbox.ok(["recent", "--limit", "99"])["count"], shown.lines().count());
    for line in shown.lines() {
        let then = serde_json::from_str::<Value>(line).unwrap()["result"].take();
        let id = then["id"].as_str().unwrap();
        let command = if then["outcome"].is_object() { "result" } else { "status" };
        assert_still_shows(&sandbox.ok([command, id]), &then, id);
        assert_eq!(sandbox.ok(["events", id])["events"][0]["kind"], "created");
    }

    sandbox.ok(["run", "--", "true"]);
    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
}

/// The members and values that format 2 has added, and that stand-ins on Linux can make.
const NEW_IN_FORMAT_2: &str = "
    phase waiting verifying stopping children slot retry paused usage_limit remote_is_paused
    controls cancel go_now message interrupt answer pending applied overtaken
    ask requests permission question unanswered
    interrupted owner_lost signal passing_cause resumes resumed resumed_by claimed_by had_begun
    is_first_turn sandbox
    cause resets_at rate_limit overloaded network out_of_credit authentication
    check repairs verification verification_failed tree tree_with_products changed_during_check
    adopted left_running output_unavailable exit_status_unknown
    repository made_from hook_failure disposition discarded set_aside configured inherited";

#[test]
fn the_sample_of_format_2_has_every_new_kind_of_record_and_side_file() {
    let sandbox = Sandbox::new();
    sandbox.unpack(THIRD_RELEASE);
    let export = sandbox.read("export.jsonl");
    for word in NEW_IN_FORMAT_2.split_whitespace() {
        assert!(export.contains(&format!("\"{word}\"")), "the sample has no {word}");
    }
    let files = format!("{:?}", sandbox.state().keys());
    for part in ["/orders/", "/texts/", "/pauses/", ".aside/", ".verify"] {
        assert!(files.contains(part), "the sample has no {part}");
    }
}

#[test]
fn a_state_directory_of_format_2_is_read_whole_and_can_be_written() {
    let sandbox = Sandbox::new();
    sandbox.unpack(THIRD_RELEASE);
    sandbox.script("ssh", "exit 255");
    assert_eq!(sandbox.format_version(), 2);
    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
    assert_eq!(sandbox.run(["data", "export"]).success().text(), sandbox.read("export.jsonl"));
    assert_eq!(sandbox.ok(["inbox"])["complete"], true);
    let ids = sandbox.released_ids();
    assert_eq!(sandbox.run(["logs", &ids["discarded"], "--verify", "--content"]).text(), "wrong\n");
    // What it was to do is known only from its kept order.
    assert_eq!(sandbox.ok(["status", &ids["queued"]])["interrupted"]["task"], "true");

    for then in sandbox.shown_by_release() {
        let id = then["id"].as_str().unwrap();
        let command = if then["outcome"].is_object() { "result" } else { "status" };
        assert_still_shows(&sandbox.ok([command, id]), &then, id);
    }

    sandbox.ok(["--journal", "imported", "data", "import", "../export.jsonl"]);
    sandbox.ok(["run", "--cwd", "/", "--", "true"]);
    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
}
