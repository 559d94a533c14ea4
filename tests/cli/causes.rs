//! What every view says of a failure's cause, and of a CLI that gets nowhere.

use serde_json::{Value, json};

use crate::activity::script_claude;
use crate::support::{Sandbox, repository, wait_for, wait_until};

/// A reset that no test lives to see.
pub const RESET: &str = "2999-01-01T00:00:00.000000Z";

/// A shell line that reports a usage limit to `--adapter generic-process`.
pub fn report_limit() -> String {
    let event = json!({"type": "result", "is_error": true, "result": "No.", "cause": "usage_limit", "resets_at": RESET});
    format!("echo '{event}'")
}

#[track_caller]
pub fn assert_limited(execution: &Value) {
    let failure = &execution["outcome"]["failure"];
    assert_eq!([&failure["cause"], &failure["resets_at"]], ["usage_limit", RESET], "{execution}");
}

/// Installs an `omp` that prints what the real one did in an outage, and counts its runs.
fn omp_in_outage(sandbox: &Sandbox, outage: &str) {
    let path = repository().join(format!("tests/streams/omp-18.2.3/outage-{outage}.jsonl"));
    sandbox.script("omp", &format!("echo >> $HOME/runs; cat '{}'; exit 1", path.display()));
}

fn delegate(sandbox: &Sandbox, harness: &str, flags: &[&str]) -> String {
    sandbox.run([&["delegate", "--detach", "--harness", harness, "Go."], flags].concat()).id()
}

#[test]
fn every_output_names_the_cause_and_the_reset() {
    let sandbox = Sandbox::new();
    omp_in_outage(&sandbox, "usage-limit");
    let id = delegate(&sandbox, "omp", &[]);
    sandbox.wait_for_end(&id);
    assert_eq!(sandbox.ok(["status", &id])["outage"]["cause"], "usage_limit");
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["outage"]["cause"], "usage_limit");
    for view in [
        "status ID text",
        "inbox text",
        "tree text",
        "recent text",
        "await ID text",
        "await ID brief",
    ] {
        let (command, format) = view.rsplit_once(' ').unwrap();
        let ran = sandbox.run(command.replace("ID", &id).split(' ').chain(["--output", format]));
        let shown = ran.text() + &ran.stderr;
        assert!(shown.contains("usage_limit, resets in 2h"), "{view:?}: {shown}");
    }
    let failure = &sandbox.ok(["result", &id])["outcome"]["failure"];
    assert_eq!((&failure["cause"], &failure["retryable"]), (&json!("usage_limit"), &json!(true)));
    assert!(failure["resets_at"].is_string());
}

#[test]
fn a_dropped_connection_is_retried_and_an_account_without_credit_is_not() {
    for (outage, cause, runs) in [("dropped", "network", 3), ("out-of-credit", "out_of_credit", 1)]
    {
        let sandbox = Sandbox::new();
        omp_in_outage(&sandbox, outage);
        let id = delegate(&sandbox, "omp", &["--retries", "2", "--retry-delay", "0"]);
        sandbox.wait_for_end(&id);
        assert_eq!(sandbox.read("runs").lines().count(), runs, "{outage}");
        let attempts = &sandbox.ok(["result", &id])["outcome"]["attempts"];
        assert_eq!(attempts[runs - 1]["failure"]["cause"], cause);
    }
}

#[test]
fn a_plain_commands_output_is_never_a_cause() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch(&format!("{0}; {0} >&2; exit 1", report_limit()));
    sandbox.wait_for_end(&id);
    let failure = &sandbox.ok(["result", &id])["outcome"]["failure"];
    assert_eq!((&failure["cause"], &failure["retryable"]), (&Value::Null, &json!(false)));
}

#[test]
fn a_clis_own_retries_are_no_progress() {
    let sandbox = Sandbox::new();
    let retry = |attempt| json!({"type": "system", "subtype": "api_retry", "attempt": attempt, "max_retries": 9, "error": "overloaded"});
    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Edit"}]}});
    let steps =
        [retry(1), json!("gate second"), retry(2), json!("gate over"), call, json!("gate end")];
    script_claude(&sandbox, &steps);
    let id = delegate(&sandbox, "claude", &[]);
    let once_it_shows = |activity: &str| {
        wait_for(activity, || {
            Some(sandbox.ok(["status", &id])).filter(|status| status["activity"] == activity)
        })
    };

    let first = once_it_shows("retry 1 of 9: overloaded");
    sandbox.open("second");
    let second = once_it_shows("retry 2 of 9: overloaded");
    assert_eq!(
        (&second["progress_at"], &second["retrying"]),
        (&first["progress_at"], &json!(true))
    );
    assert!(sandbox.run(["status", &id, "--output", "text"]).text().contains("no progress for "));
    let is_listed =
        || sandbox.ok(["inbox", "--stale-after", "0"]).to_string().contains("is retrying");
    wait_until("the inbox says that it retries", is_listed);

    sandbox.open("over");
    let working = once_it_shows("Edit");
    assert!(working["progress_at"] != first["progress_at"] && working["retrying"].is_null());
}
