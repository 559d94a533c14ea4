//! A family resumes as a family.

use serde_json::json;

use super::agents::{OVERLOADED, wait_for_session};
use super::{answer, block_the_pool, crash, delegate, successor, wait_for_line, why_skipped};
use crate::support::{Sandbox, column, wait_for};

const COLLECT: &str = "agentctl await --children --output brief; true";
const QUEUE_A_CHILD: &str =
    "agentctl run --detach --pool p --name queued $FLAGS -- sh -c 'echo $((6 * 7))' > /dev/null";

#[track_caller]
fn named(sandbox: &Sandbox, name: &str) -> String {
    let find =
        || sandbox.ok(["recent", "--name", name])["executions"][0]["id"].as_str().map(String::from);
    wait_for(&format!("{name} is launched"), find)
}

#[track_caller]
fn held_turn_of(sandbox: &Sandbox, parent: &str) -> String {
    sandbox.wait_for_end(parent)["child_exit_guard"]["continuation_id"].as_str().unwrap().into()
}

#[test]
fn a_held_turn_is_held_again_for_the_resumed_children_and_hears_of_the_others() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let first_turn = format!(
        "{QUEUE_A_CHILD}
         agentctl run --detach --name begun -- sh -c 'echo x > begun; gate never' > /dev/null
         gate stray < /dev/null > /dev/null 2>&1 &
         echo Later."
    );
    sandbox.claude(&first_turn, &format!("{COLLECT}; agentctl run --detach -- true > /dev/null"));
    let parent = delegate(&sandbox, "", "Go.");
    let held = held_turn_of(&sandbox, &parent);
    let [queued, begun, adopted] = ["queued", "begun", "gate stray"].map(|name| {
        let children = sandbox.ok(["children", "--execution", &parent])["executions"].take();
        let is_it = |it: &&serde_json::Value| it["name"].as_str().unwrap().contains(name);
        children.as_array().unwrap().iter().find(is_it).unwrap()["id"].as_str().unwrap().to_owned()
    });
    wait_for_line(&sandbox, "project/begun");
    sandbox.terminate_owner(&held);
    sandbox.kill_owner(&queued);
    crash(&sandbox, &begun);

    let reply = sandbox.ok(["resume", &parent]);
    assert_eq!(column(&reply["resumed"], "execution_id"), [queued.as_str(), &held]);
    assert_eq!(
        [why_skipped(&reply, &begun), why_skipped(&reply, &adopted)],
        ["may_have_begun", "adopted"]
    );
    let next = successor(&reply, &held);
    let follower = sandbox.agentctl(["await", &parent, "--follow"]).spawn();
    sandbox.run(["await", &next, "--timeout", "1500ms"]).exits(9);
    assert_eq!(sandbox.ok(["status", &next])["waiting_for"], "children");
    assert_eq!(sandbox.turns().len(), 1);

    sandbox.open("slot");
    let last = follower.finish().result();
    assert_eq!(json!([last["id"], column(&last["followed"], "id")]), json!([next, [parent]]));
    for words in ["\n42", &begun, &adopted] {
        assert!(answer(&last).contains(words), "{words}: {last:#}");
    }
    assert_eq!(last["child_exit_guard"]["auto_continue"], "suppressed_recursive");
    assert_eq!(sandbox.turns().len(), 2);
    sandbox.run(["data", "verify"]).success();
}

#[test]
fn a_parent_that_was_waiting_collects_the_resumed_children_even_if_they_were_to_end_with_it() {
    for is_killed in [true, false] {
        let sandbox = Sandbox::new();
        block_the_pool(&sandbox);
        let first_turn = format!("FLAGS='--on-parent-exit cancel'; {QUEUE_A_CHILD}; {COLLECT}");
        sandbox.claude(&first_turn, r#"grep '^  ' "$TURN/prompt" | sh"#);
        let parent = delegate(&sandbox, "", "Go.");
        let child = named(&sandbox, "queued");
        wait_for_session(&sandbox, &parent);
        if is_killed {
            sandbox.kill_owner(&parent);
        } else {
            sandbox.terminate_owner(&parent);
        }
        sandbox.wait_for_state(&child, "cancelled");

        let reply = sandbox.ok(["resume", "--all"]);
        assert_eq!(column(&reply["resumed"], "execution_id"), [child.as_str(), &parent]);
        sandbox.open("slot");
        let last = sandbox.ok(["await", &parent, "--follow", "--require-collected"]);
        assert!(answer(&last).contains("\n42"), "{last:#}");
        assert_eq!(sandbox.turns().len(), 2);
    }
}

#[test]
fn an_automatic_turn_that_had_begun_goes_on_although_nothing_is_left_to_collect() {
    let sandbox = Sandbox::new();
    let resumed_turn = format!(
        r#"[ -e collected ] && echo Summary. || {{ {COLLECT}; echo x > collected; gate never; }}"#
    );
    sandbox.claude("agentctl run --detach -- true > /dev/null; echo Later.", &resumed_turn);
    let parent = delegate(&sandbox, "", "Go.");
    let automatic = held_turn_of(&sandbox, &parent);
    wait_for_line(&sandbox, "project/collected");
    crash(&sandbox, &automatic);
    sandbox.ok(["resume", "--all"]);
    assert_eq!(answer(&sandbox.ok(["await", &parent, "--follow"])), "Summary.");
    let prompt = &sandbox.turns()[2].prompt;
    assert!(
        prompt.starts_with("Your last turn was interrupted")
            && !prompt.contains("without collecting"),
        "{prompt}"
    );
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn a_cancel_of_the_first_id_reaches_the_resumed_work() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let id = super::lost_in_the_queue(&sandbox, "", "true");
    let next = successor(&sandbox.ok(["resume", &id]), &id);
    assert_eq!(sandbox.ok(["cancel", &id])["stopped"], json!([next]));
    sandbox.run(["await", &id, "--follow"]).exits(12);
}

#[test]
fn a_child_whose_failure_its_parent_has_read_is_resumed_only_by_its_id() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", OVERLOADED);
    let script = format!(
        "agentctl delegate --detach --harness claude --name child Go. > /dev/null; {COLLECT}"
    );
    sandbox.ok(["await", &super::launch(&sandbox, "", &script)]);
    let child = named(&sandbox, "child");
    sandbox.claude("", "echo Done.");

    assert_eq!(why_skipped(&sandbox.ok(["resume", "--all"]), &child), "collected_by_parent");
    assert_eq!(sandbox.ok(["inbox"])["interrupted_total"], 0);
    sandbox.ok(["resume", &child]);
    assert_eq!(answer(&sandbox.ok(["await", &child, "--follow"])), "Done.");
}

#[test]
fn a_rerun_warns_of_the_resumed_children_that_its_script_would_launch_again() {
    for resumes_children_first in [false, true] {
        let sandbox = Sandbox::new();
        block_the_pool(&sandbox);
        let script = "agentctl run --detach --pool p --name bare -- sh -c 'echo x >> bare'
            agentctl run --detach --pool p --name keyed --request-key k -- sh -c 'echo x >> keyed'
            echo x >> launched; gate end; agentctl await --children";
        let parent = super::launch(&sandbox, "", script);
        wait_for_line(&sandbox, "project/launched");
        let [bare, keyed] = ["bare", "keyed"].map(|name| named(&sandbox, name));
        crash(&sandbox, &parent);
        sandbox.kill_owner(&bare);
        sandbox.kill_owner(&keyed);
        if resumes_children_first {
            assert_eq!(sandbox.run(["resume", "--all"]).success().warnings(), [""; 0]);
        }

        for flags in [&["--plan"][..], &[]] {
            let reply = sandbox.run([&["resume", "--all", "--rerun"], flags].concat());
            assert_eq!(reply.success().warnings(), ["children_may_run_twice"]);
            assert_eq!(reply.json["warnings"][0]["details"]["children"], json!([bare]));
        }

        // Both ways out that the warning names do work.
        sandbox.ok(["cancel", &bare]);
        sandbox.open("slot");
        sandbox.open("end");
        sandbox.run(["await", &parent, "--follow"]);
        assert_eq!([sandbox.read("project/bare"), sandbox.read("project/keyed")], ["x\n"; 2]);
    }
}
