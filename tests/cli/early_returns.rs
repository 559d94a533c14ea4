//! `await --fail-fast` and `--until`, and the cancel of the work that they leave running.

use serde_json::json;

use crate::support::{Sandbox, column, quoted, wait_until};

fn in_a_session() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("CLAUDE_CODE_SESSION_ID".into(), "session".into());
    sandbox
}

#[test]
fn fail_fast_returns_at_the_first_failure_and_says_what_still_runs() {
    for way in ["--children", "--label=batch", "IDs"] {
        let sandbox = in_a_session();
        let launch = |script| {
            sandbox.run(["run", "--detach", "--label=batch", "--", "sh", "-c", script]).id()
        };
        let ids = ["true", "gate crash; exit 3", "gate end"].map(launch);
        let [quick, failing, slow] = ids.each_ref().map(String::as_str);
        let chosen = if way == "IDs" { vec![quick, failing, slow] } else { vec![way] };
        let command = [&["await", "--fail-fast"], &chosen[..]].concat();
        sandbox.wait_for_end(quick);
        let waiter = sandbox.agentctl(&command).spawn();
        wait_until("it waits", || sandbox.ok(["children"])["covered"] == 2);
        sandbox.open("crash");

        let details = &waiter.finish().error(11, "children_failed")["details"];
        assert_eq!(column(&details["executions"], "id"), [failing, quick]);
        assert_eq!(column(&details["pending"], "id"), [slow]);
        sandbox.open("end");
        assert_eq!(column(&sandbox.ok(&command)["executions"], "id"), [slow]);
    }
}

#[test]
fn the_failure_comes_first_however_much_else_has_ended() {
    let sandbox = in_a_session();
    for _ in 0..4 {
        sandbox.finish_named("long", "seq 1500");
    }
    sandbox.finish_named("broken", "echo why; exit 1");
    sandbox.launch_named("slow", "gate never");
    let reply = sandbox.run(["await", "--children", "--fail-fast", "--output=brief"]);
    let reply = reply.exits(11).text();
    assert!(reply.starts_with("[agentctl] failed \"broken\""), "{reply}");
    assert!(reply.contains("1 not ended: \"slow\""), "{reply}");
    assert!(reply.ends_with("await --children --output brief --fail-fast\n"), "{reply}");
}

#[test]
fn a_named_failure_that_was_collected_before_is_mentioned() {
    for format in ["--output=brief", "--output=json"] {
        let sandbox = in_a_session();
        let [bad, old] = [("bad", "false"), ("old", "true")]
            .map(|(name, script)| sandbox.finish_named(name, script));
        sandbox.run(["await", &bad, &old]).exits(11);
        let good = sandbox.finish_named("good", "true");
        let reply = sandbox.run(["await", &bad, &old, &good, format]).success().text();
        let reply = reply.replace('\\', "");
        assert!(reply.contains("1 collected before did not complete: \"bad\""), "{reply}");
        assert!(reply.contains(&good), "{reply}");
    }
}

#[test]
fn until_returns_at_a_matching_line_and_collects_nothing() {
    let sandbox = in_a_session();
    let script =
        r"printf 'listen'; gate ready; printf 'ing on \033[1m80\033[0m\n'; gate end; echo bye >&2";
    let id = sandbox.launch(script);
    let until = |flags: &[&str]| sandbox.agentctl([&["await", &id, "--until"], flags].concat());
    let early = until(&["^listening on 80$", "--timeout=200ms"]).run().error(9, "wait_timeout");
    let again = early["next_actions"][0]["argv"].as_array().unwrap();
    assert!(again.contains(&json!("--until=^listening on 80$")), "{early}");

    let waiter = until(&["^listening on 80$"]).spawn();
    sandbox.open("ready");
    let matched = waiter.finish().result();
    assert_eq!(matched["matched_line"], "listening on \x1b[1m80\x1b[0m");
    assert_eq!(matched["acknowledged_at"], json!(null));
    assert_eq!(quoted(&until(&["on", "--output=brief"]).run().text()), "listening on 80\n");

    let waiter = until(&["never printed"]).spawn();
    sandbox.open("end");
    let ended = waiter.finish();
    assert_eq!(ended.result()["state"], "completed");
    assert_eq!(ended.warnings(), ["until_not_matched"]);
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    assert_eq!(until(&["bye"]).run().warnings(), [""; 0]);
}

#[test]
fn until_does_not_take_work_whose_owner_is_lost_for_ready() {
    let sandbox = in_a_session();
    let id = sandbox.launch("echo ready; gate never");
    sandbox.ok(["await", &id, "--until=ready"]);
    sandbox.kill_owner(&id);
    sandbox.run(["await", &id, "--until=ready"]).error(13, "owner_lost");
}

#[test]
fn until_passes_over_the_failed_attempts_of_a_command() {
    let sandbox = in_a_session();
    let script = r"if mkdir ~/tried; then printf 'on 80\non '; echo on 81 >&2; exit 1; fi
        touch ~/again; gate ready; printf '82\n\033[2Kon 83\n'; gate end";
    let launch = ["run", "--detach", "--retries=1", "--retry-delay=1h", "--", "sh", "-c", script];
    let id = sandbox.run(launch).id();
    let until = |flag| sandbox.agentctl(["await", &id, "--until=on 8", flag]);
    sandbox.wait_for_state(&id, "waiting");
    until("--timeout=200ms").run().error(9, "wait_timeout");
    let early = until("--output=brief").spawn();

    sandbox.ok(["resume", &id]);
    wait_until("the retry runs", || sandbox.path("again").exists());
    until("--timeout=200ms").run().error(9, "wait_timeout");
    sandbox.open("ready");
    for reply in [early.finish(), until("--output=brief").run()] {
        assert_eq!(quoted(&reply.success().text()), "on 83\n");
    }
    sandbox.open("end");
    sandbox.wait_for_end(&id);
    assert_eq!(sandbox.run(["await", &id, "--until=on 80"]).warnings(), ["until_not_matched"]);
}

#[test]
fn until_is_refused_where_it_could_never_match() {
    let sandbox = in_a_session();
    let id = sandbox.run(["run", "--detach", "--no-store-result", "--", "gate", "never"]).id();
    sandbox.run(["await", &id, "--until", "x"]).error(2, "logs_omitted");
    sandbox.run(["await", "--children", "--until", "x"]).error(2, "invalid_arguments");
}

#[test]
fn cancel_takes_several_references_or_all_of_the_callers_children() {
    let sandbox = in_a_session();
    let [first, second, third] = ["a", "b", "c"].map(|it| sandbox.launch_named(it, "gate never"));
    let service = sandbox.run(["run", "--detach", "--service", "--", "gate", "never"]).id();
    let others = sandbox.agentctl(["run", "--detach", "--", "gate", "never"]);
    let others = others.env("CLAUDE_CODE_SESSION_ID", "another").run().id();

    sandbox.run(["cancel", &first, "name:unknown"]).exits(3);
    assert_eq!(sandbox.ok(["cancel", "--children", "--plan"])["count"], 4);
    let listed = sandbox.run(["children", "--output=brief"]).text();
    assert!(listed.ends_with("\n  agentctl await --children --output brief\n"), "{listed}");
    assert_eq!(sandbox.ok(["cancel", &first, "name:b"])["stopped"], json!([first, second]));
    let cancelled = sandbox.run(["cancel", "--children"]);
    assert_eq!(cancelled.result()["stopped"], json!([third, service]));
    assert_eq!(sandbox.ok(["cancel", "--children"])["count"], 0);
    assert_eq!(sandbox.ok(["status", &others])["terminal_at"], json!(null));

    let collected = sandbox.run_argv(&cancelled.json["next_actions"][0]["argv"]);
    assert_eq!(collected.error(11, "children_failed")["details"]["count"], 4);
}
