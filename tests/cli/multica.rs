//! `dispatch`, against a scripted `multica` whose replies are files.

use std::time::Duration;

use agentctl_journal::Error;
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, wait_until};

/// `~/before-VERB` and `~/after-VERB` may cut a call short. The refusals are worded as Multica
/// 0.4 words them.
const MULTICA: &str = r#"
cd "$HOME"; echo "$*" >> calls
while [ "$1" != issue ]; do shift; done
[ ! -e "before-$2" ] || . "./before-$2"
case $2 in
    create) if [ -e issues ] && ! echo "$*" | grep -q -e --allow-duplicate; then
                echo 'Active duplicate issue exists: MUL-1' >&2; exit 1
            fi
            cat > description; echo created >> issues; reply='{"id":"issue-1"}' ;;
    search) echo "$3" > sought; reply='{"issues":[{"id":"mention"}]}'
            ! grep -qs "$3" description || reply='{"issues":[{"id":"mention"},{"id":"issue-1"}]}' ;;
    get) text=$([ "$3" = mention ] && echo "see $(cat sought)" || tail -n 1 description)
         reply="{\"id\":\"$3\",\"description\":\"$text\",$(cat status)}" ;;
    runs) reply=$(cat "runs-of-$3" 2> /dev/null || cat runs) ;;
    comment) reply=$(cat comments) ;;
    children) reply=$(cat "children-of-$3" 2> /dev/null || echo '{"stages":[],"unstaged":[]}') ;;
    cancel-task) echo '[{"id":"run-1","status":"cancelled"}]' > runs; reply='{}' ;;
esac
[ ! -e "after-$2" ] || . "./after-$2"
printf '%s\n' "$reply"
"#;

struct Fleet(Sandbox);

impl Fleet {
    fn new() -> Self {
        let fleet = Self(Sandbox::new());
        fleet.0.script("multica", MULTICA);
        fleet.show("in_progress", "running");
        fleet
    }

    /// Sets the issue's status and that of its last run, whose agent answers in a comment. A status
    /// of the workspace's own is written `key/category`.
    fn show(&self, status: &str, run: &str) {
        let (key, category) = status.split_once('/').unwrap_or((status, status));
        let last = json!({"id": "run-1", "status": run, "result": {"output": "Posted. Bye!"},
                          "error": "it broke"});
        let older = (run != "queued").then(|| json!({"id": "run-0", "status": "failed"}));
        let runs = Value::from_iter([last].into_iter().chain(older).filter(|_| run != "none"));
        let answer = (run == "completed").then(|| comment("agent", "run-1", "the answer"));
        self.replace("comments", Value::from_iter(answer));
        self.replace("runs", runs);
        self.replace("status", format!(r#""status":"{key}","status_category":"{category}""#));
    }

    fn replace(&self, file: &str, reply: impl ToString) {
        std::fs::rename(self.0.write("draft", reply.to_string()), self.0.path(file)).unwrap();
    }

    fn dispatch(&self, flags: &[&str]) -> Ran {
        let words = ["dispatch", "--assignee", "lambda", "--title", "Fix it", "the task"];
        self.0.run(words.iter().chain(flags))
    }

    fn backdate(&self, id: &str) {
        let backdated = self.0.journal().write(|transaction| {
            let mut execution = transaction.execution(id.parse().unwrap())?;
            execution.updated_at = execution.updated_at.before(Duration::from_secs(60));
            transaction.put(&execution)?;
            Ok::<_, Error>(())
        });
        backdated.unwrap();
    }

    fn mend(&self, fault: &str) {
        std::fs::remove_file(self.0.path(fault)).unwrap();
    }
}

fn comment(author: &str, run: &str, text: &str) -> Value {
    json!({"author_type": author, "type": "comment", "source_task_id": run, "content": text})
}

fn subject(error: &Value) -> &str {
    error["details"]["execution_id"].as_str().unwrap()
}

#[test]
fn an_issue_is_created_polled_and_answered() {
    let fleet = Fleet::new();
    let settings = json!({"profile": "work", "workspace": "w-1", "server": "http://fleet.test"});
    fleet.0.config(json!({"profiles": {"default": {"multica": settings}}}));
    fleet.0.write("before-create", "agentctl recent > recorded-first");
    let issued = fleet.dispatch(&["--detach"]).result();
    let id = issued["id"].as_str().unwrap();
    assert_eq!(
        (&issued["authority"], &issued["remote"]["issue"]),
        (&json!("multica"), &json!("issue-1"))
    );
    assert!(fleet.0.read("recorded-first").contains(id));
    assert_eq!(fleet.0.read("description"), format!("the task\n\nagentctl execution: {id}"));
    assert_eq!(
        fleet.0.read("calls"),
        "--profile work --workspace-id w-1 --server-url http://fleet.test issue create --title \
         Fix it --description-stdin --assignee lambda --allow-duplicate --output json\n"
    );

    fleet.0.write("before-get", "rm before-get; exit 2");
    let waiter = fleet.0.agentctl(["await", id, "--content"]).spawn();
    wait_until("it polls again", || fleet.0.read("calls").contains("issue runs"));
    fleet.show("in_review", "completed");
    assert_eq!(waiter.finish().success().text(), "the answer");
    fleet.0.run(["continue", id, "more"]).error(5, "continue_route_unavailable");
    fleet.0.run(["logs", id]).error(5, "logs_unavailable");
}

#[test]
fn the_answer_is_what_the_last_run_to_comment_posted() {
    let fleet = Fleet::new();
    fleet.show("done", "completed");
    let notice = json!({"author_type": "agent", "type": "system", "content": "It timed out."});
    let comments = [
        comment("agent", "run-0", "A first try."),
        comment("agent", "run-1", "The report."),
        comment("agent", "run-1", "A correction."),
        comment("member", "", "Thanks!"),
        notice,
    ];
    fleet.replace("comments", json!(comments));
    assert_eq!(fleet.dispatch(&["--content"]).success().text(), "The report.\n\nA correction.");

    for without_report in [&comments[3..], &comments[..1]] {
        fleet.replace("comments", json!(without_report));
        assert_eq!(fleet.dispatch(&["--content"]).success().text(), "Posted. Bye!");
    }

    fleet.0.write("before-comment", "exit 2");
    let id = fleet.dispatch(&["--detach"]).id();
    fleet.0.run(["result", &id]).error(6, "multica_unreachable");
    assert_eq!(fleet.0.ok(["status", &id])["state"], "starting", "a sign-off is no answer");
}

#[test]
fn the_issue_and_its_last_run_decide_the_state() {
    let check = |(status, run, state): (&str, &str, &str)| {
        let fleet = Fleet::new();
        let id = fleet.dispatch(&["--detach"]).id();
        fleet.show(status, run);
        fleet.0.run(["result", &id]);
        assert_eq!(fleet.0.ok(["status", &id])["state"], state, "{status}, {run}");
    };
    let cases = [
        ("todo", "queued", "starting"),
        ("todo", "none", "attention"),
        ("todo", "completed", "completed"),
        ("in_progress", "completed", "attention"),
        ("code_review/in_progress", "completed", "completed"),
        ("review_failed/in_progress", "completed", "attention"),
        ("blocked_on_review/in_progress", "completed", "attention"),
        ("needs_input/in_progress", "completed", "attention"),
        ("shipped/done", "completed", "completed"),
        ("in_review", "running", "running"),
        ("done", "failed", "failed"),
        ("done", "none", "completed"),
        ("blocked", "completed", "attention"),
        ("done", "completed", "completed"),
        ("in_review", "failed", "failed"),
        ("in_progress", "cancelled", "cancelled"),
        ("cancelled", "completed", "cancelled"),
    ];
    // Several of them wait for a further run to appear.
    std::thread::scope(|scope| {
        cases.into_iter().for_each(|case| _ = scope.spawn(move || check(case)))
    });
}

#[test]
fn a_wait_on_an_issue_that_nobody_will_run_ends_and_says_why() {
    let fleet = Fleet::new();
    fleet.show("todo", "none");
    fleet.replace("status", r#""status":"todo","assignee_type":"member""#);
    let asked = fleet.dispatch(&[]).error(10, "attention_required");
    assert!(asked.to_string().contains("assigned to a person"), "{asked}");

    fleet.show("in_progress", "completed");
    let stalled = fleet.0.run(["await", subject(&asked)]).error(10, "attention_required");
    assert!(stalled.to_string().contains("the answer"), "{stalled}");

    fleet.show("done", "completed");
    assert_eq!(fleet.0.run(["await", subject(&asked), "--content"]).success().text(), "the answer");
}

#[test]
fn a_run_that_is_queued_a_moment_late_is_waited_for() {
    for at_first in ["[]", r#"[{"status":"failed"}]"#, r#"[{"status":"completed"}]"#] {
        let fleet = Fleet::new();
        fleet.show("todo", "queued");
        fleet.0.write("after-runs", format!("rm after-runs; reply='{at_first}'"));
        let id = fleet.dispatch(&["--detach"]).id();
        fleet.0.run(["result", &id]).error(8, "execution_not_terminal");
        assert_eq!(fleet.0.ok(["status", &id])["state"], "starting", "{at_first}");
    }
}

#[test]
fn work_goes_on_while_any_run_of_the_issue_or_below_it_is_active() {
    let fleet = Fleet::new();
    let id = fleet.dispatch(&["--detach"]).id();
    let state = || {
        fleet.0.run(["result", &id]);
        fleet.0.ok(["status", &id])["state"].take()
    };
    fleet.replace("runs", json!([{"status": "failed"}, {"status": "running"}]));
    assert_eq!(state(), "running");

    fleet.show("in_progress", "completed");
    let below = |id| json!([{"id": id, "status": "in_progress"}]);
    fleet.replace("children-of-issue-1", json!({"stages": [{"issues": below("part")}]}));
    fleet.replace("children-of-part", json!({"unstaged": below("detail")}));
    fleet.replace("runs-of-detail", json!([{"status": "running"}]));
    assert_eq!(state(), "running");

    fleet.replace("runs-of-detail", json!([{"status": "failed"}]));
    assert_eq!(state(), "attention");
}

#[test]
fn an_active_run_is_found_among_any_number_of_sub_issues() {
    let fleet = Fleet::new();
    fleet.show("todo", "completed");
    let part = |n| json!({"id": format!("part-{n}"), "status": "in_progress"});
    fleet.replace("children-of-issue-1", json!({"unstaged": Value::from_iter((0..60).map(part))}));
    fleet.replace("runs-of-part-59", json!([{"status": "running"}]));
    let id = fleet.dispatch(&["--detach"]).id();
    fleet.0.run(["result", &id]).exits(8);
    assert_eq!(fleet.0.ok(["status", &id])["state"], "running");
}

#[test]
#[ignore = "takes half a minute"]
fn multica_gets_the_time_that_it_gives_its_server() {
    let fleet = Fleet::new();
    fleet.0.write("before-create", "sleep 30");
    assert_eq!(fleet.dispatch(&["--detach"]).result()["remote"]["issue"], "issue-1");
}

#[test]
fn blocked_is_attention_until_it_is_not() {
    let fleet = Fleet::new();
    fleet.show("blocked", "completed");
    let asked = fleet.dispatch(&[]).error(10, "attention_required");
    fleet.show("in_progress", "failed");
    let failed = fleet.0.run(["await", subject(&asked)]).error(11, "remote_failure");
    assert!(failed["message"].as_str().unwrap().ends_with("it broke"));
}

#[test]
fn a_retry_finds_the_issue_rather_than_making_a_second() {
    for fault in ["before-create", "after-create"] {
        let fleet = Fleet::new();
        fleet.0.write(fault, "exit 2");
        let keyed = ["--detach", "--request-key", "once"];
        let lost = fleet.dispatch(&keyed).error(6, "launch_receipt_lost");
        assert_eq!(fleet.0.ok(["status", subject(&lost)])["liveness"], "unknown");
        fleet.mend(fault);

        fleet.0.write("after-search", "reply='{}'");
        fleet.dispatch(&keyed).error(6, "launch_receipt_lost");
        fleet.mend("after-search");
        assert_eq!(fleet.dispatch(&keyed).result()["remote"]["issue"], "issue-1");
        assert_eq!(fleet.0.read("issues"), "created\n", "{fault}");
    }
}

#[test]
fn await_finds_a_lost_issue_or_in_time_settles_that_there_is_none() {
    let fleet = Fleet::new();
    fleet.0.write("after-create", "exit 2");
    let made = fleet.dispatch(&[]).error(6, "launch_receipt_lost");
    fleet.0.write("before-create", "exit 2");
    let not_made = fleet.dispatch(&[]).error(6, "launch_receipt_lost");
    fleet.show("done", "completed");
    assert_eq!(fleet.0.run(["await", subject(&made), "--content"]).success().text(), "the answer");

    let id = subject(&not_made);
    fleet.0.run(["result", id]).error(8, "execution_not_terminal");
    fleet.backdate(id);
    fleet.0.run(["await", id]).error(11, "spawn_failed");
}

#[test]
fn a_cancel_or_a_deadline_stops_the_run() {
    let fleet = Fleet::new();
    let id = fleet.dispatch(&["--detach"]).id();
    fleet.0.write("before-cancel-task", "exit 2");
    fleet.0.run(["cancel", &id]).error(6, "remote_cancel_pending");
    fleet.mend("before-cancel-task");
    assert_eq!(fleet.0.ok(["cancel", &id])["state"], "cancelled");
    assert!(
        fleet.0.read("calls").contains("issue cancel-task run-1 --issue issue-1 --output json")
    );

    fleet.show("in_progress", "running");
    fleet.dispatch(&["--timeout", "1ms"]).error(11, "deadline_exceeded");
    assert!(fleet.0.read("runs").contains("cancelled"));
}

#[test]
fn refusals_are_named_and_leave_nothing_open() {
    let fleet = Fleet::new();
    for (status, code, diagnostic) in
        [(3, 7, "multica_unauthenticated"), (4, 3, "multica_not_found"), (5, 2, "multica_refused")]
    {
        fleet.0.write("before-create", format!("exit {status}"));
        fleet.dispatch(&[]).error(code, diagnostic);
    }
    // Multica looks the assignee up before it creates anything, and exits 1 whatever went wrong.
    let lookup = "resolve assignee: failed to resolve assignee: fetch members: GET /api/members";
    for (words, code, diagnostic) in [
        (
            r#"resolve assignee: no member, agent, or squad found matching "l""#.into(),
            3,
            "multica_not_found",
        ),
        (
            "resolve assignee: ambiguous assignee \"l\"; matches:\n  agent".into(),
            2,
            "multica_refused",
        ),
        (format!("{lookup} returned 401: invalid token"), 7, "multica_unauthenticated"),
        (format!("{lookup}: dial tcp: connect: connection refused"), 6, "multica_unreachable"),
        ("No server configured.".into(), 6, "multica_unusable"),
        ("unknown flag: --allow-duplicate".into(), 6, "multica_unusable"),
    ] {
        fleet.0.write("before-create", format!("echo '{words}' >&2; exit 1"));
        fleet.dispatch(&[]).error(code, diagnostic);
    }
    fleet.0.config(json!({"profiles": {"default": {"multica": {"executable": "./gone"}}}}));
    fleet.dispatch(&[]).error(6, "program_not_found");
    assert_eq!(fleet.0.ok(["inbox"])["total"], 0);

    let fleet = Fleet::new();
    fleet.0.write("after-create", "echo 'The service is temporarily unavailable' >&2; exit 1");
    fleet.dispatch(&[]).error(6, "launch_receipt_lost");
}

#[test]
fn a_cancel_or_a_deadline_keeps_the_answer_so_far() {
    let fleet = Fleet::new();
    fleet.show("in_progress", "completed");
    let cancelled = fleet.dispatch(&["--detach"]).id();
    fleet.0.ok(["cancel", &cancelled]);
    let late = fleet.dispatch(&["--timeout", "1ms"]).error(11, "deadline_exceeded");
    for id in [&cancelled, subject(&late)] {
        assert_eq!(fleet.0.ok(["result", id])["outcome"]["content"]["text"], "the answer");
    }
}

#[test]
fn the_wait_for_a_lost_issue_counts_from_the_last_try() {
    let fleet = Fleet::new();
    fleet.0.write("before-create", "kill -9 $PPID; exit 2");
    let try_and_die = || {
        let words = ["dispatch", "--assignee", "a", "--title", "t", "--request-key", "k", "task"];
        let mut launcher = fleet.0.agentctl(words).spawn();
        wait_until("it dies", || launcher.has_ended());
    };
    try_and_die();
    let id = fleet.0.ok(["recent"])["executions"][0]["id"].as_str().unwrap().to_owned();
    fleet.backdate(&id);
    try_and_die();
    fleet.0.run(["result", &id]).error(8, "execution_not_terminal");
}

#[test]
fn a_cancel_believes_its_reply_when_the_list_of_runs_lags() {
    let fleet = Fleet::new();
    let id = fleet.dispatch(&["--detach"]).id();
    fleet.0.write("before-cancel-task", r#"echo '{"status":"cancelled"}'; exit"#);
    assert_eq!(fleet.0.ok(["cancel", &id])["state"], "cancelled");
    assert_eq!(fleet.0.read("calls").matches("cancel-task").count(), 1);
}

#[test]
fn a_cancel_before_any_run_says_that_the_issue_stays_assigned() {
    let fleet = Fleet::new();
    fleet.0.write("runs", "[]");
    let id = fleet.dispatch(&["--detach"]).id();
    fleet.0.ok(["cancel", &id]);
    let error = fleet.0.run(["await", &id]).error(12, "cancelled");
    assert!(error["message"].as_str().unwrap().contains("issue-1 stays assigned"), "{error}");
}

#[test]
fn a_closed_issue_waits_for_its_run_but_not_for_ever() {
    let stuck = ["done", "cancelled"].map(|status| {
        let fleet = Fleet::new();
        fleet.show(status, "running");
        let waiter = fleet.0.agentctl(["await", &fleet.dispatch(&["--detach"]).id()]).spawn();
        (waiter, fleet)
    });
    let fleet = Fleet::new();
    fleet.show("done", "completed");
    fleet.0.write("after-runs", r#"rm after-runs; reply='[{"status":"running"}]'"#);
    assert_eq!(fleet.dispatch(&["--content"]).success().text(), "the answer");
    assert_eq!(stuck.map(|(waiter, _fleet)| waiter.finish().code), [0, 12]);
}

#[test]
fn replies_need_no_id_that_is_not_used() {
    let fleet = Fleet::new();
    fleet.0.write("after-get", r#"reply='{"status":"done"}'"#);
    fleet.0.write("runs", r#"[{"status":"completed","result":{"output":"the answer"}}]"#);
    assert_eq!(fleet.dispatch(&["--content"]).success().text(), "the answer");
}

#[test]
fn a_retry_passes_over_a_hit_only_if_its_description_shows_it_to_be_another() {
    for (description, issues) in [
        ("", 1),
        ("hidden", 1),
        ("see $(cat sought)", 2),
        ("agentctl execution: $(cat sought) agentctl execution: exec-other", 2),
    ] {
        let fleet = Fleet::new();
        let keyed = ["--detach", "--request-key", "once"];
        fleet.0.write("after-create", "rm after-create; exit 2");
        fleet.dispatch(&keyed).error(6, "launch_receipt_lost");
        let reply = format!(r#"reply="{{\"description\":\"{description}\"}}""#);
        fleet.0.write("after-get", format!(r#"[ "$3" = mention ] || {reply}"#));
        assert_eq!(fleet.dispatch(&keyed).result()["remote"]["issue"], "issue-1");
        assert_eq!(fleet.0.read("issues").lines().count(), issues, "{description}");
    }
}

#[test]
fn a_multica_that_has_moved_since_the_dispatch_is_looked_up_again() {
    let fleet = Fleet::new();
    let id = fleet.dispatch(&["--detach"]).id();
    fleet.0.move_program("multica");
    fleet.show("done", "completed");
    assert_eq!(fleet.0.ok(["await", &id])["state"], "completed");
}
