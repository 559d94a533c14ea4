//! `tree`: families, their coverage and what they cost.

use agentctl_guard::internal::{Bound, Limits, QueryError, Roots};
use serde_json::{Value, json};

use crate::support::{Sandbox, column, wait_until};

/// Its prompt is a script, which may set the members of its result that report usage.
const SPENDER: &str = r#"eval "$(cat)" > /dev/null
printf '{"type":"result","subtype":"success","is_error":false,"result":"ok","session_id":"s%s"%s}\n' $$ "$spent""#;

fn shape(family: &Value) -> Vec<(u64, String)> {
    let nodes = family["executions"].as_array().unwrap().iter();
    nodes.map(|n| (n["depth"].as_u64().unwrap(), n["name"].as_str().unwrap().into())).collect()
}

fn named(nodes: &[(u64, &str)]) -> Vec<(u64, String)> {
    nodes.iter().map(|&(depth, name)| (depth, name.into())).collect()
}

#[test]
fn children_hang_under_the_turn_that_launched_them() {
    let sandbox = Sandbox::new();
    sandbox.claude(
        "agentctl run --name a -- agentctl run --name a1 -- true; agentctl run --detach --name b -- true",
        "agentctl run --name c -- true",
    );
    let last = sandbox.run(["delegate", "--harness=claude", "--name=lead", "task"]).id();
    sandbox.run(["run", "--name=closed", "--", "true"]).success();

    let before = sandbox.ok(["tree"]);
    let [family] = &before["families"].as_array().unwrap()[..] else { panic!("{before:#}") };
    let expected = [(0, "lead"), (1, "a"), (2, "a1"), (1, "b"), (0, "lead"), (1, "c")];
    assert_eq!(shape(family), named(&expected));
    let nodes = &family["executions"];
    assert_eq!(nodes[4]["auto_continuation_of"], nodes[0]["id"]);
    assert_eq!(shape(&sandbox.ok(["tree", &last])["families"][0]), named(&expected));

    let middle = sandbox.run(["tree", nodes[1]["id"].as_str().unwrap()]);
    assert_eq!(shape(&middle.result()["families"][0]), named(&[(0, "a"), (1, "a1")]));
    let above = sandbox.run_argv(&middle.json["next_actions"][0]["argv"]).result();
    assert_eq!(shape(&above["families"][0]), named(&expected));

    let screen = sandbox.screen(160, &["tree"]);
    let titles = screen.lines().skip(2).filter_map(|line| line.split("  completed").next());
    let titles: Vec<_> =
        titles.map(str::trim_end).filter(|title| title.contains(['✓', '!'])).collect();
    assert_eq!(titles[..3], ["  ! lead", "  ├ ✓ a", "  │ └ ✓ a1"], "{screen}");
    assert_eq!(titles[titles.len() - 2..], ["  ✓ follow-up: lead", "  └ ✓ c"], "{screen}");

    sandbox.run(["await", nodes[3]["id"].as_str().unwrap()]).success();
    assert_eq!(sandbox.ok(["tree"])["families"], json!([]));
}

#[test]
fn coverage_follows_the_present_and_reading_it_writes_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok(["tree"])["totals"]["executions"], 0);
    assert!(sandbox.state().is_empty());

    let parent = sandbox.launch("gate never");
    let [awaited, alone] = [(); 2].map(|()| sandbox.launch_under(&parent, "gate never"));
    for id in [&parent, &awaited, &alone] {
        sandbox.wait_for_state(id, "running");
        sandbox.work_pid(id);
    }
    let waiter = sandbox.agentctl(["await", &awaited]).spawn();
    let coverage = || column(&sandbox.ok(["tree"])["families"][0]["executions"], "coverage");
    let uncovered = "running_without_known_waiter";
    wait_until("the waiter covers", || coverage() == [uncovered, "covered", uncovered]);
    drop(waiter);
    sandbox.kill_owner(&alone);

    let state = sandbox.state();
    assert_eq!(coverage(), [uncovered; 3]);
    let totals = &sandbox.ok(["tree", &parent])["totals"];
    assert_eq!((&totals["running"], &totals["owner_lost"]), (&json!(2), &json!(1)));
    assert!(sandbox.state() == state);
}

#[test]
fn totals_add_what_was_reported_and_keep_null_apart_from_zero() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", SPENDER);
    let totals = |script: &str| {
        let id = sandbox.run(["delegate", "--harness=claude", script]).id();
        (sandbox.ok(["tree", &id])["totals"].clone(), sandbox.screen(120, &["tree", &id]))
    };
    let (silent, screen) = totals("true");
    assert_eq!((&silent["cost_usd"], &silent["input_tokens"]), (&Value::Null, &Value::Null));
    assert!(!screen.contains('$') && !screen.contains("tokens"), "{screen}");
    let (free, screen) = totals(r#"spent=',"total_cost_usd":0'"#);
    assert_eq!((&free["cost_usd"], &free["input_tokens"]), (&json!(0.0), &Value::Null));
    assert!(screen.contains("$0.00"), "{screen}");

    let spend =
        r#"spent=',"total_cost_usd":0.25,"usage":{"input_tokens":1200,"output_tokens":30}'"#;
    sandbox.write("child", spend);
    let (both, screen) = totals(&format!(
        "agentctl delegate --harness=claude --prompt-file ~/child; agentctl run -- true; {spend}"
    ));
    let figures = ["executions", "with_usage", "input_tokens", "output_tokens", "cost_usd"];
    assert_eq!(json!(figures.map(|name| &both[name])), json!([3, 2, 2400, 60, 0.5]));
    assert!(screen.starts_with("✓ 3 executions · 2.4k tokens in, 60 out, $0.50"), "{screen}");
}

#[test]
fn a_tree_that_cannot_be_read_whole_is_an_error() {
    let sandbox = Sandbox::new();
    let twice = "agentctl run --name=needle -- true; agentctl run -- true";
    let id = sandbox.finish_named("parent", twice);
    let read = |members| {
        let (budget, now) = (Limits { members, ..Limits::none() }, std::time::SystemTime::now());
        Roots::At(id.parse().unwrap()).read(&sandbox.journal(), now.into(), &budget.start())
    };
    assert_eq!(read(2).unwrap()[0].len(), 3);
    assert!(matches!(read(1), Err(QueryError::Incomplete(Bound::Members(1)))));

    let mut bytes = std::fs::read(sandbox.journal_path()).unwrap();
    let needles: Vec<_> =
        (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"needle")).collect();
    needles.into_iter().for_each(|at| bytes[at] ^= 1);
    let damaged = sandbox.write("damaged/journal.redb", bytes);
    for args in [&["tree"][..], &["tree", &id]] {
        let ran = sandbox.agentctl(args).env("AGENTCTL_JOURNAL", &damaged).run();
        assert_eq!(ran.error(70, "journal_corrupt")["details"]["complete"], false);
    }
}

#[test]
fn recent_sums_all_that_its_filters_choose_and_counts_the_silent_turns() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", SPENDER);
    let spends = r#"spent=',"total_cost_usd":0.25,"usage":{"input_tokens":100,"output_tokens":7}'"#;
    for (label, prompt) in [("night", spends), ("day", spends), ("night", spends), ("night", ":")] {
        sandbox.run(["delegate", "--harness=claude", "--label", label, prompt]).success();
    }
    let command = sandbox.run(["run", "--label=night", "--", "true"]).id();
    let usage = |flags: &[&str]| {
        let usage = sandbox.ok(["recent", "--limit=1"].iter().chain(flags))["usage"].take();
        let members = ["complete", "executions", "without_usage", "input_tokens", "cost_usd"];
        json!(members.map(|member| &usage[member]))
    };
    assert_eq!(usage(&[]), json!([true, 5, 1, 300, 0.75]));
    assert_eq!(usage(&["--label=night"]), json!([true, 4, 1, 200, 0.5]));
    assert_eq!(usage(&["--adapter=process"]), json!([true, 1, 0, null, null]));
    let screen = sandbox.screen(160, &["recent", "--label=night"]);
    let line = "Usage of 4 executions: 200 tokens in, 14 out, $0.50; 1 turn reported nothing";
    assert!(screen.contains(line), "{screen}");

    Sandbox::record_siblings(&sandbox.journal(), &command, (0..100).map(|n| n.to_string()));
    assert_eq!(usage(&[]), json!([false, 1, 0, null, null]));
    assert_eq!(usage(&["--since=1d"]), json!([true, 105, 1, 300, 0.75]));
    sandbox.run(["delegate", "--harness=claude", spends]).success();
    for format in ["text", "brief"] {
        let text = sandbox.run(["recent", "--limit=2", "--output", format]).text();
        assert!(text.contains("Usage of only the newest 2 executions: 100 tokens in"), "{text}");
    }
}

#[test]
#[ignore = "slow"]
fn exhaustive_a_sum_over_too_many_executions_is_incomplete() {
    let sandbox = Sandbox::new();
    let first = sandbox.run(["run", "--", "true"]).id();
    Sandbox::record_siblings(&sandbox.journal(), &first, (0..10_000).map(|n| n.to_string()));
    let usage = sandbox.ok(["recent", "--since=1d"])["usage"].take();
    assert_eq!(json!([usage["complete"], usage["executions"]]), json!([false, 10_000]));
}

#[test]
fn filters_choose_executions_with_what_is_above_and_below_them() {
    let sandbox = Sandbox::new();
    let script = "agentctl run --name a -- true
        agentctl run --name b --label x -- agentctl run --name b1 -- true
        agentctl run --name c -- false; true";
    let top = sandbox.run(["run", "--name=top", "--", "sh", "-c", script]).id();
    sandbox.wait_for_end(&sandbox.run(["run", "--detach", "--name=other", "--", "true"]).id());
    let shapes = |flags: &[&str]| {
        let tree = sandbox.ok(["tree"].iter().chain(flags));
        tree["families"].as_array().unwrap().iter().flat_map(shape).collect::<Vec<_>>()
    };

    assert_eq!(shapes(&["--label=x"]), named(&[(0, "top"), (1, "b"), (2, "b1")]));
    assert_eq!(shapes(&["--name=b1", "--here"]), named(&[(0, "top"), (1, "b"), (2, "b1")]));
    assert_eq!(shapes(&[&top, "--state=failed"]), named(&[(0, "top"), (1, "c")]));
    assert_eq!(shapes(&["--unreconciled"]), named(&[(0, "other")]));
    assert_eq!(shapes(&["--since=1d"]).len(), 6);
    assert_eq!(shapes(&["--adapter=claude"]), []);
    let unmatched = sandbox.run(["tree", "--adapter=claude", "--output=text"]).text();
    assert!(unmatched.contains("Nothing matches the filters"), "{unmatched}");
    assert_eq!(sandbox.ok(["tree", "--label=x"])["totals"]["executions"], 3);
}
