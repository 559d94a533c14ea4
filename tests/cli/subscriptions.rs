//! `subscribe`, and the delivery of notifications.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use agentctl_journal::Error;
use agentctl_journal::internal::{Subscription, SubscriptionId};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, check, column, wait_until};

const ASKS: &str = r#"gate ask; echo '{"type":"attention","message":"s3cret question"}'
    gate end; echo '{"type":"result","result":"s3cret answer","is_error":false}'"#;

fn subscribe(sandbox: &Sandbox, id: &str, destination: &str, target: &str, more: &[&str]) -> Ran {
    let words = ["--execution", id, "--destination", destination, "--target", target];
    sandbox.run(["subscribe", "create"].iter().chain(&words).chain(more))
}

fn parse(line: &str) -> Value {
    let notification = serde_json::from_str(line).unwrap();
    check("notification", &notification);
    notification
}

/// The notifications in a file of the project, once there are that many.
#[track_caller]
fn received(sandbox: &Sandbox, file: &str, count: usize) -> Value {
    let read = || sandbox.read(&format!("project/{file}"));
    wait_until("the notifications arrive", || read().matches('\n').count() >= count);
    assert_eq!(read().lines().count(), count, "{}", read());
    read().lines().map(parse).collect()
}

/// Lets `gate end` through, and waits until the owner has made its last attempt.
fn end(sandbox: &Sandbox, id: &str) {
    let owner_exit = sandbox.owner_exit(id);
    sandbox.open("end");
    owner_exit();
}

#[test]
fn a_file_hears_of_attention_and_of_the_end_but_not_of_what_was_said() {
    let sandbox = Sandbox::new();
    let launch = ["run", "--detach", "--adapter", "generic-process", "--", "sh", "-c", ASKS];
    let id = sandbox.run(launch).id();
    let created = subscribe(&sandbox, &id, "file", "both", &[]).result();
    assert_eq!(created["target"], sandbox.path("project/both").to_str().unwrap());
    subscribe(&sandbox, &id, "file", "last", &["--kind", "terminal"]).success();

    sandbox.open("ask");
    assert_eq!(column(&received(&sandbox, "both", 1), "kind"), ["attention"]);
    end(&sandbox, &id);
    let both = received(&sandbox, "both", 2);
    assert_eq!(column(&both, "state"), ["attention", "completed"]);
    assert_ne!(both[0]["dedupe_key"], both[1]["dedupe_key"]);
    assert_eq!(column(&both, "event_dedupe_key"), column(&both, "event_id"));
    assert_eq!(received(&sandbox, "last", 1)[0]["event_id"], both[1]["event_id"]);
    assert!(!both.to_string().contains("s3cret"));
    assert_eq!(
        fs::metadata(sandbox.path("project/both")).unwrap().permissions().mode() & 0o777,
        0o600
    );

    assert_eq!(sandbox.ok(["status", &id])["acknowledged_at"], Value::Null);
    assert_eq!(sandbox.run_argv(&both[1]["collect_argv"]).text(), "s3cret answer");
    let shown = sandbox.ok(["subscribe", "show", created["id"].as_str().unwrap()]);
    assert_eq!((&shown["state"], &shown["undelivered"]), (&json!("finished"), &json!([])));
}

#[test]
fn a_socket_and_a_command_are_told_and_no_shell_reads_the_arguments() {
    let sandbox = Sandbox::new();
    let listener = UnixListener::bind(sandbox.path("project/socket")).unwrap();
    listener.set_nonblocking(true).unwrap();
    sandbox.script(
        "hook",
        r#"printf '%s|' "$@" "$AGENTCTL_EXECUTION_ID" > "$HOME/args"; cat > "$HOME/project/stdin""#,
    );
    let parent = sandbox.launch("gate never");
    let id = sandbox.launch_under(&parent, "gate end");
    subscribe(&sandbox, &id, "unix", "socket", &[]).success();
    subscribe(&sandbox, &id, "command", "../bin/hook", &["--arg", "$(id); *", "--arg", "--flag"])
        .success();
    end(&sandbox, &id);

    let mut line = String::new();
    listener.accept().unwrap().0.read_to_string(&mut line).unwrap();
    assert_eq!(parse(&line)["parent_execution_id"], parent);
    assert_eq!(received(&sandbox, "stdin", 1)[0]["execution_id"], id);
    assert_eq!(sandbox.read("args"), "$(id); *|--flag||");
}

#[test]
fn retries_are_bounded_and_reconcile_sends_what_is_left_under_the_same_key() {
    let sandbox = Sandbox::new();
    sandbox.script(
        "flaky",
        r#"cat >> "$HOME/project/tries"; echo not yet >&2; [ -e "$HOME/mended" ]"#,
    );
    mkfifo(&sandbox.path("project/unread"), Mode::S_IRWXU).unwrap();
    let id = sandbox.launch("gate end");
    let flaky = subscribe(&sandbox, &id, "command", "flaky", &[]).id();
    let unread = subscribe(&sandbox, &id, "file", "unread", &[]).id();
    end(&sandbox, &id);

    let owed = &sandbox.ok(["subscribe", "show", &flaky])["undelivered"][0];
    assert_eq!(
        (&owed["attempts"], &owed["last_error"]),
        (&json!(3), &json!("exit status: 1: not yet"))
    );
    let before = sandbox.state();
    assert_eq!(
        column(&sandbox.ok(["reconcile", "--plan"])["undelivered"], "execution_id").len(),
        2
    );
    assert!(sandbox.state() == before);

    sandbox.write("mended", "");
    let reconciled = sandbox.run(["reconcile"]);
    assert_eq!(reconciled.result()["delivered"], 1);
    assert_eq!(column(&reconciled.result()["undelivered"], "subscription_id"), [&*unread]);
    assert_eq!(reconciled.warnings(), ["notifications_undelivered"]);

    assert_eq!(sandbox.ok(["subscribe", "cancel", &unread])["undelivered"], json!([]));
    assert_eq!(sandbox.ok(["reconcile"])["delivered"], 0);
    let keys = column(&received(&sandbox, "tries", 4), "dedupe_key");
    assert!(keys.iter().all(|key| *key == keys[0]));
}

#[test]
fn a_stuck_destination_holds_up_nobody_and_a_killed_sender_loses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.script("slow", r#"cat >> "$HOME/project/tries"; gate slow"#);
    let id = sandbox.launch("gate end");
    subscribe(&sandbox, &id, "command", "slow", &[]).success();
    subscribe(&sandbox, &id, "file", "prompt", &[]).success();
    let (owner, owner_exit) = (sandbox.owner_pid(&id), sandbox.owner_exit(&id));
    sandbox.open("end");

    sandbox.run(["await", &id]).success();
    received(&sandbox, "prompt", 1);
    received(&sandbox, "tries", 1);
    assert_eq!(sandbox.ok(["reconcile"])["delivered"], 0, "the owner is still sending");
    kill(owner, Signal::SIGKILL).unwrap();
    owner_exit();
    sandbox.open("slow");
    assert_eq!(sandbox.ok(["reconcile"])["undelivered"], json!([]));
    received(&sandbox, "tries", 2);
}

#[test]
fn whoever_settles_a_lost_owner_sends_its_notification() {
    let sandbox = Sandbox::new();
    for settler in ["await", "cancel", "reconcile"] {
        let id = sandbox.launch("gate never");
        subscribe(&sandbox, &id, "file", settler, &[]).success();
        sandbox.work_pid(&id);
        sandbox.kill_owner(&id);
        sandbox.run(if settler == "reconcile" { vec![settler] } else { vec![settler, &id] });
        assert_eq!(column(&received(&sandbox, settler, 1), "state"), ["orphaned"]);
    }
}

#[test]
fn a_collector_that_settles_does_not_wait_for_a_stuck_destination() {
    let sandbox = Sandbox::new();
    sandbox.script("slow", r#"gate slow; cat >> "$HOME/project/late""#);
    let id = sandbox.launch("gate never");
    let subscription = subscribe(&sandbox, &id, "command", "slow", &[]).id();
    sandbox.work_pid(&id);
    sandbox.kill_owner(&id);
    sandbox.run(["await", &id]).exits(13);

    let owed = || sandbox.ok(["subscribe", "show", &subscription])["undelivered"].take();
    assert_eq!(owed()[0]["attempts"], 0);
    sandbox.open("slow");
    received(&sandbox, "late", 1);
    wait_until("the courier is done", || owed() == json!([]));
}

#[test]
fn work_that_has_already_ended_is_reported_at_once_even_to_a_command_that_reconciles() {
    let sandbox = Sandbox::new();
    sandbox.script("hook", r#"agentctl reconcile && cat >> "$HOME/project/told""#);
    let id = sandbox.run(["run", "--", "true"]).id();
    let subscription = subscribe(&sandbox, &id, "command", "hook", &[]).id();
    let show = || sandbox.ok(["subscribe", "show", &subscription]);
    wait_until("it has arrived", || show()["undelivered"] == json!([]));
    assert_eq!(column(&received(&sandbox, "told", 1), "state"), ["completed"]);
}

#[test]
fn only_an_active_terminal_subscription_covers_and_only_while_the_child_works() {
    let sandbox = Sandbox::new();
    let parent = sandbox.launch("gate never");
    let launch = ["run", "--detach", "--adapter", "generic-process", "--", "sh", "-c", ASKS];
    let child = sandbox.agentctl(launch).env("AGENTCTL_EXECUTION_ID", &parent).run().id();
    let covered = || sandbox.ok(["children", "--execution", &parent])["covered"] == 1;
    let to_file = |file, flags: &[&str]| subscribe(&sandbox, &child, "file", file, flags).id();

    to_file("attention", &["--kind", "attention"]);
    let brief = to_file("expired", &["--ttl", "1ms"]);
    wait_until("it expires", || sandbox.ok(["subscribe", "show", &brief])["state"] == "expired");
    assert!(!covered());
    let cancelled = to_file("cancelled", &[]);
    assert!(covered());
    let first = sandbox.ok(["subscribe", "cancel", &cancelled]);
    assert_eq!(sandbox.ok(["subscribe", "cancel", &cancelled]), first);
    assert!(!covered());

    let active = to_file("active", &["--kind", "terminal"]);
    let listed = sandbox.ok(["children", "--execution", &parent, "--all"]);
    assert_eq!(listed["executions"][0]["waiter_status"], "subscription");
    sandbox.open("ask");
    received(&sandbox, "attention", 1);
    assert!(!covered());
    end(&sandbox, &child);
    received(&sandbox, "active", 1);
    assert_eq!(sandbox.ok(["children", "--execution", &parent])["terminal_uncollected"], 1);
    assert!(
        !sandbox.path("project/expired").exists() && !sandbox.path("project/cancelled").exists()
    );

    let list = sandbox.ok(["subscribe", "list", "--execution", &child, "--limit", "2"]);
    assert_eq!(column(&list["subscriptions"], "id"), [active, cancelled]);
    assert_eq!((&list["total"], &list["has_more"]), (&json!(4), &json!(true)));
}

#[test]
fn unrelated_subscriptions_change_nothing() {
    let sandbox = Sandbox::new();
    let parent = sandbox.launch("gate never");
    let child = sandbox.launch_under(&parent, "gate end");
    let own = subscribe(&sandbox, &child, "file", "told", &[]).id().parse().unwrap();
    let journal = sandbox.journal();
    let rows_read = || {
        let cost = journal.read(journal.busy_deadline(), |snapshot| {
            snapshot.subscriptions(&snapshot.execution(child.parse().unwrap())?)?;
            Ok::<_, Error>(snapshot.cost())
        });
        cost.unwrap()
    };
    let alone = rows_read();
    let crowded = journal.write(|change| {
        let mut other = change.execution(parent.parse().unwrap())?;
        let like =
            Subscription { execution_id: other.id, ..change.find_subscription(own)?.unwrap() };
        (0..1025).try_for_each(|_| {
            change.subscribe(
                &mut other,
                &Subscription { id: SubscriptionId::generate()?, ..like.clone() },
            )
        })
    });
    crowded.unwrap();

    assert_eq!(rows_read(), alone);
    assert_eq!(sandbox.ok(["children", "--execution", &parent])["covered"], 1);
    assert_eq!(sandbox.ok(["subscribe", "list"])["total"], 1026);
    end(&sandbox, &child);
    received(&sandbox, "told", 1);
}

#[test]
fn a_subscription_that_could_never_work_is_refused() {
    let sandbox = Sandbox::new();
    let unknown = SubscriptionId::generate().unwrap().to_string();
    sandbox.run(["subscribe", "cancel", &unknown]).error(3, "subscription_not_found");
    let nobody = sandbox.run(["id", "generate", "exec"]).id();
    subscribe(&sandbox, &nobody, "file", "out", &[]).error(3, "execution_not_found");
    assert!(sandbox.state().is_empty());

    let id = sandbox.launch("gate never");
    let (journal, long) = (sandbox.journal_path(), "s".repeat(200));
    for (destination, target, more, code, diagnostic) in [
        ("file", ".", &[][..], 2, "invalid_target"),
        ("file", journal.to_str().unwrap(), &[], 2, "invalid_target"),
        ("unix", &long, &[], 2, "invalid_target"),
        ("file", "two\nlines", &[], 2, "invalid_path"),
        ("file", "out", &["--ttl", "0"], 2, "invalid_ttl"),
        ("file", "out", &["--arg", "x"], 2, "invalid_arguments"),
        ("file", "out", &["--kind", "started"], 2, "invalid_arguments"),
        ("webhook", "out", &[], 2, "invalid_arguments"),
        ("command", "no-such-program", &[], 6, "program_not_found"),
    ] {
        subscribe(&sandbox, &id, destination, target, more).error(code, diagnostic);
    }
    assert_eq!(sandbox.ok(["subscribe", "list"])["total"], 0);
    let early = subscribe(&sandbox, &id, "unix", "later.sock", &[]);
    assert_eq!(early.warnings(), ["subscription_target_missing"]);
}

/// An agent whose first turn forgets a child, and so is followed by a held turn.
fn forgetful_parent(sandbox: &Sandbox) -> String {
    let forgets = "gate parent; agentctl run --detach -- gate end >/dev/null; echo later";
    sandbox.claude(forgets, &format!("{}; echo done", Sandbox::OBEY_THE_REMINDER));
    sandbox.run(["delegate", "--harness=claude", "--detach", "task"]).id()
}

#[test]
fn a_subscription_goes_on_to_the_automatic_turn_and_only_its_end_is_final() {
    let sandbox = Sandbox::new();
    let parent = forgetful_parent(&sandbox);
    let early = subscribe(&sandbox, &parent, "file", "early", &[]).id();
    let dropped = subscribe(&sandbox, &parent, "file", "dropped", &[]).id();
    sandbox.open("parent");
    let held = sandbox.wait_for_end(&parent)["child_exit_guard"]["continuation_id"].take();
    let late = subscribe(&sandbox, &parent, "file", "late", &[]).id();
    for file in ["early", "dropped", "late"] {
        received(&sandbox, file, 1);
    }
    let shown = sandbox.ok(["subscribe", "show", &early]);
    assert_eq!(json!([shown["state"], shown["follows"]]), json!(["active", held]));
    sandbox.ok(["subscribe", "cancel", &dropped]);

    end(&sandbox, held.as_str().unwrap());
    let last = subscribe(&sandbox, &parent, "file", "last", &[]).id();
    for (file, id) in [("early", &early), ("late", &late), ("last", &last)] {
        let told = received(&sandbox, file, 2);
        let turn = |n: usize| json!([told[n]["execution_id"], told[n]["final"]]);
        assert_eq!([turn(0), turn(1)], [json!([parent, false]), json!([held, true])]);
        assert_eq!(column(&told, "subscription_id"), [id.as_str(); 2]);
        assert_eq!(told[1].get("name"), None);
    }
    received(&sandbox, "dropped", 1);
    assert_eq!(sandbox.ok(["subscribe", "show", &early])["state"], "finished");
    assert_eq!(sandbox.ok(["subscribe", "list"])["total"], 4);

    sandbox.run(["data", "verify"]).success();
    sandbox.run(["data", "salvage", "--to", "salvaged"]).success();
    sandbox.run(["--journal", "salvaged", "data", "verify"]).success();
    assert_eq!(sandbox.ok(["--journal", "salvaged", "subscribe", "show", &early])["follows"], held);
    wait_until("all has arrived", || sandbox.ok(["reconcile"])["undelivered"] == json!([]));
    sandbox.run(["await", &parent, "--follow"]).success();
    let cleanup =
        |flags: &[&str]| sandbox.ok(["data", "cleanup", "--before=0s"].iter().chain(flags));
    let plan = cleanup(&["--plan"]);
    cleanup(&["--apply", "--plan-digest", plan["plan_digest"].as_str().unwrap()]);
    assert_eq!(sandbox.ok(["subscribe", "list"])["total"], 0);
    sandbox.run(["data", "verify"]).success();
}
