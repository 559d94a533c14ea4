//! `await`, `result`, `logs` and `cancel` on a forwarding record.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::*;
use crate::support::{column, is_running, wait_until};

const SESSION: (&str, &str) = ("CLAUDE_CODE_SESSION_ID", "s");

#[test]
fn looking_uses_the_cache_and_result_asks_once() {
    let hosts = Hosts::new();
    let launch = hosts.call(&["--detach"], "gate go; echo late").env(SESSION.0, SESSION.1);
    let id = launch.run().id();
    hosts.far.open("go");
    hosts.far.wait_for_end(&id);

    let before = hosts.near.state();
    for command in [&["status", &id][..], &["inbox"], &["children"], &["recent"], &["tree"]] {
        hosts.near.agentctl(command).env(SESSION.0, SESSION.1).run().success();
    }
    let cached = hosts.near.ok(["status", &id]);
    assert!(cached["terminal_at"].is_null() && cached["remote"]["observed_at"].is_string());
    assert!(hosts.connections() == 1 && hosts.near.state() == before);

    hosts.link(UNREACHABLE);
    hosts.near.run(["result", &id]).error(6, "remote_unreachable");
    assert_eq!(hosts.near.ok(["status", &id])["liveness"], "unreachable");
    hosts.link(WORKS);
    assert_eq!(answer(&hosts.near.ok(["result", &id])), "late\n");
    assert_eq!(hosts.far.ok(["status", &id])["acknowledgement_source"], "result");
}

#[test]
fn await_outlasts_an_outage_and_covers_the_work_meanwhile() {
    let hosts = Hosts::new();
    let id = hosts.call(&["--detach"], "gate go; echo ok").env(SESSION.0, SESSION.1).run().id();
    let count = || hosts.near.agentctl(["children"]).env(SESSION.0, SESSION.1).run().result();
    let target = hosts.near.path("events");
    let subscribe = ["subscribe", "create", "--execution", &id, "--destination", "file"];
    hosts.near.ok(subscribe.iter().chain(&["--target", target.to_str().unwrap()]));
    assert_eq!(count()["count"], 1);

    hosts.link(UNREACHABLE);
    let waiter = hosts.near.agentctl(["await", &id]).spawn();
    wait_until("it has tried twice", || hosts.connections() >= 3);
    assert_eq!(count()["covered"], 1);
    hosts.link(WORKS);
    hosts.far.open("go");
    assert_eq!(answer(&waiter.finish().result()), "ok\n");
    assert_eq!(hosts.inboxes(), [0, 0]);
    wait_until("the subscriber hears", || hosts.near.read("events").contains(&id));
}

#[test]
fn neither_host_acknowledges_before_delivery_and_a_lost_acknowledgement_loses_nothing() {
    let hosts = Hosts::new();
    let id = hosts.launch("echo kept");
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    hosts.near.agentctl(["await", &id]).stdout(closed).run().exits(70);
    assert_eq!(hosts.inboxes(), [1, 1]);

    hosts.link(UNREACHABLE);
    let ran = hosts.near.run(["await", &id]);
    assert_eq!((answer(&ran.result()).as_str(), hosts.inboxes()), (Some("kept\n"), [0, 1]));
    hosts.link(WORKS);
    let advice = ran.stderr.split("To clear it there: ").nth(1).unwrap();
    hosts.near.program("sh", ["-c", advice]).run().success();
    assert_eq!(hosts.inboxes(), [0, 0]);
}

#[test]
fn a_stalled_acknowledgement_is_given_up_early() {
    let hosts = Hosts::new();
    let id = hosts.launch("echo kept");
    hosts.link(r#"mkdir "$HOME/asked" 2> /dev/null || gate never; far"#);
    let ran = hosts.near.run(["await", &id, "--content"]);
    assert_eq!((ran.success().text().as_str(), hosts.inboxes()), ("kept\n", [0, 1]));
    assert!(ran.stderr.contains("within 5 s") && ran.stderr.contains("dismiss"), "{ran:?}");
}

#[test]
fn connections_that_answer_and_then_drop_are_retried_ever_more_slowly() {
    let hosts = Hosts::new();
    let id = hosts.launch("gate never");
    // A blank line, the greeting and one report.
    hosts.link("far | head -n 3; exit 255");
    let began = Instant::now();
    let _waiter = hosts.near.agentctl(["await", &id]).spawn();
    wait_until("it has paused four times", || hosts.connections() >= 6);
    assert!(began.elapsed() >= Duration::from_millis(250 + 500 + 1000 + 2000));
}

#[test]
fn logs_of_a_launch_in_doubt_say_how_to_settle_it() {
    let hosts = Hosts::new();
    hosts.link(LOSES_THE_REQUEST);
    let id = subject(&hosts.run(&[], COUNTED).error(6, "launch_receipt_lost"));
    hosts.link(WORKS);
    let error = hosts.near.run(["logs", &id]).error(5, "logs_unavailable");
    assert!(error["message"].as_str().unwrap().contains("has not reached far. Await it"));
}

#[test]
fn a_killed_waiter_takes_ssh_and_the_far_end_with_it_but_not_the_work() {
    let hosts = Hosts::new();
    let id = hosts.launch("gate go");
    hosts.link(r#"line="echo \$\$ > far.pid; exec $line"; far"#);
    let waiter = hosts.near.agentctl(["await", &id]).spawn();
    wait_until("the far end starts", || hosts.far.read("far.pid").ends_with('\n'));
    let pids = [hosts.near.read("ssh.pids"), hosts.far.read("far.pid")]
        .map(|pids| Pid::from_raw(pids.lines().last().unwrap().parse().unwrap()));
    waiter.signal(Signal::SIGKILL);
    wait_until("both end", || !pids.into_iter().any(is_running));
    assert_eq!(hosts.far.ok(["status", &id])["liveness"], "alive");
}

#[test]
fn attention_that_is_over_there_does_not_stop_a_wait_here() {
    let hosts = Hosts::new();
    let script = r#"echo '{"type":"attention","message":"approve"}'; gate go
                    echo '{"type":"result","result":"approved","is_error":false}'"#;
    let id = hosts.run(&["--detach", "--adapter", "generic-process"], script).id();
    hosts.near.run(["await", &id]).error(10, "attention_required");
    hosts.near.run(["await", &id]).error(10, "attention_required");
    hosts.far.open("go");
    hosts.far.wait_for_end(&id);
    assert_eq!(answer(&hosts.near.ok(["await", &id])), "approved");
}

#[test]
fn children_on_one_host_share_a_connection() {
    let hosts = Hosts::new();
    let launch = |n| hosts.call(&["--detach"], &format!("gate go; echo {n}"));
    let ids = [1, 2, 3].map(|n| launch(n).env(SESSION.0, SESSION.1).run().id());
    hosts.far.open("go");
    let all = hosts.near.agentctl(["await", "--children"]).env(SESSION.0, SESSION.1).run();
    assert_eq!(column(&all.result()["executions"], "id"), ids);
    assert_eq!((hosts.connections(), hosts.inboxes()), (3 + 1 + 1, [0, 0]));
}

#[test]
fn logs_come_from_the_far_host() {
    let hosts = Hosts::new();
    let id = hosts.launch("echo one; echo oops >&2; gate go; echo two");
    let follower = hosts.near.agentctl(["logs", &id, "--follow", "--content"]).spawn();
    hosts.far.open("go");
    assert_eq!(follower.finish().success().text(), "one\ntwo\n");
    let page = hosts.near.ok(["logs", &id, "--stderr", "--offset", "1", "--limit", "2"]);
    assert_eq!((page["text"].as_str(), page["total_bytes"].as_u64()), (Some("op"), Some(5)));
}

#[test]
fn a_cancel_that_cannot_reach_its_host_says_so_and_is_carried_out_later() {
    let hosts = Hosts::new();
    let id = hosts.launch("gate never");
    hosts.link(UNREACHABLE);
    hosts.near.run(["cancel", &id]).error(6, "remote_cancel_pending");
    assert_eq!(hosts.far.ok(["status", &id])["liveness"], "alive");
    hosts.link(WORKS);
    hosts.near.run(["await", &id]).error(12, "cancelled");
}

#[test]
fn ctrl_c_cancels_the_remote_work_that_the_command_started() {
    let hosts = Hosts::new();
    let launcher = hosts.call(&[], "gate never").spawn();
    wait_until("it waits", || hosts.connections() == 2);
    launcher.signal(Signal::SIGINT);
    let id = subject(&launcher.finish().error(130, "interrupted"));
    assert_eq!(hosts.far.ok(["status", &id])["state"], "cancelled");
}

#[test]
fn a_host_that_has_lost_the_record_proves_nothing_and_can_be_abandoned() {
    let hosts = Hosts::new();
    let id = hosts.launch("gate never");
    hosts.link(r#"line="$line --journal other.redb"; far"#);
    hosts.near.run(["await", &id]).error(13, "remote_record_missing");
    assert!(hosts.near.ok(["status", &id])["terminal_at"].is_null());

    let given_up = hosts.near.run(["cancel", &id, "--abandon"]);
    assert_eq!(given_up.result()["state"], "orphaned");
    assert_eq!(given_up.warnings(), ["remote_work_abandoned"]);
}

#[test]
fn an_owner_that_is_lost_there_orphans_the_work() {
    let hosts = Hosts::new();
    let id = hosts.launch("gate never");
    hosts.far.work_pid(&id);
    hosts.far.kill_owner(&id);
    hosts.near.run(["await", &id]).error(13, "owner_lost");
}

#[test]
#[ignore = "takes up to a minute"]
fn a_long_wait_keeps_its_connection_and_refreshes_an_old_observation() {
    let hosts = Hosts::new();
    let id = hosts.launch("gate never");
    let _waiter = hosts.near.agentctl(["await", &id]).spawn();
    hosts.near.wait_for_state(&id, "running");
    let observed_at = || hosts.near.ok(["status", &id])["remote"]["observed_at"].clone();
    // The first report may come after the first backdating, but not after the second.
    for _ in 0..2 {
        let backdated = hosts.near.journal().write(|transaction| {
            let mut execution = transaction.execution(id.parse().unwrap())?;
            let old = "2020-01-01T00:00:00Z".parse().ok();
            execution.remote.as_mut().unwrap().observed_at = old;
            transaction.put(&execution)
        });
        backdated.unwrap();
        wait_until("it is refreshed", || !observed_at().as_str().unwrap().starts_with("2020"));
    }
    assert_eq!(hosts.connections(), 2);
}

#[test]
fn what_the_shell_tool_would_cut_stays_open_on_both_hosts_until_it_is_read_in_brief() {
    let mut hosts = Hosts::new();
    hosts.near.env.insert("CODEX_THREAD_ID".into(), "thread".into());
    let id = hosts.launch("seq 200000; echo VERDICT");
    hosts.far.wait_for_end(&id);
    let cut = hosts.near.run(["result", &id]);
    assert!(cut.warnings().contains(&"result_left_uncollected".into()), "{cut:?}");
    assert_eq!(hosts.inboxes(), [1, 1]);

    let read = hosts.near.run_argv(&cut.json["next_actions"][0]["argv"]);
    assert!(read.stdout.len() <= 10_000 && read.text().ends_with("200000\nVERDICT\n"), "{read:?}");
    assert_eq!(hosts.inboxes(), [0, 0]);
}

/// Reading the end of a remote log is slow enough for a signal to come after the wait.
#[test]
fn a_signal_that_comes_while_a_reply_is_put_together_leaves_all_of_it_open() {
    let mut hosts = Hosts::new();
    hosts.near.env.insert("CLAUDE_CODE_SESSION_ID".into(), "s".into());
    let log = hosts.launch("seq 200000");
    hosts.near.run(["await", &log]).success();
    hosts.near.wait_for_end(&hosts.near.launch("echo short"));

    hosts.link("touch ~/asked.open; gate never");
    let waiter = hosts.near.agentctl(["await", "--children", "--output", "brief"]).spawn();
    hosts.near.program("gate", ["asked"]).run();
    waiter.signal(nix::sys::signal::Signal::SIGINT);

    let reply = waiter.finish().text();
    assert!(reply.contains("\nshort\n") && reply.contains("(result_left_uncollected)"), "{reply}");
    assert_eq!(hosts.inboxes()[0], 2);
}

#[test]
fn a_failure_comes_back_with_its_cause_and_its_reset() {
    let hosts = Hosts::new();
    let ran = hosts.run(&["--adapter", "generic-process"], &crate::causes::report_limit());
    crate::causes::assert_limited(&ran.error(11, "native_turn_failed")["details"]);
}
