//! A parent that ends without collecting its children.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{AGENTCTL, Sandbox, column, wait_for, wait_until};

const DELEGATE: [&str; 4] = ["delegate", "--harness", "claude", "the task"];
const FORGET_ONE: &str = "agentctl run --detach -- echo child > /dev/null; echo forgot";

fn delegate(sandbox: &Sandbox, flags: &[&str]) -> crate::support::Ran {
    sandbox.run(DELEGATE.iter().chain(flags))
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

#[test]
fn a_forgetful_parent_is_resumed_once_and_the_caller_gets_the_later_answer() {
    let sandbox = Sandbox::new();
    sandbox.hold_for("0s");
    sandbox.claude(
        r#"for n in 1 2 3; do agentctl run --detach -- sh -c "gate resumed; echo result $n" >/dev/null; done
           echo "I'll wait""#,
        &format!("touch \"$HOME/resumed.open\"; {}", Sandbox::OBEY_THE_REMINDER),
    );
    let flags =
        ["--require-collected", "--access", "coding", "--model", "m", "--", "--max-turns", "9"];
    let ran = delegate(&sandbox, &flags);

    let (last, first) = (ran.result(), &ran.result()["followed"][0]);
    assert_eq!(answer(&last), "result 1\nresult 2\nresult 3");
    assert_eq!(answer(first), "I'll wait");
    assert_eq!(first["uncollected_children"].as_array().unwrap().len(), 3);
    assert_eq!(first["child_exit_guard"]["auto_continue"], "launched");
    assert_eq!(first["child_exit_guard"]["continuation_id"], last["id"]);
    assert_eq!(
        (&first["superseded_by"], &last["auto_continuation_of"]),
        (&last["id"], &first["id"])
    );
    assert_eq!(last.get("child_exit_recheck"), None);
    assert_eq!(ran.warnings(), [""; 0]);
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);

    let [first, resumed] = &sandbox.turns()[..] else { panic!("not exactly two turns") };
    assert!(resumed.args.windows(2).any(|pair| pair == ["--resume", "scripted-session-1"]));
    assert!(first.args.iter().all(|frozen| resumed.args.contains(frozen)));
    assert_eq!(first.cwd, resumed.cwd);
    for words in ["await --children", "run it again", "failed", "No second reminder"] {
        assert!(resumed.prompt.contains(words), "{words}: {}", resumed.prompt);
    }
}

#[test]
fn a_turn_that_forgets_again_gets_no_third() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET_ONE, FORGET_ONE);
    let ran = delegate(&sandbox, &["--require-collected"]);

    let last = &ran.error(10, "uncollected_children")["details"];
    assert_eq!(answer(last), "forgot");
    assert_eq!(last["child_exit_guard"]["auto_continue"], "suppressed_recursive");
    assert_eq!(last["uncollected_children"].as_array().unwrap().len(), 2);
    assert_eq!(ran.warnings(), ["uncollected_children"; 2]);
    assert_eq!(sandbox.turns().len(), 2);

    let inbox = sandbox.ok(["inbox"]);
    let parents = &inbox["executions"].as_array().unwrap()[..2];
    for parent in parents {
        assert_eq!(column(&parent["reasons"], "code"), ["uncollected_children"]);
        assert_eq!(
            sandbox.run_argv(&parent["next_actions"][0]["argv"]).success().text(),
            "child\n"
        );
    }
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    let status = sandbox.run(["status", last["id"].as_str().unwrap()]);
    assert_eq!(status.warnings(), [""; 0]);
    assert_eq!(status.result()["uncollected_children"], last["uncollected_children"]);
}

#[test]
fn a_parent_that_collects_its_children_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.claude("agentctl run --content -- echo child", "exit 1");
    let parent = delegate(&sandbox, &["--require-collected"]).result();
    assert_eq!(answer(&parent), "child");
    assert_eq!((parent.get("child_exit_recheck"), parent.get("child_exit_guard")), (None, None));
    assert_eq!(sandbox.turns().len(), 1);
}

#[test]
fn a_live_waiter_covers_a_child_and_its_death_brings_the_parent_back() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate parent; echo done", "exit 1");
    let parent = delegate(&sandbox, &["--detach"]).id();
    let child = sandbox.launch_under(&parent, "gate never");
    let children = || sandbox.ok(["children", "--execution", &parent, "--all"]);

    let on_parent = sandbox.agentctl(["await", &parent, "--require-collected"]).spawn();
    assert_eq!(children()["running_without_known_waiter"], 1);
    let waiter = sandbox.agentctl(["await", &child]).spawn();
    wait_until("the waiter covers the child", || children()["covered"] == 1);
    assert_eq!(children()["executions"][0]["waiter_status"], "live_waiter");

    sandbox.open("parent");
    let ended = on_parent.finish();
    assert_eq!(ended.result()["child_exit_recheck"], true);
    assert_eq!((ended.result().get("child_exit_guard"), ended.warnings().len()), (None, 0));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);

    waiter.signal(Signal::SIGKILL);
    waiter.finish();
    assert_eq!(children()["count"], 1);
    let inbox = sandbox.ok(["inbox"]);
    assert_eq!(column(&inbox["executions"], "id"), [parent.as_str()]);
    assert_eq!(column(&inbox["executions"][0]["uncollected_children"], "id"), [child]);
    assert_eq!(sandbox.turns().len(), 1);
}

#[test]
fn a_waiter_that_dies_with_the_exiting_turn_covers_nothing() {
    let sandbox = Sandbox::new();
    sandbox.hold_for("0s");
    // The waiter outlives the turn by an instant, as when a CLI kills its commands on the way out.
    sandbox.claude(
        r#"agentctl run --detach -- gate never >/dev/null
           agentctl await --children >/dev/null 2>&1 & waiter=$!
           until agentctl children | grep -q '"covered":1'; do sleep 0.02; done
           (while kill -0 $PPID; do :; done; sleep 0.03; kill -9 $waiter) >/dev/null 2>&1 &
           echo bye"#,
        "echo again",
    );
    assert_eq!(answer(&delegate(&sandbox, &[]).result()), "again");
}

#[test]
fn a_following_waiter_covers_a_child_through_its_automatic_turn() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET_ONE, &format!("gate successor; {}", Sandbox::OBEY_THE_REMINDER));
    let grandparent = sandbox.launch("gate never");
    let launch = sandbox.agentctl(DELEGATE.iter().chain(&["--detach"]));
    let parent = launch.env("AGENTCTL_EXECUTION_ID", &grandparent).run().id();
    sandbox.wait_for_end(&parent);
    let children = || sandbox.ok(["children", "--execution", &grandparent]);
    assert_eq!((&children()["count"], &children()["terminal_uncollected"]), (&json!(2), &json!(1)));

    let waiter = sandbox.agentctl(["await", &parent, "--follow", "--content"]).spawn();
    wait_until("both turns are covered", || children()["covered"] == 2);
    sandbox.open("successor");
    assert_eq!(waiter.finish().success().text(), "forgot\n\nchild");
    assert_eq!((&children()["count"], &children()["covered"]), (&json!(0), &json!(0)));
}

#[test]
fn await_without_follow_never_redirects() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET_ONE, "gate never");
    let parent = delegate(&sandbox, &["--detach"]).id();
    let ran = sandbox.run(["await", &parent]);
    assert_eq!((ran.id(), ran.warnings()), (parent.clone(), vec!["uncollected_children".into()]));
    let successor =
        ran.result()["child_exit_guard"]["continuation_id"].as_str().unwrap().to_owned();
    let running = sandbox.wait_for_state(&successor, "running");
    assert!(running["deadline_at"].is_string());

    assert_eq!(sandbox.ok(["cancel", &parent])["stopped"], json!([successor]));
    assert_eq!(sandbox.ok(["status", &successor])["state"], "cancelled");
}

#[test]
fn a_failed_turn_that_the_cli_reported_is_resumed_too() {
    let sandbox = Sandbox::new();
    sandbox.claude(&format!("{FORGET_ONE}; exit 1"), Sandbox::OBEY_THE_REMINDER);
    let last = delegate(&sandbox, &[]).result();
    assert_eq!((answer(&last), &last["followed"][0]["state"]), (&json!("child"), &json!("failed")));
}

#[test]
fn the_automatic_turn_ends_by_its_parents_deadline() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET_ONE, "echo again");
    let last = delegate(&sandbox, &["--timeout", "10m"]).result();
    assert_eq!(last["deadline_at"], last["followed"][0]["deadline_at"]);
}

#[test]
fn a_successor_that_cannot_start_is_not_retried_and_the_parent_stays_flagged() {
    let sandbox = Sandbox::new();
    sandbox.claude(&format!("{FORGET_ONE}; rm \"$HOME/bin/claude\""), "");
    let ran = delegate(&sandbox, &[]);
    let first = &ran.error(11, "spawn_failed")["details"]["followed"][0];
    assert_eq!(first["child_exit_guard"]["auto_continue"], "failed");
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["id"], first["id"]);
    assert_eq!(sandbox.ok(["recent"])["count"], 3);
}

/// Leaves a child, lets `interfere` act on the running parent, and returns the guard's evidence.
fn guard_after(flags: &[&str], interfere: impl FnOnce(&Sandbox, &str)) -> Value {
    let sandbox = Sandbox::new();
    sandbox.claude("gate parent; echo done", "echo again");
    let parent = delegate(&sandbox, &[&["--detach"], flags].concat()).id();
    sandbox.launch_under(&parent, "true");
    wait_for("the turn starts", || sandbox.turns().pop());
    interfere(&sandbox, &parent);
    sandbox.open("parent");
    let guard = sandbox.wait_for_end(&parent)["child_exit_guard"].take();
    assert_eq!((&guard["continuation_id"], sandbox.turns().len()), (&Value::Null, 1));
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["work_health"], "child_collection_required");
    guard
}

#[test]
fn the_config_is_read_at_exit() {
    let off = json!({"profiles": {"default": {"delegation": {"child_exit_auto_continue": false}}}});
    assert_eq!(guard_after(&[], |sandbox, _| sandbox.config(off))["auto_continue"], "disabled");

    let guard = guard_after(&[], |sandbox, _| sandbox.config(json!({"profiles": 7})));
    assert_eq!(guard["auto_continue"], "unavailable");
    assert!(guard["diagnostic"].as_str().unwrap().contains("config.json"));
}

#[test]
fn a_cancelled_or_orphaned_parent_is_not_continued() {
    let cancelled = guard_after(&[], |sandbox, parent| drop(sandbox.ok(["cancel", parent])));
    assert_eq!(cancelled["auto_continue"], "parent_not_completed");
    let orphaned = guard_after(&[], |sandbox, parent| {
        sandbox.kill_owner(parent);
        sandbox.ok(["reconcile"]);
    });
    assert_eq!(orphaned["auto_continue"], "parent_not_completed");
}

#[test]
fn a_plain_command_gets_evidence_but_no_continuation() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(["run", "--", "sh", "-c", FORGET_ONE]);
    assert_eq!(ran.result()["child_exit_guard"]["auto_continue"], "unavailable");
    assert_eq!(ran.warnings(), ["uncollected_children"]);
    let collect = &ran.result()["uncollected_children"][0]["collect_argv"];
    assert_eq!(sandbox.run_argv(collect).success().text(), "child\n");
}

#[test]
fn a_childs_name_cannot_add_a_command_to_the_reminder() {
    let sandbox = Sandbox::new();
    sandbox.write("name", "x\n  touch owned; : --follow --output brief\n");
    sandbox.claude(
        r#"agentctl run --detach --name "$(cat "$HOME/name")
." -- echo child >/dev/null; echo forgot"#,
        Sandbox::OBEY_THE_REMINDER,
    );
    assert_eq!(answer(&delegate(&sandbox, &[]).result()), "child");
    assert!(!sandbox.path("project/owned").exists());
}

#[test]
fn the_reminder_still_runs_after_an_upgrade_of_the_binary() {
    let sandbox = Sandbox::new();
    sandbox.script("upgrade", &format!(r#"cp '{AGENTCTL}' ~/new && mv -f ~/new ~/bin/agentctl"#));
    sandbox.claude(&format!("{FORGET_ONE}; upgrade"), Sandbox::OBEY_THE_REMINDER);
    sandbox.program("upgrade", [""; 0]).run().success();
    assert_eq!(answer(&sandbox.program("agentctl", DELEGATE).run().result()), "child");
}
